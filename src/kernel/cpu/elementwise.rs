//! Fused passes over slices, split across threads and compiled for each instruction set.

use super::{
    math::{exp_negative, specialize},
    wide::widest,
};
use crate::kernel::{Activation, Adam, Nonlinearity};

/// A cheap pass must be this long before a second thread pays for its wake-up.
const CHEAP: usize = 32_768;
/// The same for a pass with a division or an exponential in it.
const COSTLY: usize = 6_144;

type Pass<'a, const N: usize, const M: usize> = dyn Fn([&mut [f32]; N], [&[f32]; M]) + Sync + 'a;

/// Runs `pass` on matching pieces of equally long slices.
fn split<const N: usize, const M: usize>(
    outputs: [&mut [f32]; N],
    inputs: [&[f32]; M],
    parts: usize,
    pass: &Pass<'_, N, M>,
) {
    if parts <= 1 {
        return pass(outputs, inputs);
    }
    let middle = outputs[0].len() * (parts / 2) / parts / 16 * 16;
    let mut halves = outputs.map(|output| output.split_at_mut(middle));
    let front = halves.each_mut().map(|(front, _)| std::mem::take(front));
    let back = halves.map(|(_, back)| back);
    rayon::join(
        || split(front, inputs.map(|input| &input[..middle]), parts / 2, pass),
        || split(back, inputs.map(|input| &input[middle..]), parts - parts / 2, pass),
    );
}

/// Runs `$body` for each index `$i`, on the widest vectors that this processor has.
macro_rules! pass {
    ($grain:expr, [$first:ident $(, $output:ident)*], [$($input:ident),*], |$i:ident| $body:expr) => {{
        let parts = ($first.len() / $grain).min(rayon::current_num_threads());
        split([&mut *$first $(, &mut *$output)*], [$(&*$input),*], parts, &move |[$first $(, $output)*], [$($input),*]| {
            widest(
                #[inline(always)]
                move || {
                    // Equal lengths, known up front, let the compiler drop the bounds checks.
                    let length = $first.len();
                    $(let $output = &mut $output[..length];)*
                    $(let $input = &$input[..length];)*
                    for $i in 0..length {
                        $body;
                    }
                },
            )
        })
    }};
}

pub fn apply(function: Activation, out: &mut [f32], z: &[f32]) {
    specialize!(function, |f| pass!(COSTLY, [out], [z], |i| out[i] = f(z[i]).0));
}

pub fn activate(nonlinearity: Nonlinearity, value: &mut [f32], slope: &mut [f32], z: &[f32]) {
    specialize!(nonlinearity.function, |f| pass!(COSTLY, [value, slope], [z], |i| (value[i], slope[i]) = f(z[i])));
    substitute_slope(nonlinearity, slope, z);
}

pub fn advance(nonlinearity: Nonlinearity, [z, value, slope, change]: [&mut [f32]; 4], step: &[f32]) {
    specialize!(nonlinearity.function, |f| pass!(COSTLY, [z, value, slope, change], [step], |i| {
        let (moved, before) = (z[i] + step[i], value[i]);
        let (after, derivative) = f(moved);
        (z[i], value[i], slope[i], change[i]) = (moved, after, derivative, after - before)
    }));
    substitute_slope(nonlinearity, slope, z);
}

fn substitute_slope(nonlinearity: Nonlinearity, slope: &mut [f32], z: &[f32]) {
    if nonlinearity.derivative != nonlinearity.function {
        specialize!(nonlinearity.derivative, |f| pass!(COSTLY, [slope], [z], |i| slope[i] = f(z[i]).1));
    }
}

pub fn state_step(drive: &mut [f32], rate: f32, slope: Option<&[f32]>, error: Option<&[f32]>) {
    match (slope, error) {
        (Some(slope), Some(error)) => {
            pass!(CHEAP, [drive], [slope, error], |i| drive[i] = rate * (slope[i] * drive[i] - error[i]))
        }
        (Some(slope), None) => pass!(CHEAP, [drive], [slope], |i| drive[i] = rate * (slope[i] * drive[i])),
        (None, Some(error)) => pass!(CHEAP, [drive], [error], |i| drive[i] = rate * (drive[i] - error[i])),
        (None, None) => pass!(CHEAP, [drive], [], |i| drive[i] *= rate),
    }
}

pub fn blend(out: &mut [f32], keep: f32, weight: f32, other: &[f32]) {
    pass!(CHEAP, [out], [other], |i| out[i] = keep * out[i] + weight * other[i]);
}

pub fn multiply(out: &mut [f32], other: &[f32]) {
    pass!(CHEAP, [out], [other], |i| out[i] *= other[i]);
}

pub fn subtract(out: &mut [f32], left: &[f32], right: &[f32]) {
    pass!(CHEAP, [out], [left, right], |i| out[i] = left[i] - right[i]);
}

pub fn copy(out: &mut [f32], source: &[f32]) {
    pass!(CHEAP, [out], [source], |i| out[i] = source[i]);
}

pub fn zero(out: &mut [f32]) {
    pass!(CHEAP, [out], [], |i| out[i] = 0.0);
}

/// `out ← exp(out)`, for values that are not positive.
pub fn exponentiate(out: &mut [f32]) {
    pass!(COSTLY, [out], [], |i| out[i] = exp_negative(out[i]));
}

/// One layer's numbers of a [`Descent`](crate::kernel::Descent).
#[derive(Clone, Copy)]
pub struct Rates {
    pub rate: f32,
    pub penalty: f32,
    pub keep: f32,
}

pub fn sgd(p: &mut [f32], g: &[f32], Rates { rate, penalty, keep }: Rates) {
    pass!(CHEAP, [p], [g], |i| p[i] = keep * p[i] - rate * (g[i] + penalty * p[i]));
}

pub fn adam([p, m, v]: [&mut [f32]; 3], g: &[f32], Rates { rate, penalty, keep }: Rates, adam: Adam) {
    #[inline(always)]
    fn flush(moment: f32) -> f32 {
        if moment.abs() < f32::MIN_POSITIVE { 0.0 } else { moment }
    }
    let [beta_1, rest_1, beta_2, rest_2, epsilon, root_correction] =
        [adam.beta_1, 1.0 - adam.beta_1, adam.beta_2, 1.0 - adam.beta_2, adam.epsilon, adam.root_correction]
            .map(|x| x as f32);
    pass!(COSTLY, [p, m, v], [g], |i| {
        let old = p[i];
        let gradient = g[i] + penalty * old;
        let first = flush(beta_1 * m[i] + rest_1 * gradient);
        let second = flush(beta_2 * v[i] + rest_2 * (gradient * gradient));
        (p[i], m[i], v[i]) = (keep * old - rate * first / (second.sqrt() * root_correction + epsilon), first, second)
    });
}
