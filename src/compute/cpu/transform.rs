//! Running a [`Transform`] on one sample.

use super::{norm, pool, shrink, simd::widest};
use crate::compute::{Draw, RandomKey, Transform, Weighing};

/// Transforms sample number `row`. The inputs and outputs that the transform does not have are empty slices.
pub fn run(
    transform: &Transform,
    inputs: [&[f32]; Transform::MAX_INPUTS],
    outputs: [&mut [f32]; 2],
    key: &RandomKey,
    row: usize,
) {
    let [source, second, ..] = inputs;
    let [out, other] = outputs;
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
                let (mask, bits) = (dropout.mask(), key.bits(dropout.stream, row));
                for (column, (out, value)) in out.iter_mut().zip(source).enumerate() {
                    *out = value * mask.value(bits, column);
                }
            },
        ),
        Transform::Norm(shape, pass) => norm::run(shape, *pass, inputs, out, other),
        Transform::Weigh(weighing) => weigh(weighing, out, [source, second, inputs[2]]),
        Transform::Precise => by_precision(out, source, second, |error, precision| precision * error),
        Transform::Slack => by_precision(out, source, second, |error, precision| 0.5 - 0.5 * precision * error * error),
        Transform::Normal(number) if !key.hashes_noise => {
            out.iter_mut().zip(key.noise_sequence(*number, row)).for_each(|(out, drawn)| *out = drawn)
        }
        Transform::Normal(number) => widest(
            #[inline(always)]
            || {
                let bits = key.noise_bits(*number, row);
                for (column, out) in out.iter_mut().enumerate() {
                    *out = Draw::Normal.value(bits, column);
                }
            },
        ),
    }
}

/// `out ← value(error, π)`, where `logs` has one `ln π` or one for each column.
fn by_precision(out: &mut [f32], errors: &[f32], logs: &[f32], value: impl Fn(f32, f32) -> f32) {
    let run = out.len() / logs.len();
    for ((out, errors), log) in out.chunks_exact_mut(run).zip(errors.chunks_exact(run)).zip(logs) {
        let precision = log.exp();
        out.iter_mut().zip(errors).for_each(|(out, &error)| *out = value(error, precision));
    }
}

fn weigh(weighing: &Weighing, out: &mut [f32], [targets, probabilities, weights]: [&[f32]; 3]) {
    let kept = 1.0 - weighing.smoothing as f32;
    let floor = weighing.floor(out.len()) as f32;
    let smooth = |column: usize| kept * targets[column] + floor;
    let weighed = |column: usize| weights.get(column).unwrap_or(&1.0) * smooth(column);
    let total: f32 = (0..out.len()).map(weighed).sum();
    for (column, out) in out.iter_mut().enumerate() {
        let mass = if weighing.is_exclusive { total } else { weighed(column) + 1.0 - smooth(column) };
        *out = weighed(column) - mass * probabilities[column];
    }
}

/// Adds a bias to each channel of an image. An empty bias adds nothing.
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
