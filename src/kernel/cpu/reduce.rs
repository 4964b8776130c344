//! Passes that combine values along rows or columns, each in one fixed order.

use super::{elementwise::exponentiate, wide::widest};

pub fn sum_rows(out: &mut [f32], factor: f32, source: &[f32]) {
    widest(
        #[inline(always)]
        || {
            out.fill(0.0);
            for row in source.chunks_exact(out.len()) {
                out.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
            }
            out.iter_mut().for_each(|sum| *sum *= factor);
        },
    );
}

pub fn sum_squares(source: &[f32]) -> f32 {
    widest(
        #[inline(always)]
        || {
            let (chunks, rest) = source.as_chunks::<32>();
            let mut sums = [0.0f32; 32];
            for chunk in chunks {
                for lane in 0..32 {
                    sums[lane] += chunk[lane] * chunk[lane];
                }
            }
            sums.iter().sum::<f32>() + rest.iter().map(|value| value * value).sum::<f32>()
        },
    )
}

fn maximum(row: &[f32]) -> f32 {
    row.iter().copied().fold(f32::NEG_INFINITY, f32::max)
}

pub fn softmax_error(out: &mut [f32], target: &[f32], logits: &[f32], width: usize) {
    for (out, logits) in out.chunks_exact_mut(width).zip(logits.chunks_exact(width)) {
        let top = maximum(logits);
        out.iter_mut().zip(logits).for_each(|(out, logit)| *out = logit - top);
    }
    exponentiate(out);
    for (out, target) in out.chunks_exact_mut(width).zip(target.chunks_exact(width)) {
        let share = 1.0 / out.iter().sum::<f32>();
        out.iter_mut().zip(target).for_each(|(out, target)| *out = target - *out * share);
    }
}

pub fn cross_entropy(target: &[f32], logits: &[f32], width: usize) -> f32 {
    let row_loss = |(target, logits): (&[f32], &[f32])| {
        let top = maximum(logits);
        let log_sum = logits.iter().map(|logit| (logit - top).exp()).sum::<f32>().ln();
        f64::from(target.iter().zip(logits).map(|(target, logit)| target * (log_sum - (logit - top))).sum::<f32>())
    };
    target.chunks_exact(width).zip(logits.chunks_exact(width)).map(row_loss).sum::<f64>() as f32
}

pub fn count_agreements(left: &[f32], right: &[f32], width: usize) -> f32 {
    let peak = |row: &[f32]| {
        let top = maximum(row);
        row.iter().position(|&value| value == top)
    };
    left.chunks_exact(width).zip(right.chunks_exact(width)).filter(|(left, right)| peak(left) == peak(right)).count()
        as f32
}
