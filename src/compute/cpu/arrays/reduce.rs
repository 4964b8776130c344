//! Sums and maxima along one axis of an array in row-major order.

use crate::compute::{
    Floats,
    cpu::{
        crew::{self, CHEAP},
        reduce::sum_rows,
        simd::widest,
    },
};

const LANES: usize = 16;
/// Longer sums are taken in blocks of this many values, so that their rounding does not grow with their length.
const BLOCK: usize = 4096;

#[derive(Clone, Copy)]
pub enum Reduction {
    Sum,
    /// The largest value, where NaN wins.
    Max,
}

#[inline(always)]
fn larger(first: f32, second: f32) -> f32 {
    if (second > first) | second.is_nan() { second } else { first }
}

#[inline(always)]
fn fold<const IS_SUM: bool>(values: &[f32]) -> f32 {
    #[inline(always)]
    fn combine<const IS_SUM: bool>(first: f32, second: f32) -> f32 {
        if IS_SUM { first + second } else { larger(first, second) }
    }
    let (chunks, rest) = values.as_chunks::<LANES>();
    let mut lanes = [if IS_SUM { 0.0 } else { f32::NEG_INFINITY }; LANES];
    for chunk in chunks {
        for lane in 0..LANES {
            lanes[lane] = combine::<IS_SUM>(lanes[lane], chunk[lane]);
        }
    }
    // Behind this barrier, the halving below does not keep the loop above from using whole vectors.
    let mut lanes = std::hint::black_box(lanes);
    for lane in 0..LANES / 2 {
        lanes[lane] = combine::<IS_SUM>(lanes[lane], lanes[lane + LANES / 2]);
    }
    for lane in 0..LANES / 4 {
        lanes[lane] = combine::<IS_SUM>(lanes[lane], lanes[lane + LANES / 4]);
    }
    let mut result = combine::<IS_SUM>(combine::<IS_SUM>(lanes[0], lanes[2]), combine::<IS_SUM>(lanes[1], lanes[3]));
    for &value in rest {
        result = combine::<IS_SUM>(result, value);
    }
    result
}

#[inline(always)]
fn sum(values: &[f32]) -> f32 {
    if values.len() <= BLOCK {
        return fold::<true>(values);
    }
    let mut total = 0.0;
    for block in values.chunks(BLOCK) {
        total += f64::from(fold::<true>(block));
    }
    total as f32
}

pub fn total(values: &[f32]) -> f32 {
    reduce(values, [1, values.len(), 1], Reduction::Sum)[0]
}

/// Reduces the middle axis of `[outer, length, inner]`.
pub fn reduce(values: &[f32], [outer, length, inner]: [usize; 3], reduction: Reduction) -> Floats {
    let mut out = Floats::new(outer * inner);
    // Each chunk of the work is one dispatch, so short rows go in groups.
    let group = [64, 8, 1].into_iter().find(|&group| outer % (2 * group) == 0).unwrap_or(1);
    crew::chunks::<()>(outer / group, values.len() / CHEAP, (&mut out, &mut []), &|index, out, _| {
        let slabs = values[index * group * length * inner..].chunks_exact(length * inner);
        widest(
            #[inline(always)]
            || {
                for (out, slab) in out.chunks_exact_mut(inner).zip(slabs.clone()) {
                    match reduction {
                        Reduction::Sum if inner == 1 => out[0] = sum(slab),
                        Reduction::Max if inner == 1 => out[0] = fold::<false>(slab),
                        Reduction::Sum => sum_rows(out, 1.0, slab, inner, 1),
                        Reduction::Max => {
                            out.fill(f32::NEG_INFINITY);
                            for row in slab.chunks_exact(inner) {
                                out.iter_mut().zip(row).for_each(|(out, &value)| *out = larger(*out, value));
                            }
                        }
                    }
                }
            },
        )
    });
    out
}

/// The sum of each channel of `[samples, channels, pixels]`.
pub fn sum_channels(values: &[f32], [samples, channels, pixels]: [usize; 3]) -> Floats {
    let planes = reduce(values, [samples * channels, pixels, 1], Reduction::Sum);
    reduce(&planes, [1, samples, channels], Reduction::Sum)
}
