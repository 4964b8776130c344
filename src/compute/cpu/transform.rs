//! Running a [`Transform`] on one sample.

use super::{norm, pool, shrink, wide::widest};
use crate::compute::{Draw, Transform, Weighing};

/// What the transform does not have is empty.
pub fn run(
    transform: &Transform,
    inputs: [&[f32]; Transform::MOST_INPUTS],
    outputs: [&mut [f32]; 2],
    draw: &Draw,
    row: usize,
) {
    let ([source, second, ..], [out, other]) = (inputs, outputs);
    match transform {
        Transform::Shrink(shape) => shrink::shrink(shape, out, source),
        Transform::Spread(shape) => shrink::spread(shape, out, source),
        Transform::Pool(shape) => {
            pool::pool(shape, out, other, source);
            add_bias(out, second);
        }
        Transform::Unpool(shape) => pool::unpool(shape, out, source, second),
        Transform::Drop(dropout) => widest(
            #[inline(always)]
            || {
                let mask = dropout.mask(draw, row);
                for (column, (out, value)) in out.iter_mut().zip(source).enumerate() {
                    *out = value * mask(column);
                }
            },
        ),
        Transform::Norm(shape, pass) => norm::run(shape, *pass, inputs, out, other),
        Transform::Weigh(weighing) => weigh(weighing, out, [source, second, inputs[2]]),
        Transform::Precise => by_precision(out, source, second, |error, precision| precision * error),
        Transform::Slack => by_precision(out, source, second, |error, precision| 0.5 - 0.5 * precision * error * error),
        Transform::Normal(number) => {
            out.iter_mut().zip(draw.normal(*number, row)).for_each(|(out, drawn)| *out = drawn)
        }
    }
}

fn by_precision(out: &mut [f32], errors: &[f32], logs: &[f32], value: impl Fn(f32, f32) -> f32) {
    let run = out.len() / logs.len();
    for ((out, errors), log) in out.chunks_exact_mut(run).zip(errors.chunks_exact(run)).zip(logs) {
        let precision = log.exp();
        out.iter_mut().zip(errors).for_each(|(out, &error)| *out = value(error, precision));
    }
}

fn weigh(weighing: &Weighing, out: &mut [f32], [targets, probabilities, weights]: [&[f32]; 3]) {
    let (kept, floor) = (1.0 - weighing.smoothing as f32, weighing.floor(out.len()) as f32);
    let smooth = |column: usize| kept * targets[column] + floor;
    let weighed = |column: usize| weights.get(column).unwrap_or(&1.0) * smooth(column);
    let total: f32 = (0..out.len()).map(weighed).sum();
    for (column, out) in out.iter_mut().enumerate() {
        let mass = if weighing.is_exclusive { total } else { weighed(column) + 1.0 - smooth(column) };
        *out = weighed(column) - mass * probabilities[column];
    }
}

/// Adds a value to each channel of an image, if there are any.
pub fn add_bias(image: &mut [f32], bias: &[f32]) {
    let Some(pixels) = image.len().checked_div(bias.len()) else { return };
    widest(
        #[inline(always)]
        || {
            for (plane, bias) in image.chunks_exact_mut(pixels).zip(bias) {
                plane.iter_mut().for_each(|value| *value += bias);
            }
        },
    );
}
