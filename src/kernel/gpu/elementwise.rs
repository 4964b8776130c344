//! The activation with its derivative, the state's advance and the optimiser's update, in one launch each.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use burn_cubecl::{CubeRuntime, kernel::into_contiguous, tensor::CubeTensor};
use cubecl::{calculate_cube_count_elemwise, prelude::*};

use super::Kernel;
use crate::kernel::{Activation, Nonlinearity, activation::LEAK};

const LEAK_F32: f32 = LEAK as f32;
const NORMAL_PEAK: f32 = 0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
const SMALLEST_NORMAL: f32 = f32::MIN_POSITIVE;

/// `f(z)` and `f′(z)`. The compiler drops the one that is not used.
#[cube]
fn evaluate(z: f32, #[comptime] function: Activation) -> (f32, f32) {
    match function {
        Activation::Linear => (z, f32::new(1.0)),
        Activation::Relu => (select(z <= 0.0, 0.0, z), select(z <= 0.0, 0.0, 1.0)),
        Activation::LeakyRelu => (select(z <= 0.0, LEAK_F32 * z, z), select(z <= 0.0, LEAK_F32, 1.0)),
        Activation::Gelu => {
            let share = 0.5 + 0.5 * Erf::erf(z * FRAC_1_SQRT_2);
            (z * share, share + z * NORMAL_PEAK * f32::exp(-0.5 * z * z))
        }
        Activation::Sigmoid => {
            let small = f32::exp(-f32::abs(z));
            let value = select(z < 0.0, small, 1.0) / (1.0 + small);
            (value, value - value * value)
        }
        Activation::ElliottSigmoid => {
            let inverse = 1.0 / (1.0 + f32::abs(z));
            (0.5 * z * inverse + 0.5, 0.5 * inverse * inverse)
        }
        Activation::Tanh => {
            // Some drivers form tanh from exponentials, which overflow.
            let value = f32::tanh(select(z > 15.0, 15.0, select(z < -15.0, -15.0, z)));
            (value, 1.0 - value * value)
        }
        Activation::HardTanh => {
            (select(z >= 1.0, 1.0, select(z <= -1.0, -1.0, z)), select(f32::abs(z) >= 1.0, 0.0, 1.0))
        }
    }
}

#[cube]
fn activated(z: f32, #[comptime] f: Nonlinearity) -> (f32, f32) {
    let (value, _slope) = evaluate(z, f.function);
    let (_value, slope) = evaluate(z, f.derivative);
    (value, slope)
}

#[cube(launch)]
fn activate(z: &Array<f32>, values: &mut Array<f32>, slopes: &mut Array<f32>, #[comptime] f: Nonlinearity) {
    if ABSOLUTE_POS < z.len() {
        let (value, slope) = activated(z[ABSOLUTE_POS], f);
        values[ABSOLUTE_POS] = value;
        slopes[ABSOLUTE_POS] = slope;
    }
}

#[cube(launch)]
#[allow(clippy::too_many_arguments)]
fn advance(
    z: &Array<f32>,
    step: &Array<f32>,
    before: &Array<f32>,
    moved: &mut Array<f32>,
    values: &mut Array<f32>,
    slopes: &mut Array<f32>,
    change: &mut Array<f32>,
    #[comptime] f: Nonlinearity,
) {
    let at = ABSOLUTE_POS;
    if at < z.len() {
        let sum = z[at] + step[at];
        let (value, slope) = activated(sum, f);
        moved[at] = sum;
        values[at] = value;
        slopes[at] = slope;
        change[at] = value - before[at];
    }
}

#[derive(CubeType, CubeLaunch)]
struct Rates {
    rate: f32,
    penalty: f32,
    keep: f32,
}

#[cube(launch)]
fn sgd(gradient: &Array<f32>, old: &Array<f32>, new: &mut Array<f32>, rates: &Rates) {
    let at = ABSOLUTE_POS;
    if at < old.len() {
        new[at] = rates.keep * old[at] - rates.rate * (gradient[at] + rates.penalty * old[at]);
    }
}

/// The shares come from the host, where `1 − β` is formed in f64.
#[derive(CubeType, CubeLaunch)]
struct Averages {
    first_share: f32,
    second_share: f32,
    epsilon: f32,
    root_correction: f32,
}

#[cube]
fn average(mean: f32, share: f32, sample: f32) -> f32 {
    let next = (1.0 - share) * mean + share * sample;
    select(f32::abs(next) < SMALLEST_NORMAL, 0.0, next)
}

#[cube(launch)]
#[allow(clippy::too_many_arguments)]
fn adam(
    gradient: &Array<f32>,
    old: &Array<f32>,
    old_first: &Array<f32>,
    old_second: &Array<f32>,
    new: &mut Array<f32>,
    new_first: &mut Array<f32>,
    new_second: &mut Array<f32>,
    rates: &Rates,
    averages: &Averages,
) {
    let at = ABSOLUTE_POS;
    if at < old.len() {
        let slope = gradient[at] + rates.penalty * old[at];
        let first = average(old_first[at], averages.first_share, slope);
        let second = average(old_second[at], averages.second_share, slope * slope);
        let spread = f32::sqrt(second) * averages.root_correction + averages.epsilon;
        new[at] = rates.keep * old[at] - rates.rate * first / spread;
        new_first[at] = first;
        new_second[at] = second;
    }
}

pub fn launch<R: CubeRuntime>(kernel: Kernel, inputs: Vec<CubeTensor<R>>, outputs: &[CubeTensor<R>]) {
    let (client, length) = (&outputs[0].client, outputs[0].meta.num_elements());
    let cube = CubeDim::new_1d(256);
    let count = calculate_cube_count_elemwise(client, length, cube);
    let mut tensors = inputs.into_iter().map(into_contiguous).chain(outputs.iter().cloned());
    let mut next = || tensors.next().expect("the kernel was given its tensors").into_array_arg();
    match kernel {
        Kernel::Activate(f) => activate::launch::<R>(client, count, cube, next(), next(), next(), f),
        Kernel::Advance(f) => {
            advance::launch::<R>(client, count, cube, next(), next(), next(), next(), next(), next(), next(), f)
        }
        Kernel::Descend([rate, penalty, keep], None) => {
            sgd::launch::<R>(client, count, cube, next(), next(), next(), RatesLaunch::new(rate, penalty, keep))
        }
        Kernel::Descend([rate, penalty, keep], Some(own)) => {
            let [first, second, epsilon, correction] =
                [1.0 - own.beta_1, 1.0 - own.beta_2, own.epsilon, own.root_correction].map(|number| number as f32);
            let (rates, averages) =
                (RatesLaunch::new(rate, penalty, keep), AveragesLaunch::new(first, second, epsilon, correction));
            adam::launch::<R>(
                client,
                count,
                cube,
                next(),
                next(),
                next(),
                next(),
                next(),
                next(),
                next(),
                rates,
                averages,
            )
        }
        Kernel::Product { .. } => unreachable!("a product is not elementwise"),
    }
}
