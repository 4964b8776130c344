//! A convolution with one filter for each channel.
//!
//! A vector holds one pixel of sixteen channels, so it is full however narrow the image and whatever the stride. A block
//! of that many channels is transposed into the scratch, convolved there tap by tap, and transposed back.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::{
    call::{Call, Workers},
    layout::LINE,
};
use crate::{
    compute::{
        Convolution, ConvolutionPass,
        cpu::{
            pointer::MatrixPtr,
            prefetcher::Prefetcher,
            simd::{arch, out_of_line},
            transpose::transpose,
        },
    },
    support::error::size_of_shape,
};

/// All taps go over about this many pixels before any goes on, so that those stay in the L1 cache.
const BAND_PIXELS: usize = 192;
/// A pass has about this many pieces. Their number does not depend on the threads, so nor does the weights' gradient.
const PIECES: usize = 32;

/// One pixel of a block's channels.
type Pixel = [f32; LINE];

/// How a pass is cut into pieces, each of which has one block of channels and one part of the samples.
#[derive(Clone, Copy)]
struct Layout {
    blocks: usize,
    parts: usize,
    /// The number of samples that are convolved together.
    samples: usize,
    /// The pixels of an input image, and those of an output image.
    pixels: [usize; 2],
    taps: usize,
}

impl Layout {
    fn new(shape: &Convolution, batch: usize) -> Self {
        let pixels = [shape.image(), shape.unpooled()].map(|sides| size_of_shape(&sides));
        let blocks = shape.channels.div_ceil(LINE);
        let samples = (BAND_PIXELS / pixels[0].max(pixels[1])).clamp(1, batch);
        let parts = PIECES.div_ceil(blocks).min(batch.div_ceil(samples));
        Self { blocks, parts, samples, pixels, taps: shape.window.area() }
    }

    /// The number of values that each thread needs as scratch, and the number that all threads share.
    fn memory(&self) -> [usize; 2] {
        let images = size_of_shape(&[self.samples, self.pixels[0].saturating_add(self.pixels[1])]);
        [images.saturating_add(self.taps), size_of_shape(&[self.parts, self.blocks, self.taps])]
            .map(|pixels| pixels.saturating_mul(LINE))
    }
}

/// The number of values that each thread needs as scratch, and the number that all threads share.
pub fn memory_needed(shape: &Convolution, batch: usize) -> [usize; 2] {
    Layout::new(shape, batch).memory()
}

/// Runs one pass, whose operands and output have been checked, on all the workers' threads.
pub fn run(workers: &mut dyn Workers, call: &Call<'_>, out: &mut [f32], shared: &mut [f32]) {
    let layout = Layout::new(&call.shape, call.batch);
    let [scratch_size, shared_size] = layout.memory();
    let is_weight_gradient = call.pass == ConvolutionPass::WeightGradient;
    let results = MatrixPtr::new_mut(if is_weight_gradient { &mut shared[..shared_size] } else { out }, 0);
    workers.run(layout.parts * layout.blocks, &|number, workspace| {
        workspace.scratch.grow(scratch_size);
        arch().dispatch(Piece { call, layout, number, results, scratch: &mut workspace.scratch });
    });
    if is_weight_gradient {
        for (at, out) in out.iter_mut().enumerate() {
            let (tap, channel) = (at / call.shape.channels, at % call.shape.channels);
            let first = (channel / LINE * layout.taps + tap) * LINE + channel % LINE;
            *out = call.scale * shared[first..shared_size].iter().step_by(shared_size / layout.parts).sum::<f32>();
        }
    }
}

/// Only [`run`] makes pieces, so the operands have been checked.
struct Piece<'a> {
    call: &'a Call<'a>,
    layout: Layout,
    number: usize,
    /// The images that the pass gives, or else each piece's share of the weights' gradient.
    results: MatrixPtr,
    scratch: &'a mut [f32],
}

impl WithSimd for Piece<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { call, layout, number, results, scratch } = self;
        let Call { ref shape, pass, batch, operands: [first, second], scale, bias } = *call;
        let Layout { blocks, parts, samples, pixels, taps } = layout;
        let (part, channel) = (number / blocks, number % blocks * LINE);
        let count = LINE.min(shape.channels - channel);
        let block = |row: &[f32], scale: f32| -> Pixel {
            std::array::from_fn(|lane| row.get(channel + lane).map_or(0.0, |value| scale * value))
        };

        let (weights, images) = scratch.as_chunks_mut::<LINE>().0.split_at_mut(taps);
        let (input, output) = images.split_at_mut(samples * pixels[0]);
        if pass == ConvolutionPass::WeightGradient {
            weights.fill([0.0; LINE]);
        } else {
            weights.iter_mut().zip(second.chunks(shape.channels)).for_each(|(tap, row)| *tap = block(row, scale));
        }

        let end = batch * (part + 1) / parts;
        for sample in (batch * part / parts..end).step_by(samples) {
            let samples = samples.min(end - sample);
            let mut sides = [&mut input[..samples * pixels[0]], &mut output[..samples * pixels[1]]];
            let start = |side: usize, index: usize| ((sample + index) * shape.channels + channel) * pixels[side];
            let sources = match pass {
                ConvolutionPass::Forward => [Some(first), None],
                ConvolutionPass::InputGradient => [None, Some(first)],
                ConvolutionPass::WeightGradient => [Some(first), Some(second)],
            };
            for (side, images) in sides.iter_mut().enumerate() {
                let Some(source) = sources[side] else {
                    images.fill(block(bias, 1.0));
                    continue;
                };
                if count < LINE {
                    images.fill([0.0; LINE]);
                }
                for (index, image) in images.chunks_exact_mut(pixels[side]).enumerate() {
                    let planes = &source[start(side, index)..];
                    copy_transposed(
                        simd,
                        (image.as_flattened_mut(), LINE),
                        (planes, pixels[side]),
                        [count, pixels[side]],
                    );
                }
            }
            // The next samples' sources are fetched meanwhile, and the place of these samples' results.
            let mut prefetcher = Prefetcher::default();
            for (side, source) in sources.into_iter().enumerate() {
                let (images, index) = source.map_or((results, 0), |source| (MatrixPtr::new(source, 0), samples));
                let corner = MatrixPtr { stride: shape.channels * pixels[side], ..images.at(0, start(side, index)) };
                prefetcher.push(corner, [samples, count * pixels[side]]);
            }
            convolve(simd, shape, pass, weights, sides.each_mut().map(|side| &mut **side), &mut prefetcher);
            let Some(side) = sources.iter().position(Option::is_none) else { continue };
            for (index, image) in sides[side].chunks_exact(pixels[side]).enumerate() {
                // SAFETY: the results have been checked to be all images of this side, and no other piece has these
                // channels of this sample.
                let planes = unsafe { results.at(0, start(side, index)).row_mut(0, count * pixels[side]) };
                copy_transposed(simd, (planes, pixels[side]), (image.as_flattened(), LINE), [pixels[side], count]);
            }
        }
        if pass == ConvolutionPass::WeightGradient {
            // SAFETY: `run` has sliced this many values for each piece.
            unsafe { results.at(0, number * taps * LINE).row_mut(0, taps * LINE) }
                .copy_from_slice(weights.as_flattened());
        }
    }
}

/// [`transpose`] in a function of its own. Each matrix comes with its stride.
#[inline(always)]
fn copy_transposed<S: Simd>(simd: S, out: (&mut [f32], usize), source: (&[f32], usize), dims: [usize; 2]) {
    out_of_line(
        simd,
        #[inline(always)]
        || transpose::<S>(out.0, out.1, source.0, source.1, dims),
    )
}

/// The lines of the output along an axis at which this cell of the kernel meets the image, and not its padding.
#[inline(always)]
fn reach(shape: &Convolution, axis: usize, cell: usize, lines: Range<usize>) -> Range<usize> {
    let first_at = |line: usize| {
        (line + shape.window.padding[axis])
            .saturating_sub(cell * shape.dilation[axis])
            .div_ceil(shape.window.stride[axis])
    };
    first_at(0).max(lines.start)..first_at(shape.image()[axis]).min(lines.end)
}

/// Adds the pass's result to whichever of the weights and the two sides it gives.
#[inline(always)]
fn convolve<S: Simd>(
    simd: S,
    shape: &Convolution,
    pass: ConvolutionPass,
    weights: &mut [Pixel],
    [input, output]: [&mut [Pixel]; 2],
    prefetcher: &mut Prefetcher,
) {
    let (window, [height, width], [down, across]) = (shape.window, shape.image(), shape.unpooled());
    let step = window.stride[1];
    let band = (BAND_PIXELS / (across * step * window.stride[0])).max(1);
    prefetcher.spread_over(output.len() / across * weights.len());
    for top in (0..down).step_by(band) {
        for (cell_y, weights) in weights.chunks_exact_mut(window.size[1]).enumerate() {
            let rows = reach(shape, 0, cell_y, top..down.min(top + band));
            for (cell_x, weight) in weights.iter_mut().enumerate() {
                let columns = reach(shape, 1, cell_x, 0..across);
                if columns.is_empty() {
                    continue;
                }
                let left = columns.start * step + cell_x * shape.dilation[1] - window.padding[1];
                let mut tap = *weight;
                for (input, output) in
                    input.chunks_exact_mut(height * width).zip(output.chunks_exact_mut(down * across))
                {
                    for y in rows.clone() {
                        let line = y * window.stride[0] + cell_y * shape.dilation[0] - window.padding[0];
                        let (input, output) =
                            (&mut input[line * width + left..], &mut output[y * across..][columns.clone()]);
                        prefetcher.advance(1);
                        along_line(simd, pass, &mut tap, input, step, output);
                    }
                }
                *weight = tap;
            }
        }
    }
}

/// One tap along a line of the output, whose pixels meet those of the input that are `step` apart.
#[inline(always)]
fn along_line<S: Simd>(
    simd: S,
    pass: ConvolutionPass,
    tap: &mut Pixel,
    input: &mut [Pixel],
    step: usize,
    output: &mut [Pixel],
) {
    match pass {
        ConvolutionPass::Forward => {
            for (x, output) in output.iter_mut().enumerate() {
                add_product(simd, output, tap, &input[x * step]);
            }
        }
        ConvolutionPass::InputGradient => {
            for (x, output) in output.iter().enumerate() {
                add_product(simd, &mut input[x * step], tap, output);
            }
        }
        ConvolutionPass::WeightGradient => {
            // Each line has a sum of its own, so that the processor can overlap the lines.
            let mut sum = [0.0; LINE];
            for (x, output) in output.iter().enumerate() {
                add_product(simd, &mut sum, output, &input[x * step]);
            }
            add_product(simd, tap, &sum, &[1.0; LINE]);
        }
    }
}

#[inline(always)]
fn add_product<S: Simd>(simd: S, sum: &mut Pixel, first: &Pixel, second: &Pixel) {
    let (sum, first, second) = (S::as_mut_simd_f32s(sum).0, S::as_simd_f32s(first).0, S::as_simd_f32s(second).0);
    for index in 0..sum.len() {
        sum[index] = simd.mul_add_e_f32s(first[index], second[index], sum[index]);
    }
}
