//! Pooling one sample, by a window, and the transpose of that.

use crate::compute::{PoolShape, Pooling, Window};

/// Whether this is the usual max pooling, whose windows of 2 × 2 tile the image exactly.
fn is_two_by_two(shape: &PoolShape) -> bool {
    shape.pooling == Pooling::Max(Window::new([2; 2], [2; 2], [0; 2])) && shape.image.iter().all(|side| side % 2 == 0)
}

/// Calls `visit(output, cell, pixel)` for each cell of each window that lies in the image: the index of the window's
/// output, the cell's number within the window, and its index in the image.
#[inline(always)]
fn walk(shape: &PoolShape, mut visit: impl FnMut(usize, usize, usize)) {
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
                    inside(1, x).for_each(|column| visit(out, row * size[1] + column, line + column - padding[1]));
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
        Pooling::Max(_) => {
            out.fill(f32::NEG_INFINITY);
            switches.fill(0.0);
            walk(shape, |at, cell, pixel| {
                (out[at], switches[at]) = larger((out[at], switches[at]), (images[pixel], cell as f32))
            });
        }
        Pooling::Average(window) => {
            let share = 1.0 / window.area() as f32;
            out.fill(0.0);
            walk(shape, |at, _, pixel| out[at] += share * images[pixel]);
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
        Pooling::Max(_) => walk(shape, |at, cell, pixel| images[pixel] += won(switches[at], cell as f32, error[at])),
        Pooling::Average(_) => walk(shape, |at, _, pixel| images[pixel] += share * error[at]),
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
