//! A 3 × 3 convolution by Winograd's F(4 × 4, 3 × 3), which takes a quarter of the multiplications.
//!
//! A tile of the output is `Aᵀ (G g Gᵀ ⊙ Bᵀ d B) A`, for a kernel `g` and the input's tile `d` (Lavin and
//! Gray, 2016). Both gradients apply the transposes of those three maps.

use std::{iter::once, ops::Range};

use pulp::Simd;

use super::{
    layout::{LINE, Layout, POINTS, Positions, SIDE, Side, TILE},
    product::Product,
};
use crate::compute::cpu::{prefetcher::Prefetcher, simd::out_of_line};

// Each matrix has a row for each point.
const B_T: [[f32; SIDE]; SIDE] = paired([
    [4.0, 0.0, -5.0, 0.0, 1.0, 0.0],
    [0.0, -4.0, -4.0, 1.0, 1.0, 0.0],
    [0.0, 4.0, -4.0, -1.0, 1.0, 0.0],
    [0.0, -2.0, -1.0, 2.0, 1.0, 0.0],
    [0.0, 2.0, -1.0, -2.0, 1.0, 0.0],
    [0.0, 4.0, 0.0, -5.0, 0.0, 1.0],
]);
const G: [[f32; 3]; SIDE] = paired([
    [1.0 / 4.0, 0.0, 0.0],
    [-1.0 / 6.0, -1.0 / 6.0, -1.0 / 6.0],
    [-1.0 / 6.0, 1.0 / 6.0, -1.0 / 6.0],
    [1.0 / 24.0, 1.0 / 12.0, 1.0 / 6.0],
    [1.0 / 24.0, -1.0 / 12.0, 1.0 / 6.0],
    [0.0, 0.0, 1.0],
]);
const A: [[f32; TILE]; SIDE] = paired([
    [1.0, 0.0, 0.0, 0.0],
    [1.0, 1.0, 1.0, 1.0],
    [1.0, -1.0, 1.0, -1.0],
    [1.0, 2.0, 4.0, 8.0],
    [1.0, -2.0, 4.0, -8.0],
    [0.0, 0.0, 0.0, 1.0],
]);

/// Replaces rows 1 and 2, and rows 3 and 4, by their half sum and half difference, which have half the terms.
/// [`times`] undoes that.
const fn paired<const C: usize>(mut matrix: [[f32; C]; SIDE]) -> [[f32; C]; SIDE] {
    let mut at = 0;
    while at < 2 * C {
        let (row, column) = (1 + at / C * 2, at % C);
        let (first, second) = (matrix[row][column], matrix[row + 1][column]);
        (matrix[row][column], matrix[row + 1][column]) = ((first + second) / 2.0, (first - second) / 2.0);
        at += 1;
    }
    matrix
}

const fn transposed<const R: usize, const C: usize>(matrix: [[f32; C]; R]) -> [[f32; R]; C] {
    let (mut out, mut at) = ([[0.0; R]; C], 0);
    while at < R * C {
        out[at % C][at / C] = matrix[at / C][at % C];
        at += 1;
    }
    out
}

/// Repeats `$body` for each index below `$count`, so that what depends on the index is folded.
macro_rules! unrolled {
    ($index:ident < $count:expr, $body:block) => {
        unrolled!(@ $index, $count, $body, 0 1 2 3 4 5)
    };
    (@ $index:ident, $count:expr, $body:block, $($value:literal)*) => {$(
        if let Some($index) = Some($value as usize).filter(|&index| index < $count) $body
    )*};
}

/// `Σ factor(index) · x[index]` for constant factors. The compiler drops the zeros, and the first factor of 1.
#[inline(always)]
fn combine<S: Simd, const C: usize>(simd: S, x: [S::f32s; C], factor: impl Fn(usize) -> f32) -> S::f32s {
    // Adding to −0 changes nothing, so the compiler leaves that addition out.
    let mut sum = simd.splat_f32s(-0.0);
    unrolled!(index < C, {
        if factor(index) == 1.0 {
            sum = simd.add_f32s(sum, x[index]);
        }
    });
    unrolled!(index < C, {
        if factor(index) != 1.0 && factor(index) != 0.0 {
            sum = simd.mul_add_e_f32s(simd.splat_f32s(factor(index)), x[index], sum);
        }
    });
    sum
}

/// Multiplies by one of the [`paired`] matrices if `TO_POINTS`, and else by the transpose of one.
#[inline(always)]
fn times<S: Simd, const R: usize, const C: usize, const TO_POINTS: bool>(
    simd: S,
    matrix: &[[f32; C]; R],
    mut x: [S::f32s; C],
) -> [S::f32s; R] {
    #[inline(always)]
    fn butterflies<S: Simd>(simd: S, points: &mut [S::f32s]) {
        (points[1], points[2]) = (simd.add_f32s(points[1], points[2]), simd.sub_f32s(points[1], points[2]));
        (points[3], points[4]) = (simd.add_f32s(points[3], points[4]), simd.sub_f32s(points[3], points[4]));
    }
    let mut out = [x[0]; R];
    if !TO_POINTS {
        butterflies(simd, &mut x);
    }
    unrolled!(row < R, {
        out[row] = combine(
            simd,
            x,
            #[inline(always)]
            |column| matrix[row][column],
        );
    });
    if TO_POINTS {
        butterflies(simd, &mut out);
    }
    out
}

/// A square of vectors: where the first starts, and the steps down and across.
#[derive(Clone, Copy)]
struct Square(usize, [usize; 2]);

/// `out ← M x Mᵀ` for each of `lanes` channels. With `adds`, the result is added to `out`.
#[inline(always)]
fn transform<S: Simd, const R: usize, const C: usize, const TO_POINTS: bool>(
    simd: S,
    matrix: &[[f32; C]; R],
    (out, to): (&mut [f32], Square),
    (source, from): (&[f32], Square),
    lanes: usize,
    adds: bool,
) {
    let end = |Square(start, [down, across]): Square, side: usize| start + (side - 1) * (down + across) + lanes;
    assert!(lanes.is_multiple_of(S::F32_LANES) && end(to, R) <= out.len() && end(from, C) <= source.len());
    for lane in (0..lanes / S::F32_LANES).map(|vector| vector * S::F32_LANES) {
        let mut halfway = [[simd.splat_f32s(0.0); C]; R];
        unrolled!(x < C, {
            let mut column = [simd.splat_f32s(0.0); C];
            unrolled!(y < C, {
                let at = from.0 + lane + y * from.1[0] + x * from.1[1];
                // SAFETY: the assertion covers the furthest vector of `source`.
                column[y] = unsafe { source.as_ptr().add(at).cast::<S::f32s>().read_unaligned() };
            });
            let column = times::<S, R, C, TO_POINTS>(simd, matrix, column);
            unrolled!(y < R, {
                halfway[y][x] = column[y];
            });
        });
        unrolled!(y < R, {
            let row = times::<S, R, C, TO_POINTS>(simd, matrix, halfway[y]);
            unrolled!(x < R, {
                // SAFETY: the assertion covers the furthest vector of `out`.
                unsafe {
                    let at = out.as_mut_ptr().add(to.0 + lane + y * to.1[0] + x * to.1[1]).cast::<S::f32s>();
                    at.write_unaligned(if adds { simd.add_f32s(at.read_unaligned(), row[x]) } else { row[x] });
                }
            });
        });
    }
}

/// For each of these rows, its tile in the padded images and its points in the planes.
#[inline(always)]
fn tiles(layout: &Layout, side: Side, rows: Range<usize>) -> impl Iterator<Item = [Square; 2]> + use<> {
    let padded = layout.padded[side as usize];
    let plane = layout.plane_size(side);
    let stride = layout.stride(side);
    Positions::new(layout.grid, rows).enumerate().map(move |(row, (sample, [y, x]))| {
        let tile = Square(padded.at(sample, [TILE * y, TILE * x]), [padded.at(0, [1, 0]), padded.depth]);
        [tile, Square(row * stride, [SIDE * plane, plane])]
    })
}

/// Transforms the tiles of these rows from one side's padded images into its planes.
#[inline(always)]
pub fn gather<S: Simd>(simd: S, layout: &Layout, side: Side, rows: Range<usize>, planes: &mut [f32], padded: &[f32]) {
    out_of_line(
        simd,
        #[inline(always)]
        || {
            for [tile, points] in tiles(layout, side, rows.clone()) {
                let (to, from, lanes) = ((&mut *planes, points), (padded, tile), layout.stride(side));
                match side {
                    Side::Input => transform::<S, _, _, true>(simd, &B_T, to, from, lanes, false),
                    Side::Output => transform::<S, _, _, true>(simd, &A, to, from, lanes, false),
                }
            }
        },
    )
}

/// The transpose of [`gather`]. The input's tiles overlap, and are added to its padded images.
#[inline(always)]
pub fn scatter<S: Simd>(simd: S, layout: &Layout, side: Side, rows: Range<usize>, padded: &mut [f32], planes: &[f32]) {
    out_of_line(
        simd,
        #[inline(always)]
        || {
            for [tile, points] in tiles(layout, side, rows.clone()) {
                let (to, from, lanes) = ((&mut *padded, tile), (planes, points), layout.stride(side));
                match side {
                    Side::Input => transform::<S, _, _, false>(simd, &const { transposed(B_T) }, to, from, lanes, true),
                    Side::Output => transform::<S, _, _, false>(simd, &const { transposed(A) }, to, from, lanes, false),
                }
            }
        },
    )
}

/// Multiplies the planes of side `from` by the weights, which gives the other side's planes.
#[inline(always)]
pub fn convolve<S: Simd>(
    simd: S,
    layout: &Layout,
    from: Side,
    rows: usize,
    [source, target]: [&mut [f32]; 2],
    weights: &[f32],
    prefetcher: &mut Prefetcher,
) {
    let to = from.other();
    let size = layout.weight_plane_size(from);
    let [length, columns] = [from, to].map(|side| layout.widths[side as usize]);
    let strides = [from, to].map(|side| layout.stride(side));
    for plane in 0..POINTS {
        let left = &source[plane * layout.plane_size(from)..];
        let out = &mut target[plane * layout.plane_size(to)..];
        let rows = (0..rows).map(|row| [row * strides[0], row * strides[1]]);
        let runs = once([0, plane * size]);
        Product { out, left, right: weights, rows, runs, length, steps: [1, strides[1]], columns, adds: false }
            .run(simd, prefetcher);
    }
}

/// Writes or `adds` to `sums` the weights' gradient from the first `length` rows of both sides' planes.
#[inline(always)]
pub fn correlate<S: Simd>(
    simd: S,
    layout: &Layout,
    length: usize,
    [left, right]: [&[f32]; 2],
    sums: &mut [f32],
    adds: bool,
    prefetcher: &mut Prefetcher,
) {
    let sides = [Side::Input, Side::Output];
    let [inputs, columns] = layout.widths;
    let steps = sides.map(|side| layout.stride(side));
    let sizes = sides.map(|side| layout.plane_size(side));
    for (plane, out) in sums.chunks_mut(layout.weight_plane_size(Side::Input)).enumerate() {
        let rows = (0..inputs).map(|row| [row, row * steps[1]]);
        let runs = once([plane * sizes[0], plane * sizes[1]]);
        Product { out, left, right, rows, runs, length, steps, columns, adds }.run(simd, prefetcher);
    }
}

/// The 3 × 3 kernels of one vector of channels.
pub type Kernels = [[f32; LINE]; 9];
/// Those kernels once they are transformed.
pub type Points = [[f32; LINE]; POINTS];

/// `G g Gᵀ`
#[inline(always)]
pub fn to_points<S: Simd>(simd: S, kernels: &Kernels) -> Points {
    let mut points = [[0.0; LINE]; POINTS];
    let to = (points.as_flattened_mut(), Square(0, [SIDE * LINE, LINE]));
    transform::<S, _, _, true>(simd, &G, to, (kernels.as_flattened(), Square(0, [3 * LINE, LINE])), LINE, false);
    points
}

/// The transpose of [`to_points`].
#[inline(always)]
pub fn to_kernels<S: Simd>(simd: S, points: &Points) -> Kernels {
    let mut kernels = [[0.0; LINE]; 9];
    let to = (kernels.as_flattened_mut(), Square(0, [3 * LINE, LINE]));
    transform::<S, _, _, false>(
        simd,
        &const { transposed(G) },
        to,
        (points.as_flattened(), Square(0, [SIDE * LINE, LINE])),
        LINE,
        false,
    );
    kernels
}
