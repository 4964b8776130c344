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

/// `out ← start + scale · left × right`, where `out` is row-major and `columns` wide.
pub fn matmul(
    out: &mut [f32],
    columns: usize,
    depth: usize,
    start: Start<'_>,
    scale: f32,
    left: View<'_>,
    right: View<'_>,
) {
    let rows = out.len() / columns;
    let job = Job {
        out: out.as_mut_ptr(),
        stride: columns,
        rows,
        columns,
        depth,
        start,
        scale,
        left,
        right,
        borrow: PhantomData,
    };
    // Narrow outputs are padded to a whole tile, and cost as much as one.
    job.share((rows * columns.max(16) * depth / GRAIN).min(rayon::current_num_threads()));
}

/// A product into a `rows × columns` window of the output, which no other job touches.
struct Job<'a> {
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

impl Job<'_> {
    /// Cuts the window along its longer side, so that the smaller factor is the one read twice.
    fn share(self, parts: usize) {
        let by_rows = self.rows >= self.columns;
        let (length, unit) = if by_rows { (self.rows, TILE_ROWS) } else { (self.columns, 16) };
        let cut = (length * (parts / 2) / parts.max(1) + unit / 2) / unit * unit;
        if cut == 0 || cut >= length {
            return PACKED.with_borrow_mut(|packed| Arch::new().dispatch(Packed(self, packed)));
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
                    let strip = if left.transposed {
                        if row % BLOCK_ROWS == 0 {
                            panels::<TILE_ROWS>(packed_left, left.transpose(), depth, BLOCK_ROWS.min(self.rows - row));
                        }
                        Strip { values: &packed_left[row % BLOCK_ROWS * depth..], row_step: 1, depth_step: TILE_ROWS }
                    } else {
                        Strip { values: left.values, row_step: left.stride, depth_step: 1 }
                    };
                    for offset in (0..columns).step_by(WIDTH) {
                        let panel = packed_right[offset * depth..][..WIDTH * depth].as_chunks::<WIDTH>().0;
                        let tile = Tile {
                            row,
                            rows,
                            column: first_column + offset,
                            columns: WIDTH.min(columns - offset),
                            start,
                        };
                        match (rows, tile.columns <= S::F32_LANES) {
                            (_, true) => {
                                self.store(simd, tile, strip.times::<S, TILE_ROWS, 1, WIDTH>(simd, rows, panel))
                            }
                            (..=2, _) => self.store(simd, tile, strip.times::<S, 2, VECTORS, WIDTH>(simd, rows, panel)),
                            (..=4, _) => self.store(simd, tile, strip.times::<S, 4, VECTORS, WIDTH>(simd, rows, panel)),
                            _ => self.store(simd, tile, strip.times::<S, TILE_ROWS, VECTORS, WIDTH>(simd, rows, panel)),
                        }
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn store<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        tile: Tile<'_>,
        sums: [[S::f32s; VECTORS]; ROWS],
    ) {
        let scale = simd.splat_f32s(self.scale);
        let whole = tile.columns == VECTORS * S::F32_LANES;
        for (row, sums) in sums.into_iter().enumerate() {
            if row >= tile.rows {
                break;
            }
            // SAFETY: `run` makes tiles inside this job's window only, and the job has it alone.
            let out = unsafe {
                std::slice::from_raw_parts_mut(self.out.add((tile.row + row) * self.stride + tile.column), tile.columns)
            };
            if whole {
                let (out, _) = S::as_mut_simd_f32s(out);
                for vector in 0..VECTORS {
                    let base = match tile.start {
                        Start::Zero => simd.splat_f32s(0.0),
                        Start::Itself => out[vector],
                        Start::Row(values) => S::as_simd_f32s(&values[tile.column..]).0[vector],
                    };
                    out[vector] = simd.mul_add_e_f32s(scale, sums[vector], base);
                }
                continue;
            }
            for (vector, sum) in sums.into_iter().enumerate() {
                let first = (vector * S::F32_LANES).min(tile.columns);
                let base = match tile.start {
                    Start::Zero => simd.splat_f32s(0.0),
                    Start::Itself => simd.partial_load_f32s(&out[first..]),
                    Start::Row(values) => simd.partial_load_f32s(&values[tile.column + first..]),
                };
                // Masked stores are very slow on AMD's processors, so the edge goes through memory.
                let result = [simd.mul_add_e_f32s(scale, sum, base)];
                let count = S::F32_LANES.min(tile.columns - first);
                out[first..][..count].copy_from_slice(&pulp::bytemuck::cast_slice(&result)[..count]);
            }
        }
    }
}

/// Where a tile lies in a job's window, and what it is added to.
#[derive(Clone, Copy)]
struct Tile<'a> {
    row: usize,
    rows: usize,
    column: usize,
    columns: usize,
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
