//! Any convolution, by products that read each patch where it lies on the canvas.
//!
//! A patch is a few runs of neighbouring values. The weights have a plane for each run of each group.

use std::{iter::once, ops::Range};

use pulp::Simd;

use super::{
    layout::{Layout, Places, Side},
    product::Product,
};
use crate::compute::{Convolution, cpu::ahead::Ahead};

/// The runs in a line of a patch, and their length.
pub fn runs_in_line(shape: &Convolution) -> [usize; 2] {
    let (width, members) = (shape.window.size[1], shape.input[0] / shape.groups);
    if shape.groups == 1 && shape.dilation[1] == 1 { [1, width * members] } else { [width, members] }
}

/// Where each run of a group starts within a patch, and its plane.
#[inline(always)]
fn runs(layout: &Layout, group: usize) -> impl Iterator<Item = [usize; 2]> + Clone + use<> {
    let (shape, canvas, [across, _]) = (layout.shape, layout.canvases[0], runs_in_line(&layout.shape));
    let (count, first) = (layout.planes / shape.groups, group * (shape.input[0] / shape.groups));
    Places::new([shape.window.size[0], across], 0..count)
        .zip(group * count..)
        .map(move |((_, [y, x]), plane)| [first + canvas.at(0, [y * shape.dilation[0], x * shape.dilation[1]]), plane])
}

/// Where each of these rows' patch starts on the input's canvas, and its pixel on the output's.
#[inline(always)]
fn pixels(layout: &Layout, places: Places) -> impl Iterator<Item = [usize; 2]> + Clone + use<> {
    let ([input, output], stride) = (layout.canvases, layout.shape.window.stride);
    places.map(move |(sample, [y, x])| [input.at(sample, [y * stride[0], x * stride[1]]), output.at(sample, [y, x])])
}

#[inline(always)]
pub fn carry<S: Simd>(
    simd: S,
    layout: &Layout,
    from: Side,
    rows: Range<usize>,
    [input, output]: [&mut [f32]; 2],
    weights: &[f32],
    ahead: &mut Ahead,
) {
    let ([run, channels], size, stride) = (layout.widths, layout.weight_plane_size(from), layout.stride(from.other()));
    let pixels = pixels(layout, Places::new(layout.grid, rows));
    for group in 0..layout.shape.groups {
        // A vector that goes past a group's channels is overwritten by the next group's, or adds zeros.
        let (output, steps) = (&mut output[group * channels..], [1, stride]);
        if from == Side::Input {
            let (rows, runs) = (pixels.clone(), runs(layout, group).map(|[start, plane]| [start, plane * size]));
            Product {
                out: output,
                left: input,
                right: weights,
                rows,
                runs,
                length: run,
                steps,
                columns: channels,
                adds: false,
            }
            .run(simd, ahead);
            continue;
        }
        for [start, plane] in runs(layout, group) {
            let (rows, runs) = (pixels.clone().map(|[patch, pixel]| [pixel, patch]), once([0, plane * size]));
            let out = &mut input[start..];
            Product {
                out,
                left: output,
                right: weights,
                rows,
                runs,
                length: channels,
                steps,
                columns: run,
                adds: true,
            }
            .run(simd, ahead);
        }
    }
}

/// Adds the weights' gradient in these rows, which are whole lines of the output, to `sums`.
#[inline(always)]
pub fn correlate<S: Simd>(
    simd: S,
    layout: &Layout,
    rows: Range<usize>,
    [input, output]: [&[f32]; 2],
    sums: &mut [f32],
    adds: bool,
    ahead: &mut Ahead,
) {
    let ([run, columns], size, stride) =
        (layout.widths, layout.weight_plane_size(Side::Input), layout.stride(Side::Output));
    let ([height, length], canvases) = (layout.grid, layout.canvases);
    let lines = pixels(layout, Places::new([height, 1], rows.start / length..rows.end / length));
    let steps = [layout.shape.window.stride[1] * canvases[0].depth, canvases[1].depth];
    for group in 0..layout.shape.groups {
        let rows = runs(layout, group)
            .flat_map(|[start, plane]| (0..run).map(move |at| [start + at, plane * size + at * stride]));
        let right = &output[group * columns..];
        Product { out: sums, left: input, right, rows, runs: lines.clone(), length, steps, columns, adds }
            .run(simd, ahead);
    }
}

/// The rows of W for this input channel of each group: where each group's part starts in W, its plane and its row there.
pub fn weight_rows(layout: &Layout, channel: usize) -> impl Iterator<Item = [usize; 3]> + use<> {
    let (shape, [run, width]) = (layout.shape, layout.widths);
    let (cells, members, runs) = (shape.window.area(), shape.input[0] / shape.groups, layout.planes / shape.groups);
    (0..cells).flat_map(move |cell| {
        let (start, at) = ((channel * cells + cell) * shape.channels, cell * members + channel);
        (0..shape.groups).map(move |group| [start + group * width, group * runs + at / run, at % run])
    })
}
