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
fn fold(values: &[f32], start: f32, f: impl Fn(f32, f32) -> f32) -> f32 {
    let (chunks, rest) = values.as_chunks::<LANES>();
    let mut lanes = [start; LANES];
    for chunk in chunks {
        lanes = std::array::from_fn(|lane| f(lanes[lane], chunk[lane]));
    }
    let eight: [f32; 8] = std::array::from_fn(|lane| f(lanes[lane], lanes[lane + 8]));
    let four: [f32; 4] = std::array::from_fn(|lane| f(eight[lane], eight[lane + 4]));
    rest.iter().copied().fold(f(f(four[0], four[2]), f(four[1], four[3])), f)
}

#[inline(always)]
fn sum(values: &[f32]) -> f32 {
    if values.len() <= BLOCK {
        return fold(values, 0.0, |sum, value| sum + value);
    }
    let mut total = 0.0;
    for block in values.chunks(BLOCK) {
        total += f64::from(fold(block, 0.0, |sum, value| sum + value));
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
                        Reduction::Max if inner == 1 => out[0] = fold(slab, f32::NEG_INFINITY, larger),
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
