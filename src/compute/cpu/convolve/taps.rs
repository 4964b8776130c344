//! A convolution of tiny images with many channels, as one matrix product for each tap (a cell of the kernel).
//!
//! There the weights outweigh the images. This method reads them once, and skips the taps that meet only the padding.
//! It holds the images as `[pixel, sample, channel]`, so that each pixel is a matrix.

use super::{
    call::{Call, Workers},
    layout::{TILE, winograd_pays},
};
use crate::{
    compute::{
        Convolution, ConvolutionPass, Onto,
        cpu::{
            blocks::Workspace,
            matmul::{self, Job, Packing},
            pack::View,
            pointer::MatrixPtr,
            prefetcher::Prefetcher,
            transform::add_bias,
            transpose::transposed,
        },
    },
    support::error::size_of_shape,
};

/// With fewer pairs of channels, the weights stay in the cache under the other methods too.
const FEWEST_PAIRS: usize = 128 * 256;
/// With more tiles in a batch, Winograd's method repays its transformed weights.
const MOST_TILES: usize = 48;
/// With more pixels in a batch, the direct method repays its packed weights.
const MOST_PIXELS: usize = 2048;
/// The columns of the result that one piece computes.
const COLUMNS: usize = 128;

pub fn pays(shape: &Convolution, batch: usize) -> bool {
    let [height, width] = shape.unpooled();
    let is_small = if winograd_pays(shape) {
        size_of_shape(&[batch, height.div_ceil(TILE), width.div_ceil(TILE)]) <= MOST_TILES
    } else {
        size_of_shape(&[batch, height, width]) <= MOST_PIXELS
    };
    is_small && shape.groups == 1 && size_of_shape(&[shape.input[0], shape.channels]) >= FEWEST_PAIRS
}

/// The number of values that the images of both sides take.
pub fn memory_needed(shape: &Convolution, batch: usize) -> usize {
    shape.widths().into_iter().map(|width| size_of_shape(&[batch, width])).fold(0, usize::saturating_add)
}

/// Calls `visit` with `[input pixel, output pixel]` at the start of each run of pixels that this tap connects, and with
/// the run's length.
fn runs(shape: &Convolution, tap: usize, mut visit: impl FnMut([usize; 2], usize)) {
    let (window, image, [height, width]) = (shape.window, shape.image(), shape.unpooled());
    let cell = [tap / window.size[1], tap % window.size[1]];
    let line = |axis: usize, at: usize| {
        let padded = at * window.stride[axis] + cell[axis] * shape.dilation[axis];
        padded.checked_sub(window.padding[axis]).filter(|&line| line < image[axis])
    };
    let mut run: Option<([usize; 2], usize)> = None;
    for pixel in 0..height * width {
        let Some((y, x)) = line(0, pixel / width).zip(line(1, pixel % width)) else { continue };
        let pair = [y * image[1] + x, pixel];
        match &mut run {
            Some((start, length)) if pair == start.map(|first| first + *length) => *length += 1,
            _ => run.replace((pair, 1)).into_iter().for_each(|(start, length)| visit(start, length)),
        }
    }
    run.into_iter().for_each(|(start, length)| visit(start, length));
}

/// The images of one side, as `[pixel, sample, channel]`.
#[derive(Clone, Copy)]
struct Pixels {
    start: MatrixPtr,
    batch: usize,
    channels: usize,
    count: usize,
}

impl Pixels {
    /// Copies images that have their channels first.
    fn load(self, workers: &mut dyn Workers, images: &[f32]) {
        let Self { start, batch, channels, count } = self;
        workers.run(batch, &|sample, _| {
            let image = MatrixPtr::new(&images[sample * channels * count..][..channels * count], count);
            let out = MatrixPtr { stride: batch * channels, ..start.at(sample, 0) };
            // SAFETY: the image was sliced above, and each piece writes its own sample's rows of this side.
            unsafe { transposed(out, image, [channels, count]) }
        });
    }

    /// The inverse of [`load`](Self::load), which also adds a bias.
    fn store(self, workers: &mut dyn Workers, images: &mut [f32], bias: &[f32]) {
        let Self { start, batch, channels, count } = self;
        let images = MatrixPtr::new_mut(&mut images[..batch * channels * count], count);
        workers.run(batch, &|sample, _| {
            let (image, source) = (images.at(sample * channels, 0), start.at(sample, 0));
            // SAFETY: the images were sliced above, and each piece writes its own.
            unsafe {
                transposed(image, MatrixPtr { stride: batch * channels, ..source }, [count, channels]);
                add_bias(image.row_mut(0, channels * count), bias);
            }
        });
    }

    /// The rows from this pixel on.
    ///
    /// # Safety
    /// Nothing writes to this side while the view is in use.
    unsafe fn view<'a>(self, pixel: usize, transposed: bool) -> View<'a> {
        // SAFETY: the rest of the side is in bounds, and the caller rules out writes.
        let values = unsafe { self.start.row(pixel * self.batch, (self.count - pixel) * self.batch * self.channels) };
        View { values, stride: self.channels, transposed }
    }
}

/// Runs one pass of a convolution, whose operands and output have been checked.
pub fn run(workers: &mut dyn Workers, call: &Call<'_>, out: &mut [f32], mut shared: &mut [f32]) {
    let Call { ref shape, batch, operands: [first, second], .. } = *call;
    let sides = [shape.input, shape.output()].map(|[channels, height, width]| {
        let values = shared.split_off_mut(..batch * channels * height * width).expect("the memory was allocated");
        Pixels { start: MatrixPtr::new_mut(values, channels), batch, channels, count: height * width }
    });
    if call.pass == ConvolutionPass::WeightGradient {
        sides[0].load(workers, first);
        sides[1].load(workers, second);
        return correlate(workers, call, sides, out);
    }
    let from = usize::from(call.pass == ConvolutionPass::InputGradient);
    sides[from].load(workers, first);
    convolve(workers, call, sides, from);
    sides[1 - from].store(workers, out, call.bias);
}

/// Computes the images of the other side from those of side number `from`.
fn convolve(workers: &mut dyn Workers, call: &Call<'_>, sides: [Pixels; 2], from: usize) {
    let Call { ref shape, batch, scale, operands: [_, weights], .. } = *call;
    let (source, target, taps) = (sides[from], sides[1 - from], shape.window.area());
    let depth = source.channels;
    // All runs of a tap share one packed block of the weights.
    let width = matmul::blocking(depth, COLUMNS)[1];
    workers.run(target.channels.div_ceil(width), &|piece, Workspace { packing, .. }| {
        let (column, columns) = (piece * width, width.min(target.channels - piece * width));
        packing.values.grow(Packing::needed(depth, columns));
        packing.invalidate();
        // SAFETY: `runs` gives pixels of the two sides. This piece alone writes these columns of the target, and nothing
        // writes the source.
        unsafe {
            for row in 0..target.count * batch {
                target.start.at(0, column).row_mut(row, columns).fill(0.0);
            }
            for tap in 0..taps {
                let values = &weights[tap * shape.channels..];
                let right = View { values, stride: taps * shape.channels, transposed: from == 1 }.from(0, column);
                runs(shape, tap, |pixels, length| {
                    let (out, left) =
                        (target.start.at(pixels[1 - from] * batch, column), source.view(pixels[from], false));
                    Job { out, rows: length * batch, columns, depth, onto: Onto::Itself, scale, left, right }
                        .run(packing, &mut Prefetcher::default());
                });
            }
        }
    });
}

/// Computes the weights' gradient from the images of both sides.
fn correlate(workers: &mut dyn Workers, call: &Call<'_>, [input, output]: [Pixels; 2], out: &mut [f32]) {
    let Call { ref shape, batch, scale, .. } = *call;
    let (taps, rows) = (shape.window.area(), input.channels);
    let out = MatrixPtr::new_mut(out, taps * output.channels);
    workers.run(taps * output.channels.div_ceil(COLUMNS), &|piece, Workspace { packing, .. }| {
        let (tap, column) = (piece % taps, piece / taps * COLUMNS);
        let (out, columns) = (out.at(0, tap * output.channels + column), COLUMNS.min(output.channels - column));
        let mut onto = Onto::Zero;
        // SAFETY: `runs` gives pixels of the two sides, which nothing writes. This piece alone writes these columns of
        // this tap's rows.
        unsafe {
            runs(shape, tap, |pixels, length| {
                let (left, right) = (input.view(pixels[0], true), output.view(pixels[1], false).from(0, column));
                packing.values.grow(Packing::needed(length * batch, columns));
                packing.invalidate();
                Job { out, rows, columns, depth: length * batch, onto, scale, left, right }
                    .run(packing, &mut Prefetcher::default());
                onto = Onto::Itself;
            });
            if onto == Onto::Zero {
                (0..rows).for_each(|row| out.row_mut(row, columns).fill(0.0));
            }
        }
    });
}
