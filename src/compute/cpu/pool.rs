//! Pooling one sample, by a window, and the transpose of that.

use std::cell::RefCell;

use super::simd::widest;
use crate::compute::{PoolShape, Pooling, Window};

/// Whether this is the usual max pooling, whose windows of 2 × 2 tile the image exactly.
fn is_two_by_two(shape: &PoolShape) -> bool {
    shape.pooling == Pooling::Max(Window::new([2; 2], [2; 2], [0; 2])) && shape.image.iter().all(|side| side % 2 == 0)
}

/// Calls `visit(output, pixel)` for each cell of each window that lies in the image: the index of the window's
/// output, and the cell's index in the image.
#[inline(always)]
fn walk(shape: &PoolShape, mut visit: impl FnMut(usize, usize)) {
    let Window { size, stride, padding } = *shape.pooling.window();
    let [height, width] = shape.image;
    let inside = |axis: usize, place: usize| {
        let start = place * stride[axis];
        padding[axis].saturating_sub(start)..size[axis].min(shape.image[axis] + padding[axis] - start)
    };
    let [down, across] = shape.places();
    let mut out = 0;
    for plane in 0..shape.channels {
        for y in 0..down {
            for x in 0..across {
                for row in inside(0, y) {
                    let line = (plane * height + y * stride[0] + row - padding[0]) * width + x * stride[1];
                    inside(1, x).for_each(|column| visit(out, line + column - padding[1]));
                }
                out += 1;
            }
        }
    }
}

/// The larger of two `(value, switch)` pairs, where NaN wins. It has no branch, since none could be predicted.
#[inline(always)]
fn larger(first: (f32, f32), second: (f32, f32)) -> (f32, f32) {
    let wins = (second.0 > first.0) | second.0.is_nan();
    (if wins { second.0 } else { first.0 }, if wins { second.1 } else { first.1 })
}

/// Max pooling by any window: down whole lines first, which vectorises, and then across.
fn max_pool(shape: &PoolShape, window: &Window, out: &mut [f32], switches: &mut [f32], images: &[f32]) {
    thread_local! {
        static LINES: RefCell<Vec<f32>> = const { RefCell::new(Vec::new()) };
    }
    let Window { size, stride, padding } = *window;
    let ([height, width], [down, across]) = (shape.image, shape.places());
    let padded = width + 2 * padding[1];
    let mut lines = LINES.take();
    lines.clear();
    // The padding has the last cell, so that it loses every tie.
    lines.extend(
        [f32::NEG_INFINITY, f32::INFINITY].into_iter().flat_map(|value| std::iter::repeat_n(value, 2 * padded)),
    );
    let (values, cells) = lines.split_at_mut(2 * padded);
    let ((values, best), (cells, best_cells)) = (values.split_at_mut(padded), cells.split_at_mut(padded));
    widest(
        #[inline(always)]
        || {
            for (line, (out, switches)) in
                out.chunks_exact_mut(across).zip(switches.chunks_exact_mut(across)).enumerate()
            {
                let (plane, top) = (line / down, line % down * stride[0]);
                let rows = padding[0].saturating_sub(top)..size[0].min(height + padding[0] - top);
                let (inner, inner_cells) = (&mut values[padding[1]..][..width], &mut cells[padding[1]..][..width]);
                for row in rows.clone() {
                    let source = &images[(plane * height + top + row - padding[0]) * width..][..width];
                    let (cell, is_first) = ((row * size[1]) as f32, row == rows.start);
                    for x in 0..width {
                        let kept = if is_first { (source[x], cell) } else { (inner[x], inner_cells[x]) };
                        (inner[x], inner_cells[x]) = larger(kept, (source[x], cell));
                    }
                }
                let places = padded - size[1] + 1;
                let (best, best_cells) = (&mut best[..places], &mut best_cells[..places]);
                for column in 0..size[1] {
                    let (values, cells) = (&values[column..][..places], &cells[column..][..places]);
                    for x in 0..places {
                        let (value, cell) = (values[x], cells[x] + column as f32);
                        let is_earlier = (value == best[x]) & (cell < best_cells[x]);
                        let wins = (column == 0) | (value > best[x]) | value.is_nan() | is_earlier;
                        (best[x], best_cells[x]) =
                            (if wins { value } else { best[x] }, if wins { cell } else { best_cells[x] });
                    }
                }
                for x in 0..across {
                    (out[x], switches[x]) = (best[x * stride[1]], best_cells[x * stride[1]]);
                }
            }
        },
    );
    LINES.set(lines);
}

/// The index in its plane of the pixel that a switch has chosen, at this place of the output.
#[inline(always)]
fn chosen_pixel(shape: &PoolShape, [y, x]: [usize; 2], switch: f32) -> i32 {
    /// The whole number nearest to a small value. Unlike a cast, this vectorises.
    #[inline(always)]
    fn nearest(value: f32) -> i32 {
        const ROUND: f32 = 12_582_912.0;
        (value + ROUND).to_bits().wrapping_sub(ROUND.to_bits()) as i32
    }
    let Window { size, stride, padding } = *shape.pooling.window();
    let row = nearest((switch + 0.5) * (size[1] as f32).recip() - 0.5);
    let line = (y * stride[0]) as i32 - padding[0] as i32 + row;
    line * shape.image[1] as i32 + x as i32 * stride[1] as i32 - padding[1] as i32 + nearest(switch)
        - row * size[1] as i32
}

/// Replaces each switch by the bits of [`chosen_pixel`].
#[cfg(feature = "flex")]
pub fn switches_to_indices(shape: &PoolShape, switches: &mut [f32]) {
    let [down, across] = shape.places();
    // Within a plane, an index is the sum of a part that the place decides and one that the switch does.
    let corners: Vec<i32> = (0..down * across).map(|at| chosen_pixel(shape, [at / across, at % across], 0.0)).collect();
    let shape = *shape;
    widest(
        #[inline(always)]
        || {
            let first = corners[0];
            for plane in switches.chunks_exact_mut(down * across) {
                for (switch, corner) in plane.iter_mut().zip(&corners) {
                    *switch = f32::from_bits((chosen_pixel(&shape, [0; 2], *switch) - first + corner) as u32);
                }
            }
        },
    );
}

pub fn pool(shape: &PoolShape, out: &mut [f32], switches: &mut [f32], images: &[f32]) {
    match shape.pooling {
        _ if is_two_by_two(shape) => {
            let half = shape.image[1] / 2;
            let done = avx512::pool(shape.image[1], out, switches, images);
            let lines = out[done..].chunks_exact_mut(half).zip(switches[done..].chunks_exact_mut(half));
            for ((out, switches), pairs) in lines.zip(images[4 * done..].as_chunks().0.chunks_exact(2 * half)) {
                for (((out, switch), [a, b]), [c, d]) in out.iter_mut().zip(switches).zip(pairs).zip(&pairs[half..]) {
                    (*out, *switch) = larger(larger((*a, 0.0), (*b, 1.0)), larger((*c, 2.0), (*d, 3.0)));
                }
            }
        }
        Pooling::Max(window) => max_pool(shape, &window, out, switches, images),
        Pooling::Average(window) => {
            let share = 1.0 / window.area() as f32;
            out.fill(0.0);
            walk(shape, |at, pixel| out[at] += share * images[pixel]);
        }
    }
}

pub fn unpool(shape: &PoolShape, images: &mut [f32], error: &[f32], switches: &[f32]) {
    let won = |switch: f32, cell: f32, error: f32| if switch == cell { error } else { 0.0 };
    if is_two_by_two(shape) {
        let half = shape.image[1] / 2;
        let done = avx512::unpool(shape.image[1], images, error, switches);
        let lines = error[done..].chunks_exact(half).zip(switches[done..].chunks_exact(half));
        for ((error, switches), pairs) in lines.zip(images[4 * done..].as_chunks_mut().0.chunks_exact_mut(2 * half)) {
            for (line, cell) in pairs.chunks_exact_mut(half).zip([0.0, 2.0]) {
                for ((pair, &error), &switch) in line.iter_mut().zip(error).zip(switches) {
                    *pair = [won(switch, cell, error), won(switch, cell + 1.0, error)];
                }
            }
        }
        return;
    }
    images.fill(0.0);
    let share = 1.0 / shape.pooling.window().area() as f32;
    match shape.pooling {
        Pooling::Max(_) => {
            let ([height, width], [down, across]) = (shape.image, shape.places());
            for (line, (error, switches)) in error.chunks_exact(across).zip(switches.chunks_exact(across)).enumerate() {
                let (plane, y) = (&mut images[line / down * height * width..], line % down);
                for (x, (error, &switch)) in error.iter().zip(switches).enumerate() {
                    plane[chosen_pixel(shape, [y, x], switch) as usize] += error;
                }
            }
        }
        Pooling::Average(_) => walk(shape, |at, pixel| images[pixel] += share * error[at]),
    }
}

/// The usual pooling by AVX-512's permutations, for widths at which each 64 values hold whole windows. Both functions
/// return the number of pooled values that they have done.
#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;

    fn applies(width: usize) -> bool {
        32usize.is_multiple_of(width) && is_x86_feature_detected!("avx512f")
    }

    pub fn pool(width: usize, out: &mut [f32], switches: &mut [f32], images: &[f32]) -> usize {
        #[target_feature(enable = "avx512f")]
        fn run(width: usize, out: &mut [[f32; 16]], switches: &mut [[f32; 16]], images: &[[f32; 64]]) -> usize {
            let corners: [i32; 16] = std::array::from_fn(|at| (2 * at + ((2 * at) & !(width - 1))) as i32);
            let cells = [0, 1, width, width + 1]
                .map(|cell| _mm512_add_epi32(pulp::cast(corners), _mm512_set1_epi32(cell as i32)));
            for ((out, switches), &values) in out.iter_mut().zip(switches).zip(images) {
                let [a, b, c, d]: [__m512; 4] = pulp::cast(values);
                let (mut best, mut switch) = (_mm512_set1_ps(f32::NEG_INFINITY), _mm512_setzero_ps());
                for (cell, &pixels) in cells.iter().enumerate() {
                    let is_high = _mm512_test_epi32_mask(pixels, _mm512_set1_epi32(32));
                    let value = _mm512_mask_blend_ps(
                        is_high,
                        _mm512_permutex2var_ps(a, pixels, b),
                        _mm512_permutex2var_ps(c, pixels, d),
                    );
                    let wins = _mm512_cmp_ps_mask::<_CMP_GT_OQ>(value, best)
                        | _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(value, value);
                    best = _mm512_mask_blend_ps(wins, best, value);
                    switch = _mm512_mask_blend_ps(wins, switch, _mm512_set1_ps(cell as f32));
                }
                (*out, *switches) = (pulp::cast(best), pulp::cast(switch));
            }
            16 * images.len()
        }
        if applies(width) {
            // SAFETY: `applies` has detected AVX-512F, which is all that `run` needs.
            unsafe { run(width, out.as_chunks_mut().0, switches.as_chunks_mut().0, images.as_chunks().0) }
        } else {
            0
        }
    }

    pub fn unpool(width: usize, images: &mut [f32], error: &[f32], switches: &[f32]) -> usize {
        #[target_feature(enable = "avx512f")]
        fn run(width: usize, images: &mut [[f32; 64]], error: &[[f32; 16]], switches: &[[f32; 16]]) -> usize {
            let (line, column) = (|at: usize| at >> width.ilog2(), |at: usize| at & (width - 1));
            let windows: [i32; 64] = std::array::from_fn(|at| ((line(at) / 2 * width + column(at)) / 2) as i32);
            let cells: [f32; 64] = std::array::from_fn(|at| (line(at) % 2 * 2 + at % 2) as f32);
            let (windows, cells): ([__m512i; 4], [__m512; 4]) = (pulp::cast(windows), pulp::cast(cells));
            for ((out, &error), &switches) in images.iter_mut().zip(error).zip(switches) {
                for (index, out) in out.as_chunks_mut::<16>().0.iter_mut().enumerate() {
                    let won =
                        _mm512_cmpeq_ps_mask(_mm512_permutexvar_ps(windows[index], pulp::cast(switches)), cells[index]);
                    *out = pulp::cast(_mm512_maskz_permutexvar_ps(won, windows[index], pulp::cast(error)));
                }
            }
            16 * error.len()
        }
        if applies(width) {
            // SAFETY: `applies` has detected AVX-512F, which is all that `run` needs.
            unsafe { run(width, images.as_chunks_mut().0, error.as_chunks().0, switches.as_chunks().0) }
        } else {
            0
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod avx512 {
    pub fn pool(_: usize, _: &mut [f32], _: &mut [f32], _: &[f32]) -> usize {
        0
    }

    pub fn unpool(_: usize, _: &mut [f32], _: &[f32], _: &[f32]) -> usize {
        0
    }
}
