//! The products inside a convolution, which read and write their matrices in place.
//!
//! They are too small to pay for packing, and their rows need not be evenly spaced.

use pulp::Simd;

use crate::compute::cpu::{prefetcher::Prefetcher, simd::out_of_line};

/// `out ← left × right`, or with `adds`, `out ← out + left × right`. Each offset counts values.
pub struct Product<'a, Rows, Runs> {
    pub out: &'a mut [f32],
    pub left: &'a [f32],
    pub right: &'a [f32],
    /// Where each row starts, in `left` and in `out`. Rows of `out` may overlap if it `adds`.
    pub rows: Rows,
    /// The sum goes over runs of `length` terms. These are where each run starts, in a row of `left` and in `right`.
    pub runs: Runs,
    pub length: usize,
    /// The offsets from one term to the next, in `left` and in `right`.
    pub steps: [usize; 2],
    /// The columns of the output. They are computed in whole vectors, so a few more may be written.
    pub columns: usize,
    pub adds: bool,
}

impl<Rows: Iterator<Item = [usize; 2]> + Clone, Runs: Iterator<Item = [usize; 2]> + Clone> Product<'_, Rows, Runs> {
    /// Computes the product. The prefetcher gets one tick for each vector of each row.
    #[inline(always)]
    pub fn run<S: Simd>(mut self, simd: S, prefetcher: &mut Prefetcher) {
        let vectors = self.columns.div_ceil(S::F32_LANES);
        let mut remaining = vectors;
        let furthest = self.runs.clone().fold([0; 2], |most, run| [most[0].max(run[0]), most[1].max(run[1])]);
        let reach = [0, 1].map(|factor| furthest[factor] + (self.length - 1) * self.steps[factor]);
        assert!(reach[1] + vectors * S::F32_LANES <= self.right.len());
        // Twelve vectors of sums fit 16 registers, and twenty-four fit 32.
        // From the last columns to the first, so that rows which overlap are added in their order at any width of vector.
        while remaining > 0 {
            macro_rules! panel {
                ($rows:literal, $vectors:literal) => {
                    out_of_line(
                        simd,
                        #[inline(always)]
                        || self.panel::<S, $rows, $vectors>(simd, remaining - $vectors, reach[0], prefetcher),
                    )
                };
            }
            remaining -= match remaining {
                1 => panel!(8, 1),
                _ if const { S::REGISTER_COUNT < 32 } => panel!(6, 2),
                2 => panel!(8, 2),
                3 => panel!(8, 3),
                _ => panel!(6, 4),
            };
        }
    }

    /// Computes `VECTORS` vectors of every row from number `first` on, and returns how many.
    #[inline(always)]
    fn panel<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        first: usize,
        reach: usize,
        prefetcher: &mut Prefetcher,
    ) -> usize {
        let Self { left, length, steps, adds, .. } = *self;
        let column = first * S::F32_LANES;
        let mut rows = self.rows.clone();
        let right = self.right[column..].as_ptr();
        let out = &mut self.out[column..];
        let ends = [left.len().saturating_sub(reach), (out.len() + 1).saturating_sub(VECTORS * S::F32_LANES)];
        while let Some(mut row) = rows.next() {
            // A tile that runs out of rows repeats the last, and does not store those.
            let mut lefts = [left.as_ptr(); ROWS];
            let mut outs = [0; ROWS];
            let mut count = 1;
            for index in 0..ROWS {
                if index > 0
                    && let Some(next) = rows.next()
                {
                    row = next;
                    count = index + 1;
                }
                assert!(row[0] < ends[0] && row[1] < ends[1]);
                lefts[index] = left.as_ptr().wrapping_add(row[0]);
                outs[index] = row[1];
            }
            prefetcher.advance(ROWS * VECTORS);
            let mut sums = [[simd.splat_f32s(0.0); VECTORS]; ROWS];
            for [mut at, start] in self.runs.clone() {
                let mut line = right.wrapping_add(start);
                for _ in 0..length {
                    // SAFETY: `run` has asserted that the furthest line of `right` is in bounds.
                    let vectors = unsafe { line.cast::<[S::f32s; VECTORS]>().read_unaligned() };
                    for index in 0..ROWS {
                        // SAFETY: the assertion above covers the furthest term of each row.
                        let factor = simd.splat_f32s(unsafe { *lefts[index].add(at) });
                        for vector in 0..VECTORS {
                            sums[index][vector] = simd.mul_add_e_f32s(factor, vectors[vector], sums[index][vector]);
                        }
                    }
                    at += steps[0];
                    line = line.wrapping_add(steps[1]);
                }
            }
            for (index, sums) in sums.into_iter().enumerate() {
                if index >= count {
                    break;
                }
                for (vector, sum) in sums.into_iter().enumerate() {
                    // SAFETY: the assertion above covers each row of the output.
                    unsafe {
                        let out = out.as_mut_ptr().add(outs[index]).cast::<S::f32s>().add(vector);
                        out.write_unaligned(if adds { simd.add_f32s(out.read_unaligned(), sum) } else { sum });
                    }
                }
            }
        }
        VECTORS
    }
}

#[test]
fn overlapping_rows_are_rounded_alike_at_every_width() {
    fn added<S: Simd>(simd: S) -> Vec<f32> {
        let values: Vec<f32> = (0..300).map(|at| (at as f32).sin()).collect();
        let (mut out, rows) = (vec![0.0; 200], (0..13).map(|row| [3 * row, 8 * row]));
        let (left, right, runs) = (&values[..], &values[7..], std::iter::once([0, 0]));
        Product { out: &mut out, left, right, rows, runs, length: 3, steps: [1, 80], columns: 80, adds: true }
            .run(simd, &mut Prefetcher::default());
        out
    }
    assert_eq!(added(pulp::Scalar512b), added(pulp::Scalar256b));
    assert_eq!(added(pulp::Scalar512b), added(pulp::Scalar128b));
}
