//! The activation with its derivative and the optimiser's update: as functions of one value, and as one launch each.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use burn_cubecl::{CubeRuntime, kernel::into_contiguous, tensor::CubeTensor};
use cubecl::{calculate_cube_count_elemwise, prelude::*};

use crate::compute::{Activation, Descent, Nonlinearity, operations::LEAK};

/// How many numbers a descent has.
pub const DESCENT: usize = 7;
const LEAK_F32: f32 = LEAK as f32;
const NORMAL_PEAK: f32 = 0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
const SMALLEST_NORMAL: f32 = f32::MIN_POSITIVE;

/// `f(z)` and `f′(z)`. The compiler drops the one that is not used.
#[cube]
pub fn evaluate(z: f32, #[comptime] function: Activation) -> (f32, f32) {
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
        Activation::Silu => {
            let small = f32::exp(-f32::abs(z));
            let share = select(z < 0.0, small, 1.0) / (1.0 + small);
            (z * share, share + z * (share - share * share))
        }
        Activation::Mish => {
            let small = f32::exp(-f32::abs(z));
            let above = select(z < 0.0, small * (small + 2.0), 2.0 * small + 1.0);
            let gate = above / (above + select(z < 0.0, 2.0, 2.0 * small * small));
            (z * gate, gate + z * (1.0 - gate * gate) * select(z < 0.0, small, 1.0) / (1.0 + small))
        }
        Activation::Elu => {
            let small = f32::exp(-f32::abs(z));
            (select(z > 0.0, z, small - 1.0), select(z > 0.0, 1.0, small))
        }
        Activation::Softplus => {
            let small = f32::exp(-f32::abs(z));
            (select(z < 0.0, 0.0, z) + f32::ln(1.0 + small), select(z < 0.0, small, 1.0) / (1.0 + small))
        }
    }
}

#[cube(launch)]
fn activate(z: &Array<f32>, values: &mut Array<f32>, slopes: &mut Array<f32>, #[comptime] f: Nonlinearity) {
    if ABSOLUTE_POS < z.len() {
        let (value, _slope) = evaluate(z[ABSOLUTE_POS], f.function);
        let (_value, slope) = evaluate(z[ABSOLUTE_POS], f.derivative);
        values[ABSOLUTE_POS] = value;
        slopes[ABSOLUTE_POS] = slope;
    }
}

/// The numbers of a [`Descent`], in the order of [`Rates`]. `1 − β` is formed in f64.
pub fn numbers(descent: &Descent) -> [f32; DESCENT] {
    let adam = descent
        .adam
        .map_or([0.0; 4], |adam| [1.0 - adam.beta_1, 1.0 - adam.beta_2, adam.epsilon, adam.root_correction]);
    [descent.rate, descent.penalty, descent.keep, adam[0], adam[1], adam[2], adam[3]].map(|number| number as f32)
}

#[derive(CubeType, CubeLaunch)]
pub struct Rates {
    pub rate: f32,
    pub penalty: f32,
    pub keep: f32,
    pub first_share: f32,
    pub second_share: f32,
    pub epsilon: f32,
    pub root_correction: f32,
}

#[cube]
pub fn after_sgd(old: f32, gradient: f32, rates: &Rates) -> f32 {
    rates.keep * old - rates.rate * (gradient + rates.penalty * old)
}

#[cube]
fn average(mean: f32, share: f32, sample: f32) -> f32 {
    let next = (1.0 - share) * mean + share * sample;
    select(f32::abs(next) < SMALLEST_NORMAL, 0.0, next)
}

/// The parameter and its two moments after an update by Adam.
#[cube]
pub fn after_adam(old: f32, old_first: f32, old_second: f32, gradient: f32, rates: &Rates) -> (f32, f32, f32) {
    let slope = gradient + rates.penalty * old;
    let first = average(old_first, rates.first_share, slope);
    let second = average(old_second, rates.second_share, slope * slope);
    let spread = f32::sqrt(second) * rates.root_correction + rates.epsilon;
    (rates.keep * old - rates.rate * first / spread, first, second)
}

#[cube(launch)]
fn sgd(gradient: &Array<f32>, old: &Array<f32>, new: &mut Array<f32>, rates: &Rates) {
    if ABSOLUTE_POS < old.len() {
        new[ABSOLUTE_POS] = after_sgd(old[ABSOLUTE_POS], gradient[ABSOLUTE_POS], rates);
    }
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
) {
    let at = ABSOLUTE_POS;
    if at < old.len() {
        let (value, first, second) = after_adam(old[at], old_first[at], old_second[at], gradient[at], rates);
        new[at] = value;
        new_first[at] = first;
        new_second[at] = second;
    }
}

/// An elementwise kernel with its numbers.
#[derive(Clone, Copy, Debug)]
pub enum ElementwiseKernel {
    Activate(Nonlinearity),
    Descend(Descent),
}

pub fn launch<R: CubeRuntime>(pass: ElementwiseKernel, inputs: Vec<CubeTensor<R>>, outputs: &[CubeTensor<R>]) {
    let (client, length) = (&outputs[0].client, outputs[0].meta.num_elements());
    let cube = CubeDim::new_1d(256);
    let count = calculate_cube_count_elemwise(client, length, cube);
    let mut tensors = inputs.into_iter().map(into_contiguous).chain(outputs.iter().cloned());
    let mut next = || tensors.next().expect("the kernel was given its tensors").into_array_arg();
    match pass {
        ElementwiseKernel::Activate(f) => activate::launch::<R>(client, count, cube, next(), next(), next(), f),
        ElementwiseKernel::Descend(descent) => {
            let [rate, penalty, keep, first, second, epsilon, correction] = numbers(&descent);
            let rates = RatesLaunch::new(rate, penalty, keep, first, second, epsilon, correction);
            match descent.adam {
                None => sgd::launch::<R>(client, count, cube, next(), next(), next(), rates),
                Some(_) => adam::launch::<R>(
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
                ),
            }
        }
    }
}
