//! Packing W, `[patch, channels]`, into the planes that the products read, and unpacking its gradient from such planes.
//!
//! Each piece of that work takes some channels, and writes nothing that another does.

use std::ops::Range;

use pulp::Simd;

use super::{
    direct,
    layout::{LINE, Layout, POINTS, Side},
    winograd,
};
use crate::compute::cpu::{pack::copy_short, pointer::MatrixPtr};

/// The number of channels by which the work is split.
pub fn channels(layout: &Layout, from: Side) -> usize {
    if layout.is_winograd { layout.widths[from as usize] } else { layout.shape.input[0] / layout.shape.groups }
}

/// Writes planes that have a row for each column of side `from`. The direct method does not write the rest of a
/// row's last vector.
///
/// # Safety
/// `planes` is large enough for all planes, and no other thread takes these channels.
#[inline(always)]
pub unsafe fn pack<S: Simd>(
    simd: S,
    layout: &Layout,
    from: Side,
    channels: Range<usize>,
    planes: MatrixPtr,
    (weight, scale): (&[f32], f32),
) {
    let size = layout.weight_plane_size(from);
    let stride = layout.stride(from.other());
    let [_, outputs] = layout.widths;
    // SAFETY: each use below stays within the planes, in the values of one of this thread's channels.
    let line = |plane: usize, at: usize, length: usize| unsafe { planes.at(0, plane * size + at).row_mut(0, length) };
    for channel in channels {
        if !layout.is_winograd {
            for [start, plane, row] in direct::weight_rows(layout, channel) {
                let values = &weight[start..][..outputs];
                match from {
                    Side::Input => line(plane, row * stride, outputs)
                        .iter_mut()
                        .zip(values)
                        .for_each(|(out, value)| *out = scale * value),
                    Side::Output => {
                        (0..outputs).for_each(|at| line(plane, at * stride + row, 1)[0] = scale * values[at])
                    }
                }
            }
            continue;
        }
        for first in (0..stride).step_by(LINE) {
            let mut kernels = [[0.0; LINE]; 9];
            let count = LINE.min(layout.widths[from.other() as usize] - first);
            for (cell, lanes) in kernels.iter_mut().enumerate() {
                match from {
                    Side::Input => {
                        copy_short(&mut lanes[..count], &weight[(channel * 9 + cell) * outputs + first..][..count])
                    }
                    Side::Output => (0..count)
                        .for_each(|lane| lanes[lane] = weight[((first + lane) * 9 + cell) * outputs + channel]),
                }
            }
            kernels.as_flattened_mut().iter_mut().for_each(|value| *value *= scale);
            for (plane, lanes) in winograd::to_points(simd, &kernels).iter().enumerate() {
                line(plane, channel * stride + first, LINE).copy_from_slice(lanes);
            }
        }
    }
}

/// Sums the parts of the gradient, each of which has planes with a row for each column of the input.
///
/// # Safety
/// `out` has the shape of W, and no other thread takes these channels.
#[inline(always)]
pub unsafe fn collect<S: Simd>(
    simd: S,
    layout: &Layout,
    channels: Range<usize>,
    out: MatrixPtr,
    (parts, scale): (&[f32], f32),
) {
    let size = layout.weight_plane_size(Side::Input);
    let stride = layout.stride(Side::Output);
    let [_, outputs] = layout.widths;
    let sum = |plane: usize, at: usize| {
        let mut sum = [0.0f32; LINE];
        for part in parts.chunks(layout.planes * size) {
            sum.iter_mut().zip(&part[plane * size + at..][..LINE]).for_each(|(sum, value)| *sum += scale * value);
        }
        sum
    };
    for channel in channels {
        for first in (0..outputs).step_by(LINE) {
            let count = LINE.min(outputs - first);
            // SAFETY: each use below stays within a row of W that belongs to one of this thread's channels.
            let line = |start: usize| unsafe { out.at(0, start + first).row_mut(0, count) };
            if layout.is_winograd {
                let mut points = [[0.0; LINE]; POINTS];
                for (plane, lanes) in points.iter_mut().enumerate() {
                    *lanes = sum(plane, channel * stride + first);
                }
                for (cell, lanes) in winograd::to_kernels(simd, &points).iter().enumerate() {
                    copy_short(line((channel * 9 + cell) * outputs), &lanes[..count]);
                }
            } else {
                for [start, plane, row] in direct::weight_rows(layout, channel) {
                    copy_short(line(start), &sum(plane, row * stride + first)[..count]);
                }
            }
        }
    }
}
