//! The matrix product, in blocks that fit the caches and tiles that fit the registers.
//!
//! The `gemm` and `matrixmultiply` crates allocate their packing space in every call, and a training
//! step must not. Every output value is summed in one order, so the result does not depend on how the
//! output is shared among threads.

use pulp::{Simd, WithSimd};

use super::{
    aligned::Aligned,
    pack::{View, copy_short, panels, strips},
    pointer::MatrixPtr,
    prefetcher::Prefetcher,
    simd::arch,
};
use crate::compute::Onto;

/// The rows of a tile, which is the part of the output that stays in registers.
pub const TILE_ROWS: usize = 6;
/// The widest tile of any instruction set.
pub const WIDEST_TILE: usize = 64;
/// A packed block of the right factor holds this many values at most, to stay in the L2 cache.
const BLOCK_VALUES: usize = 64 * 1024;
const BLOCK_DEPTH: usize = BLOCK_VALUES / WIDEST_TILE;
/// A transposed left factor is packed this many rows at a time.
const BLOCK_ROWS: usize = 48;
/// The steps along the depth between two ticks of the [`Prefetcher`].
const TICK: usize = 16;

/// How a product of this depth and width is cut: `[depth, columns]` of a block of its right factor.
pub fn blocking(depth: usize, columns: usize) -> [usize; 2] {
    let block_depth = depth.div_ceil(depth.div_ceil(BLOCK_DEPTH));
    let widest = BLOCK_VALUES / block_depth / WIDEST_TILE * WIDEST_TILE;
    [block_depth, columns.div_ceil(columns.div_ceil(widest)).next_multiple_of(WIDEST_TILE)]
}

/// One thread's buffer for packed factors.
#[derive(Default)]
pub struct Packing {
    pub values: Aligned,
    /// The address, depth and width of the block of a right factor that is packed now.
    packed: Option<[usize; 3]>,
}

impl Packing {
    /// The number of values that packing any part of a product of this depth and width needs.
    pub fn needed(depth: usize, columns: usize) -> usize {
        let block_depth = blocking(depth, columns)[0];
        (block_depth * columns.min(BLOCK_VALUES).next_multiple_of(WIDEST_TILE)).min(BLOCK_VALUES)
            + BLOCK_ROWS * block_depth
    }

    /// Discards the packed block. Call it whenever the next right factor may differ from the last one at the same address.
    pub fn invalidate(&mut self) {
        self.packed = None;
    }
}

/// `out ← onto + scale · left × right`, in a `rows × columns` rectangle.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub out: MatrixPtr,
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    pub onto: Onto<&'a [f32]>,
    pub scale: f32,
    pub left: View<'a>,
    pub right: View<'a>,
}

impl<'a> Job<'a> {
    /// The job for the whole of a row-major `out` that is `columns` wide.
    #[cfg(test)]
    pub fn new(
        out: &mut [f32],
        columns: usize,
        depth: usize,
        onto: Onto<&'a [f32]>,
        scale: f32,
        [left, right]: [View<'a>; 2],
    ) -> Self {
        Self {
            rows: out.len() / columns,
            out: MatrixPtr::new_mut(out, columns),
            columns,
            depth,
            onto,
            scale,
            left,
            right,
        }
    }

    /// The job for a rectangle of this one's output.
    pub fn part(self, [row, column]: [usize; 2], [rows, columns]: [usize; 2]) -> Self {
        let onto = if let Onto::Row(values) = self.onto { Onto::Row(&values[column..]) } else { self.onto };
        let (left, right) = (self.left.from(row, 0), self.right.from(0, column));
        Self { out: self.out.at(row, column), rows, columns, onto, left, right, ..self }
    }

    /// # Safety
    /// The output is in bounds, and nothing else reads or writes it meanwhile.
    pub unsafe fn run(self, packing: &mut Packing, prefetcher: &mut Prefetcher) {
        arch().dispatch(SimdJob { job: self, packing, prefetcher });
    }
}

/// A job for which the safety conditions of [`Job::run`] hold.
struct SimdJob<'a, 'b> {
    job: Job<'a>,
    packing: &'b mut Packing,
    prefetcher: &'b mut Prefetcher,
}

impl WithSimd for SimdJob<'_, '_> {
    type Output = ();

    /// Chooses the tile. Twelve vectors of sums fit 16 registers, and twenty-four fit 32. A thin output takes taller tiles.
    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        match (S::F32_LANES, self.job.columns) {
            (16, ..=16) => self.blocks::<S, 8, 1, 16>(simd),
            (16, ..=32) => self.blocks::<S, 8, 2, 32>(simd),
            (16, _) => self.blocks::<S, TILE_ROWS, 4, WIDEST_TILE>(simd),
            (8, ..=8) => self.blocks::<S, 8, 1, 8>(simd),
            (8, _) => self.blocks::<S, TILE_ROWS, 2, 16>(simd),
            (4, _) => self.blocks::<S, TILE_ROWS, 4, 16>(simd),
            _ => self.blocks::<S, TILE_ROWS, 8, 8>(simd),
        }
    }
}

impl SimdJob<'_, '_> {
    /// Runs the job in tiles of `ROWS` rows by `VECTORS` vectors, which is `WIDTH` values.
    #[inline(always)]
    fn blocks<S: Simd, const ROWS: usize, const VECTORS: usize, const WIDTH: usize>(self, simd: S) {
        assert_eq!(VECTORS * S::F32_LANES, WIDTH);
        let Self { job, packing, prefetcher } = self;
        let [block_depth, block_columns] = blocking(job.depth, job.columns);
        let (packed_right, packed_left) = packing.values.split_at_mut(block_depth * block_columns);
        prefetcher.spread_over(job.rows.div_ceil(ROWS) * job.columns.div_ceil(WIDTH) * job.depth.div_ceil(TICK));

        for first_column in (0..job.columns).step_by(block_columns) {
            let columns = block_columns.min(job.columns - first_column);
            for level in (0..job.depth).step_by(block_depth) {
                let depth = block_depth.min(job.depth - level);
                let right = job.right.from(level, first_column);
                let block = [right.values.as_ptr().addr(), depth, columns];
                // Whole panels can be read in place. That pays if they are contiguous already, or are read at most twice.
                let in_place =
                    !right.transposed && columns % WIDTH == 0 && (right.stride == WIDTH || job.rows < 2 * ROWS);
                if !in_place && packing.packed.replace(block) != Some(block) {
                    panels::<S, WIDTH>(packed_right, right, depth, columns);
                }
                let panels_of_right = if in_place {
                    Panels { values: right.values, panel_step: WIDTH, depth_step: right.stride }
                } else {
                    Panels { values: packed_right, panel_step: depth * WIDTH, depth_step: WIDTH }
                };

                for row in (0..job.rows).step_by(ROWS) {
                    let rows = ROWS.min(job.rows - row);
                    let left = job.left.from(row, level);
                    let strip = match left.transposed {
                        false => Strip { values: left.values, row_step: left.stride, depth_step: 1 },
                        // A strip that meets one panel is read once, so packing it gains nothing.
                        true if columns <= WIDTH => Strip { values: left.values, row_step: 1, depth_step: left.stride },
                        true => {
                            if row % BLOCK_ROWS == 0 {
                                strips::<ROWS>(packed_left, left, depth, BLOCK_ROWS.min(job.rows - row));
                            }
                            Strip { values: &packed_left[row % BLOCK_ROWS * depth..], row_step: 1, depth_step: ROWS }
                        }
                    };
                    let mut band = Job { depth, ..job.part([row, first_column], [rows, columns]) };
                    band.onto = if level == 0 { band.onto } else { Onto::Itself };
                    match rows {
                        ..=2 => band.tiles::<S, 2, VECTORS, WIDTH>(simd, strip, panels_of_right, prefetcher),
                        3..=4 => band.tiles::<S, 4, VECTORS, WIDTH>(simd, strip, panels_of_right, prefetcher),
                        _ => band.tiles::<S, ROWS, VECTORS, WIDTH>(simd, strip, panels_of_right, prefetcher),
                    }
                }
            }
        }
    }
}

impl Job<'_> {
    /// Computes a band of at most `ROWS` rows, tile by tile.
    #[inline(always)]
    fn tiles<S: Simd, const ROWS: usize, const VECTORS: usize, const WIDTH: usize>(
        &self,
        simd: S,
        strip: Strip<'_>,
        panels: Panels<'_>,
        prefetcher: &mut Prefetcher,
    ) {
        let base = match self.onto {
            Onto::Zero => None,
            Onto::Itself => Some(self.out),
            Onto::Row(values) => Some(MatrixPtr::new(&values[..self.columns], 0)),
        };
        let (scale, zero) = (simd.splat_f32s(self.scale), simd.splat_f32s(0.0));
        for (index, offset) in (0..self.columns).step_by(WIDTH).enumerate() {
            let panel = Panels { values: &panels.values[index * panels.panel_step..], ..panels };
            let sums = strip.times::<S, ROWS, VECTORS>(simd, [self.rows, self.depth], panel, prefetcher);
            let columns = WIDTH.min(self.columns - offset);
            for (row, sums) in sums.into_iter().enumerate() {
                if row >= self.rows {
                    break;
                }
                let (out, base) = (self.out.at(row, offset), base.map(|base| base.at(row, offset)));
                // Masked stores are very slow on AMD's processors, so an edge goes through memory.
                let mut line = [zero; VECTORS];
                // SAFETY: these `columns` values lie in the job's rectangle, which is in bounds and this thread's
                // alone, and within the bias row, which was sliced above. `line` is long enough for them.
                unsafe {
                    match base {
                        Some(base) if columns == WIDTH => {
                            line = base.corner.cast::<[S::f32s; VECTORS]>().read_unaligned()
                        }
                        Some(base) => copy_short(
                            std::slice::from_raw_parts_mut(line.as_mut_ptr().cast(), columns),
                            base.row(0, columns),
                        ),
                        None => {}
                    }
                    let mut results = sums;
                    for vector in 0..VECTORS {
                        results[vector] = simd.mul_add_e_f32s(scale, sums[vector], line[vector]);
                    }
                    if columns == WIDTH {
                        out.corner.cast::<[S::f32s; VECTORS]>().write_unaligned(results);
                    } else {
                        line = results;
                        copy_short(out.row_mut(0, columns), std::slice::from_raw_parts(line.as_ptr().cast(), columns));
                    }
                }
            }
        }
    }
}

/// A few rows of the left factor.
#[derive(Clone, Copy)]
struct Strip<'a> {
    values: &'a [f32],
    row_step: usize,
    depth_step: usize,
}

/// Columns of the right factor, a tile's width at a time.
#[derive(Clone, Copy)]
struct Panels<'a> {
    values: &'a [f32],
    panel_step: usize,
    depth_step: usize,
}

impl Strip<'_> {
    /// Multiplies the first `rows` rows by the first panel. Any further rows of the result repeat the last.
    #[inline(always)]
    fn times<S: Simd, const ROWS: usize, const VECTORS: usize>(
        self,
        simd: S,
        [rows, depth]: [usize; 2],
        panel: Panels<'_>,
        prefetcher: &mut Prefetcher,
    ) -> [[S::f32s; VECTORS]; ROWS] {
        assert!((rows - 1) * self.row_step + (depth - 1) * self.depth_step < self.values.len());
        assert!((depth - 1) * panel.depth_step + VECTORS * S::F32_LANES <= panel.values.len());
        let mut starts = [self.values.as_ptr(); ROWS];
        for (row, start) in starts.iter_mut().enumerate() {
            *start = start.wrapping_add(row.min(rows - 1) * self.row_step);
        }
        let mut sums = [[simd.splat_f32s(0.0); VECTORS]; ROWS];
        let mut offset = 0;
        let mut line = panel.values.as_ptr();
        let mut remaining = depth;
        while remaining > 0 {
            let levels = if prefetcher.is_done() { remaining } else { remaining.min(TICK) };
            prefetcher.advance(1);
            for _ in 0..levels {
                // SAFETY: the second assertion above covers the panel's deepest line.
                let vectors = unsafe { line.cast::<[S::f32s; VECTORS]>().read_unaligned() };
                for row in 0..ROWS {
                    // SAFETY: the first assertion above covers the deepest value of the last row.
                    let factor = simd.splat_f32s(unsafe { *starts[row].add(offset) });
                    for vector in 0..VECTORS {
                        sums[row][vector] = simd.mul_add_e_f32s(factor, vectors[vector], sums[row][vector]);
                    }
                }
                offset += self.depth_step;
                line = line.wrapping_add(panel.depth_step);
            }
            remaining -= levels;
        }
        sums
    }
}

/// The other tests run only this processor's widest vectors.
#[test]
fn every_vector_width_gives_the_product() {
    let runs: Vec<fn(SimdJob<'_, '_>)> = vec![
        |job| job.with_simd(pulp::Scalar512b),
        |job| job.with_simd(pulp::Scalar256b),
        |job| job.with_simd(pulp::Scalar128b),
        |job| job.with_simd(pulp::Scalar),
        #[cfg(target_arch = "x86_64")]
        |job| match pulp::x86::V3::try_new() {
            Some(simd) => Simd::vectorize(simd, job),
            None => job.with_simd(pulp::Scalar),
        },
    ];
    let numbers = |count: usize| (0..count).map(|at| (at * 7 % 11) as f32 - 5.0).collect::<Vec<f32>>();
    for ([rows, depth, columns], transposed) in
        [([15, 1030, 150], false), ([51, 23, 83], true), ([9, 5, 7], true), ([9, 5, 27], false)]
    {
        let (left, right, row) = (numbers(rows * depth), numbers(depth * columns), numbers(columns));
        let [left, right] = [(&left, [depth, rows]), (&right, [columns, depth])].map(|(values, strides)| View {
            values,
            stride: strides[usize::from(transposed)],
            transposed,
        });
        let cell = |row: usize, column: usize| {
            (0..depth).map(|level| left.from(row, level).values[0] * right.from(level, column).values[0]).sum::<f32>()
        };
        let expected: Vec<f32> =
            (0..rows * columns).map(|at| row[at % columns] + 2.0 * cell(at / columns, at % columns)).collect();
        for run in &runs {
            let (mut out, mut packing) = (vec![0.0; rows * columns], Packing::default());
            packing.values.grow(Packing::needed(depth, columns));
            let job = Job::new(&mut out, columns, depth, Onto::Row(&row), 2.0, [left, right]);
            run(SimdJob { job, packing: &mut packing, prefetcher: &mut Prefetcher::default() });
            assert_eq!(out, expected);
        }
    }
}
