//! The matrix product, in blocks that fit the caches and tiles that fit the registers.
//!
//! The `gemm` and `matrixmultiply` crates allocate their packing space in every call, and a training
//! step must not. Here it is kept by each thread. Every output value is summed in one order, so the
//! result does not depend on the number of threads.

use std::{cell::RefCell, marker::PhantomData};

use pulp::{Arch, Simd, WithSimd};

use super::pack::{View, panels};

const TILE_ROWS: usize = 6;
/// A packed block of the right factor holds this many values at most, to stay in the L2 cache.
const BLOCK_VALUES: usize = 48 * 1024;
const BLOCK_DEPTH: usize = 384;
/// A transposed left factor is packed this many rows at a time: three whole cache lines of each stored row.
const BLOCK_ROWS: usize = 48;
/// The widest tile of any instruction set.
const WIDEST: usize = 64;
/// Multiply-adds that a thread needs before it pays for its wake-up.
const GRAIN: usize = 300_000;

thread_local! {
    static PACKED: RefCell<Vec<f32>> = RefCell::new(vec![0.0; 16 + BLOCK_VALUES + BLOCK_ROWS * BLOCK_DEPTH]);
}

/// What the product is added to.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    Zero,
    Itself,
    Row(&'a [f32]),
}

/// `out ← start + scale · left × right` in a `rows × columns` window, which no other job touches.
pub struct Job<'a> {
    out: *mut f32,
    stride: usize,
    rows: usize,
    columns: usize,
    depth: usize,
    start: Start<'a>,
    scale: f32,
    left: View<'a>,
    right: View<'a>,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: a job is the only way to its window, like a `&mut [f32]`.
unsafe impl Send for Job<'_> {}

impl<'a> Job<'a> {
    /// The whole of a row-major `out` that is `columns` wide.
    pub fn new(
        out: &'a mut [f32],
        columns: usize,
        depth: usize,
        start: Start<'a>,
        scale: f32,
        [left, right]: [View<'a>; 2],
    ) -> Self {
        let (rows, out) = (out.len() / columns, out.as_mut_ptr());
        Self { out, stride: columns, rows, columns, depth, start, scale, left, right, borrow: PhantomData }
    }

    /// Runs on as many threads as pay.
    pub fn shared(self) {
        // Narrow outputs are padded to a whole tile, and cost as much as one.
        let parts = self.rows * self.columns.max(16) * self.depth / GRAIN;
        self.share(parts.min(rayon::current_num_threads()));
    }

    /// Runs on this thread, which takes up no other work meanwhile.
    pub fn alone(self) {
        PACKED.with_borrow_mut(|packed| Arch::new().dispatch(Packed(self, packed)));
    }

    /// Cuts between rows where it can: threads that write to the same rows fight over cache lines.
    /// But each part then packs the whole right factor, which a few rows do not pay for.
    fn share(self, parts: usize) {
        let by_rows = self.rows >= self.columns.min(32 * parts);
        let (length, unit) = if by_rows { (self.rows, TILE_ROWS) } else { (self.columns, 16) };
        let cut = (length * (parts / 2) / parts.max(1) + unit / 2) / unit * unit;
        if cut == 0 || cut >= length {
            return self.alone();
        }
        let (first, second) = if by_rows {
            let (out, left) = (self.out.wrapping_add(cut * self.stride), self.left.from(cut, 0));
            (Job { rows: cut, ..self }, Job { out, left, rows: length - cut, ..self })
        } else {
            let start = if let Start::Row(row) = self.start { Start::Row(&row[cut..]) } else { self.start };
            let (out, right) = (self.out.wrapping_add(cut), self.right.from(0, cut));
            (Job { columns: cut, ..self }, Job { out, right, start, columns: length - cut, ..self })
        };
        rayon::join(|| first.share(parts / 2), || second.share(parts - parts / 2));
    }

    /// Runs the job in tiles of `VECTORS` vectors, which is `WIDTH` values, by `TILE_ROWS` rows.
    #[inline(always)]
    fn run<S: Simd, const VECTORS: usize, const WIDTH: usize>(&self, simd: S, packed: &mut [f32]) {
        assert_eq!(VECTORS * S::F32_LANES, WIDTH);
        let aligned = packed.as_ptr().align_offset(64).min(16);
        let (packed_right, packed_left) = packed[aligned..].split_at_mut(BLOCK_VALUES);
        let block_depth = self.depth.div_ceil(self.depth.div_ceil(BLOCK_DEPTH));
        let widest = BLOCK_VALUES / block_depth / WIDEST * WIDEST;
        let block_columns = self.columns.div_ceil(self.columns.div_ceil(widest)).next_multiple_of(WIDTH);

        for first_column in (0..self.columns).step_by(block_columns) {
            let columns = block_columns.min(self.columns - first_column);
            for level in (0..self.depth).step_by(block_depth) {
                let depth = block_depth.min(self.depth - level);
                let start = if level == 0 { self.start } else { Start::Itself };
                panels::<WIDTH>(packed_right, self.right.from(level, first_column), depth, columns);

                for row in (0..self.rows).step_by(TILE_ROWS) {
                    let rows = TILE_ROWS.min(self.rows - row);
                    let left = self.left.from(row, level);
                    let strip = match left.transposed {
                        false => Strip { values: left.values, row_step: left.stride, depth_step: 1 },
                        // A strip that meets one panel is read once, so packing it gains nothing.
                        true if columns <= WIDTH => Strip { values: left.values, row_step: 1, depth_step: left.stride },
                        true => {
                            if row % BLOCK_ROWS == 0 {
                                panels::<TILE_ROWS>(
                                    packed_left,
                                    left.transpose(),
                                    depth,
                                    BLOCK_ROWS.min(self.rows - row),
                                );
                            }
                            Strip {
                                values: &packed_left[row % BLOCK_ROWS * depth..],
                                row_step: 1,
                                depth_step: TILE_ROWS,
                            }
                        }
                    };
                    let band = Band { row, rows, column: first_column, columns, depth, start };
                    match rows {
                        _ if columns <= S::F32_LANES => {
                            self.band::<S, TILE_ROWS, 1, WIDTH>(simd, band, strip, packed_right)
                        }
                        ..=2 => self.band::<S, 2, VECTORS, WIDTH>(simd, band, strip, packed_right),
                        3..=4 => self.band::<S, 4, VECTORS, WIDTH>(simd, band, strip, packed_right),
                        _ => self.band::<S, TILE_ROWS, VECTORS, WIDTH>(simd, band, strip, packed_right),
                    }
                }
            }
        }
    }

    /// Computes a band tile by tile. Each tile is `ROWS` by `VECTORS` vectors at most.
    #[inline(always)]
    fn band<S: Simd, const ROWS: usize, const VECTORS: usize, const WIDTH: usize>(
        &self,
        simd: S,
        band: Band<'_>,
        strip: Strip<'_>,
        panels: &[f32],
    ) {
        assert!(band.rows <= ROWS && band.row + band.rows <= self.rows && band.column + band.columns <= self.columns);
        let out = self.out.wrapping_add(band.row * self.stride + band.column);
        // Where each row of the output finds what it is added to.
        let (base, base_stride) = match band.start {
            Start::Zero => (None, 0),
            Start::Itself => (Some(out.cast_const()), self.stride),
            Start::Row(values) => (Some(values[band.column..][..band.columns].as_ptr()), 0),
        };
        let (scale, zero) = (simd.splat_f32s(self.scale), simd.splat_f32s(0.0));
        let panels = panels.as_chunks::<WIDTH>().0.chunks_exact(band.depth);

        for (offset, panel) in (0..band.columns).step_by(WIDTH).zip(panels) {
            let sums = strip.times::<S, ROWS, VECTORS, WIDTH>(simd, band.rows, panel);
            let columns = (band.columns - offset).min(VECTORS * S::F32_LANES);
            if band.rows == ROWS && columns == VECTORS * S::F32_LANES {
                for (row, sums) in sums.into_iter().enumerate() {
                    for (vector, sum) in sums.into_iter().enumerate() {
                        let column = offset + vector * S::F32_LANES;
                        // SAFETY: the tile is whole, so it lies in the band, which lies in this
                        // job's own window and within the row of starting values.
                        unsafe {
                            let base = base.map_or(zero, |base| {
                                base.add(row * base_stride + column).cast::<S::f32s>().read_unaligned()
                            });
                            out.add(row * self.stride + column)
                                .cast::<S::f32s>()
                                .write_unaligned(simd.mul_add_e_f32s(scale, sum, base));
                        }
                    }
                }
                continue;
            }
            // Masked stores are very slow on AMD's processors, so an edge goes through memory.
            for (row, sums) in sums.into_iter().enumerate().take(band.rows) {
                let mut line = [zero; VECTORS];
                // SAFETY: as above, for the `columns` values that are left of the row. `line` has room for them.
                unsafe {
                    if let Some(base) = base {
                        base.add(row * base_stride + offset).copy_to_nonoverlapping(line.as_mut_ptr().cast(), columns);
                    }
                    for vector in 0..VECTORS {
                        line[vector] = simd.mul_add_e_f32s(scale, sums[vector], line[vector]);
                    }
                    out.add(row * self.stride + offset).copy_from_nonoverlapping(line.as_ptr().cast(), columns);
                }
            }
        }
    }
}

/// A few rows of one block of a job's window, and what they are added to.
#[derive(Clone, Copy)]
struct Band<'a> {
    row: usize,
    rows: usize,
    column: usize,
    columns: usize,
    depth: usize,
    start: Start<'a>,
}

/// A few rows of the left factor.
#[derive(Clone, Copy)]
struct Strip<'a> {
    values: &'a [f32],
    row_step: usize,
    depth_step: usize,
}

impl Strip<'_> {
    /// The first `rows` rows times the first `VECTORS` vectors of a panel. Further rows repeat the last.
    #[inline(always)]
    fn times<S: Simd, const ROWS: usize, const VECTORS: usize, const WIDTH: usize>(
        self,
        simd: S,
        rows: usize,
        panel: &[[f32; WIDTH]],
    ) -> [[S::f32s; VECTORS]; ROWS] {
        assert!((rows - 1) * self.row_step + (panel.len() - 1) * self.depth_step < self.values.len());
        let mut starts = [self.values.as_ptr(); ROWS];
        for (row, start) in starts.iter_mut().enumerate() {
            *start = start.wrapping_add(row.min(rows - 1) * self.row_step);
        }
        let mut sums = [[simd.splat_f32s(0.0); VECTORS]; ROWS];
        for (level, line) in panel.iter().enumerate() {
            let (line, _) = S::as_simd_f32s(line);
            for row in 0..ROWS {
                // SAFETY: the assertion above covers the furthest row at the deepest level.
                let factor = simd.splat_f32s(unsafe { *starts[row].add(level * self.depth_step) });
                for vector in 0..VECTORS {
                    sums[row][vector] = simd.mul_add_e_f32s(factor, line[vector], sums[row][vector]);
                }
            }
        }
        sums
    }
}

/// A job with this thread's packing space.
struct Packed<'a, 'b>(Job<'a>, &'b mut [f32]);

impl WithSimd for Packed<'_, '_> {
    type Output = ();

    /// Twelve sums fit 16 registers, and twenty-four fit 32.
    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        match S::F32_LANES {
            16 => self.0.run::<S, 4, WIDEST>(simd, self.1),
            8 => self.0.run::<S, 2, 16>(simd, self.1),
            4 => self.0.run::<S, 4, 16>(simd, self.1),
            _ => self.0.run::<S, 8, 8>(simd, self.1),
        }
    }
}

/// The other tests run only this processor's vector width.
#[test]
fn every_vector_width_gives_the_product() {
    let (rows, depth, columns) = (15, 390, 150);
    let numbers = |count: usize| (0..count).map(|at| (at * 7 % 11) as f32 - 5.0).collect::<Vec<f32>>();
    let (left, right, row) = (numbers(rows * depth), numbers(depth * columns), numbers(columns));
    let cell = |at: usize| {
        (0..depth).map(|level| left[at / columns * depth + level] * right[level * columns + at % columns]).sum::<f32>()
    };
    let expected: Vec<f32> = (0..rows * columns).map(|at| row[at % columns] + 2.0 * cell(at)).collect();

    let runs: [fn(Packed<'_, '_>); 3] = [
        |job| job.with_simd(pulp::Scalar512b),
        |job| job.with_simd(pulp::Scalar128b),
        |job| job.with_simd(pulp::Scalar),
    ];
    for run in runs {
        let [left, right] =
            [(&left, depth), (&right, columns)].map(|(values, stride)| View { values, stride, transposed: false });
        let mut out = vec![0.0; rows * columns];
        let job = Job::new(&mut out, columns, depth, Start::Row(&row), 2.0, [left, right]);
        PACKED.with_borrow_mut(|packed| run(Packed(job, packed)));
        assert_eq!(out, expected);
    }
}
