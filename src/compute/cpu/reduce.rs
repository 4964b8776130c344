//! Passes that combine values along rows or columns, each in one fixed order.

use super::{math::exp_negative, simd::widest};

/// `out ← factor · Σ rows`, where each value of `out` sums `run` neighbouring columns.
pub fn sum_rows(out: &mut [f32], factor: f32, source: &[f32], stride: usize, run: usize) {
    widest(
        #[inline(always)]
        || {
            out.fill(0.0);
            for row in source.chunks(stride) {
                if run == 1 {
                    out.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
                } else {
                    out.iter_mut()
                        .zip(row.chunks(run))
                        .for_each(|(sum, values)| *sum += total::<8>(values, |value| value));
                }
            }
            out.iter_mut().for_each(|sum| *sum *= factor);
        },
    );
}

/// `Σ f(value)`, in `LANES` running sums.
#[inline(always)]
fn total<const LANES: usize>(values: &[f32], f: impl Fn(f32) -> f32) -> f32 {
    let (chunks, rest) = values.as_chunks::<LANES>();
    let mut sums = [0.0f32; LANES];
    for chunk in chunks {
        for lane in 0..LANES {
            sums[lane] += f(chunk[lane]);
        }
    }
    sums.iter().sum::<f32>() + rest.iter().map(|&value| f(value)).sum::<f32>()
}

pub fn sum_squares(source: &[f32]) -> f32 {
    widest(
        #[inline(always)]
        || total::<32>(source, |value| value * value),
    )
}

fn maximum(row: &[f32]) -> f32 {
    row.iter().copied().fold(f32::NEG_INFINITY, |top, value| if value > top { value } else { top })
}

/// The softmax of each row of this width.
pub fn softmax(out: &mut [f32], logits: &[f32], width: usize) {
    for (out, logits) in out.chunks_exact_mut(width).zip(logits.chunks_exact(width)) {
        let top = maximum(logits);
        out.iter_mut().zip(logits).for_each(|(out, logit)| *out = logit - top);
    }
    widest(
        #[inline(always)]
        || {
            for value in out.iter_mut() {
                *value = exp_negative(*value);
            }
        },
    );
    for out in out.chunks_exact_mut(width) {
        let share = 1.0 / out.iter().sum::<f32>();
        out.iter_mut().for_each(|out| *out *= share);
    }
}

/// `−Σ target ⊙ log softmax(logits)` over all rows of this width.
pub fn cross_entropy(target: &[f32], logits: &[f32], width: usize) -> f32 {
    let row_loss = |(target, logits): (&[f32], &[f32])| {
        let top = maximum(logits);
        let log_sum = logits.iter().map(|logit| (logit - top).exp()).sum::<f32>().ln();
        f64::from(target.iter().zip(logits).map(|(target, logit)| target * (log_sum - (logit - top))).sum::<f32>())
    };
    target.chunks_exact(width).zip(logits.chunks_exact(width)).map(row_loss).sum::<f64>() as f32
}

/// The number of rows in which two matrices have their maximum in the same column.
pub fn count_agreements(left: &[f32], right: &[f32], width: usize) -> f32 {
    let peak = |row: &[f32]| {
        let top = maximum(row);
        row.iter().position(|&value| value == top)
    };
    left.chunks_exact(width).zip(right.chunks_exact(width)).filter(|(left, right)| peak(left) == peak(right)).count()
        as f32
}
