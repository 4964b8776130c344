//! Any convolution, by products that read each patch in place in the padded images.
//!
//! A patch is a few runs of neighbouring values. The weights have a plane for each run of each group.

use std::{iter::once, ops::Range};

use pulp::Simd;

use super::{
    layout::{Layout, Positions, Side, runs_in_line},
    product::Product,
};
use crate::compute::cpu::prefetcher::Prefetcher;

/// Where each run of a group starts within a patch, and its plane.
#[inline(always)]
fn runs(layout: &Layout, group: usize) -> impl Iterator<Item = [usize; 2]> + Clone + use<> {
    let shape = layout.shape;
    let padded = layout.padded[0];
    let [across, _] = runs_in_line(&shape);
    let count = layout.planes / shape.groups;
    let first = group * (shape.input[0] / shape.groups);
    Positions::new([shape.window.size[0], across], 0..count)
        .zip(group * count..)
        .map(move |((_, [y, x]), plane)| [first + padded.at(0, [y * shape.dilation[0], x * shape.dilation[1]]), plane])
}

/// For each position, where its patch starts in the padded input, and where its pixel is in the padded output.
#[inline(always)]
fn pixels(layout: &Layout, positions: Positions) -> impl Iterator<Item = [usize; 2]> + Clone + use<> {
    let [input, output] = layout.padded;
    let stride = layout.shape.window.stride;
    positions.map(move |(sample, [y, x])| [input.at(sample, [y * stride[0], x * stride[1]]), output.at(sample, [y, x])])
}

/// Computes these rows of the other side's padded images from those of side `from`.
#[inline(always)]
pub fn convolve<S: Simd>(
    simd: S,
    layout: &Layout,
    from: Side,
    rows: Range<usize>,
    [input, output]: [&mut [f32]; 2],
    weights: &[f32],
    prefetcher: &mut Prefetcher,
) {
    let [run, channels] = layout.widths;
    let size = layout.weight_plane_size(from);
    let steps = [1, layout.stride(from.other())];
    let pixels = pixels(layout, Positions::new(layout.grid, rows));
    for group in 0..layout.shape.groups {
        // A vector that goes past a group's channels is overwritten by the next group's, or adds zeros.
        let output = &mut output[group * channels..];
        if from == Side::Input {
            let rows = pixels.clone();
            let runs = runs(layout, group).map(|[start, plane]| [start, plane * size]);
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
            .run(simd, prefetcher);
            continue;
        }
        for [start, plane] in runs(layout, group) {
            let rows = pixels.clone().map(|[patch, pixel]| [pixel, patch]);
            let runs = once([0, plane * size]);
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
            .run(simd, prefetcher);
        }
    }
}

/// Writes or `adds` to `sums` the weights' gradient from these rows, which are whole lines of the output.
#[inline(always)]
pub fn correlate<S: Simd>(
    simd: S,
    layout: &Layout,
    rows: Range<usize>,
    [input, output]: [&[f32]; 2],
    sums: &mut [f32],
    adds: bool,
    prefetcher: &mut Prefetcher,
) {
    let [run, columns] = layout.widths;
    let size = layout.weight_plane_size(Side::Input);
    let stride = layout.stride(Side::Output);
    let [height, length] = layout.grid;
    let lines = pixels(layout, Positions::new([height, 1], rows.start / length..rows.end / length));
    let steps = [layout.shape.window.stride[1] * layout.padded[0].depth, layout.padded[1].depth];
    for group in 0..layout.shape.groups {
        let rows = runs(layout, group)
            .flat_map(|[start, plane]| (0..run).map(move |at| [start + at, plane * size + at * stride]));
        let right = &output[group * columns..];
        Product { out: sums, left: input, right, rows, runs: lines.clone(), length, steps, columns, adds }
            .run(simd, prefetcher);
    }
}

/// The rows of W for this input channel of each group: where each group's part starts in W, its plane and its row there.
pub fn weight_rows(layout: &Layout, channel: usize) -> impl Iterator<Item = [usize; 3]> + use<> {
    let shape = layout.shape;
    let [run, width] = layout.widths;
    let cells = shape.window.area();
    let members = shape.input[0] / shape.groups;
    let runs = layout.planes / shape.groups;
    (0..cells).flat_map(move |cell| {
        let start = (channel * cells + cell) * shape.channels;
        let at = cell * members + channel;
        (0..shape.groups).map(move |group| [start + group * width, group * runs + at / run, at % run])
    })
}
