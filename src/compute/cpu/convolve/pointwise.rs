//! A 1 × 1 convolution as one matrix product for each sample, whose image is a matrix of `[channels, pixels]` as it is.

use super::call::{Call, Workers};
use crate::{
    compute::{
        Convolution, ConvolutionPass, Onto, Window,
        cpu::{
            blocks::Workspace,
            matmul::{Job, Packing, WIDEST_TILE},
            pack::View,
            pointer::MatrixPtr,
            prefetcher::Prefetcher,
            transform::add_bias,
            transpose::transposed,
        },
    },
    support::error::size_of_shape,
};

/// The samples are taken in at most this many parts. Their number does not depend on the threads, so nor does the weights'
/// gradient.
const MAX_PARTS: usize = 8;

/// Whether the kernel is a single cell, and an image fills the width of a product's tile.
pub fn pays(shape: &Convolution) -> bool {
    (shape.window, shape.groups) == (Window::new([1; 2], [1; 2], [0; 2]), 1)
        && size_of_shape(&shape.image()) >= WIDEST_TILE
}

/// The number of values that all threads share: the transposed weights, or the parts of their gradient.
pub fn memory_needed(shape: &Convolution, pass: ConvolutionPass, batch: usize) -> usize {
    let copies = match pass {
        ConvolutionPass::Forward => 1,
        ConvolutionPass::InputGradient => 0,
        ConvolutionPass::WeightGradient => batch.min(MAX_PARTS),
    };
    size_of_shape(&[copies, shape.input[0], shape.channels])
}

/// The number of values that each thread packs.
pub fn packing_needed(shape: &Convolution, pass: ConvolutionPass) -> usize {
    let pixels = size_of_shape(&shape.image());
    match pass {
        ConvolutionPass::Forward => Packing::needed(shape.input[0], pixels),
        ConvolutionPass::InputGradient => Packing::needed(shape.channels, pixels),
        ConvolutionPass::WeightGradient => Packing::needed(pixels, shape.channels),
    }
}

/// Runs one pass, whose operands and output have been checked, on all the workers' threads.
pub fn run(workers: &mut dyn Workers, call: &Call<'_>, out: &mut [f32], shared: &mut [f32]) {
    let Call { ref shape, pass, batch, operands: [first, second], scale, bias } = *call;
    let (inputs, outputs, pixels) = (shape.input[0], shape.channels, shape.input[1] * shape.input[2]);
    let shared = &mut shared[..memory_needed(shape, pass, batch)];
    let (weights, rows, depth) = match pass {
        ConvolutionPass::WeightGradient => return correlate(workers, call, out, shared),
        ConvolutionPass::InputGradient => (second, inputs, outputs),
        ConvolutionPass::Forward => {
            // SAFETY: both matrices have the size of the weights.
            unsafe {
                transposed(MatrixPtr::new_mut(shared, inputs), MatrixPtr::new(second, outputs), [inputs, outputs])
            };
            (&*shared, outputs, inputs)
        }
    };
    let out = MatrixPtr::new_mut(out, pixels);
    workers.run(batch, &|sample, Workspace { packing, .. }| {
        let (image, next) = first[sample * depth * pixels..].split_at(depth * pixels);
        let (out, left, right) = (out.at(sample * rows, 0), View::new(weights, depth), View::new(image, pixels));
        let mut prefetcher = Prefetcher::default();
        prefetcher.push(MatrixPtr::new(next, 0), [1, image.len().min(next.len())]);
        packing.values.grow(packing_needed(shape, pass));
        packing.invalidate();
        // SAFETY: `out` has been checked to hold an image for each sample, and each piece has its own.
        unsafe {
            Job { out, rows, columns: pixels, depth, onto: Onto::Zero, scale, left, right }
                .run(packing, &mut prefetcher);
            add_bias(out.row_mut(0, rows * pixels), bias);
        }
    });
}

/// Sums the weights' gradient in `parts`, and adds those up.
fn correlate(workers: &mut dyn Workers, call: &Call<'_>, out: &mut [f32], parts: &mut [f32]) {
    let Call { ref shape, batch, operands, scale, .. } = *call;
    let (rows, columns, depth) = (shape.input[0], shape.channels, shape.input[1] * shape.input[2]);
    let (count, sums) = (parts.len() / out.len(), MatrixPtr::new_mut(parts, columns));
    workers.run(count, &|part, Workspace { packing, .. }| {
        packing.values.grow(packing_needed(shape, call.pass));
        let mut onto = Onto::Zero;
        for sample in batch * part / count..batch * (part + 1) / count {
            let mut prefetcher = Prefetcher::default();
            let [left, right] = [0, 1].map(|side| {
                let width = shape.widths()[side];
                let (image, next) = operands[side][sample * width..].split_at(width);
                prefetcher.push(MatrixPtr::new(next, 0), [1, width.min(next.len())]);
                View { values: image, stride: depth, transposed: side == 1 }
            });
            packing.invalidate();
            let job = Job { out: sums.at(part * rows, 0), rows, columns, depth, onto, scale, left, right };
            // SAFETY: `parts` has a matrix of the weights' shape for each piece.
            unsafe { job.run(packing, &mut prefetcher) };
            onto = Onto::Itself;
        }
    });
    let (first, others) = parts.split_at(out.len());
    out.copy_from_slice(first);
    for part in others.chunks_exact(first.len()) {
        out.iter_mut().zip(part).for_each(|(sum, value)| *sum += value);
    }
}
