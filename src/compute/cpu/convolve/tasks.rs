//! Splitting a convolution into tasks, and their pieces among threads.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::{
    call::{Call, Workers},
    layout::{LINE, Layout, Side},
    weights,
    workspace::ImageWorkspace,
};
use crate::{
    compute::{
        Convolution, ConvolutionPass,
        cpu::{
            blocks::Workspace,
            pointer::MatrixPtr,
            simd::{arch, out_of_line},
            transform::add_bias,
        },
    },
    support::error::size_of_shape,
};

/// The weight gradient is summed in at most this many parts. Their number does not depend on the threads, so nor does
/// the result.
const MAX_PARTS: usize = 8;
/// Beyond two parts, each has at least this many rows, which pay for writing and reading it.
const ROWS_IN_A_PART: usize = 128;

/// The number of partial sums of the weight gradient.
fn parts(layout: &Layout, batch: usize) -> usize {
    let worthwhile = size_of_shape(&[batch, layout.grid[0], layout.grid[1]]) / ROWS_IN_A_PART;
    batch.div_ceil(layout.samples).min(worthwhile.clamp(2, MAX_PARTS))
}

/// The side of the convolution that a pass's first operand is on.
fn source(pass: ConvolutionPass) -> Side {
    if pass == ConvolutionPass::InputGradient { Side::Output } else { Side::Input }
}

/// The number of values that each thread needs as scratch, and the number that all threads share.
pub fn memory_needed(shape: Convolution, pass: ConvolutionPass, batch: usize) -> [usize; 2] {
    let layout = Layout::new(shape, batch);
    let copies = if pass == ConvolutionPass::WeightGradient { parts(&layout, batch) } else { 1 };
    let scratch = [Side::Input, Side::Output].map(|side| layout.scratch_sizes(side));
    [
        scratch.as_flattened().iter().copied().fold(0, usize::saturating_add),
        layout.weight_plane_size(source(pass)).saturating_mul(layout.planes * copies),
    ]
}

/// A pass is two tasks, one after the other.
#[derive(Clone, Copy)]
enum Task {
    /// Copies the weights into planes. Its items are channels.
    PackWeights,
    /// Convolves images with the packed weights. Its items are groups of samples.
    Convolve,
    /// Sums the weight gradient into one part for each piece. Its items are groups of samples.
    Correlate,
    /// Adds those parts up. Its items are channels.
    CollectGradient,
}

/// What all pieces of a pass have in common.
#[derive(Clone, Copy)]
struct Context<'a> {
    layout: &'a Layout,
    call: &'a Call<'a>,
    out: MatrixPtr,
    /// One row for the packed weights, or a row for each part of their gradient.
    shared: MatrixPtr,
}

/// Runs one pass of a convolution, whose operands and output have been checked, on all the workers' threads.
pub fn run(workers: &mut dyn Workers, call: &Call<'_>, out: &mut [f32], shared: &mut [f32]) {
    let (batch, threads) = (call.batch, workers.count());
    let [scratch, shared_size] = memory_needed(call.shape, call.pass, batch);
    assert!(shared_size <= shared.len());
    let layout = &Layout::new(call.shape, batch);
    let from = source(call.pass);
    let size = layout.planes * layout.weight_plane_size(from);
    let is_weight_gradient = call.pass == ConvolutionPass::WeightGradient;
    // The direct method's products read whole vectors, and packing does not write the end of a row's last one.
    if !layout.is_winograd && !is_weight_gradient && !layout.widths[from.other() as usize].is_multiple_of(LINE) {
        shared[..size].fill(0.0);
    }
    let out = MatrixPtr::new_mut(out, call.shape.widths()[from.other() as usize]);
    let context = Context { layout, call, out, shared: MatrixPtr::new_mut(shared, size) };
    let groups = batch.div_ceil(layout.samples);
    let channels = weights::channels(layout, from);
    // Each task, the number of its items, and the number of its pieces.
    let tasks = if is_weight_gradient {
        [(Task::Correlate, groups, parts(layout, batch)), (Task::CollectGradient, channels, threads)]
    } else {
        [(Task::PackWeights, channels, threads), (Task::Convolve, groups, groups.min(4 * threads))]
    };
    for (task, items, pieces) in tasks {
        workers.run(pieces, &|number, workspace| {
            workspace.scratch.grow(scratch);
            let items = items * number / pieces..items * (number + 1) / pieces;
            arch().dispatch(Piece { context, task, number, items, workspace });
        });
    }
}

/// Some items of a task, which no other piece has. Only [`run`] makes pieces, so the operands have been checked.
struct Piece<'a> {
    context: Context<'a>,
    task: Task,
    number: usize,
    items: Range<usize>,
    workspace: &'a mut Workspace,
}

impl WithSimd for Piece<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { context: Context { layout, call, out, shared }, task, number, items, workspace } = self;
        let Call { batch, scale, bias, operands: [first, second], .. } = *call;
        let from = source(call.pass);
        let widths = layout.shape.widths();
        let rows = |operand: usize, samples: Range<usize>| {
            let width = widths[if operand == 0 { from } else { Side::Output } as usize];
            &[first, second][operand][samples.start * width..samples.end * width]
        };
        let groups = items.clone().map(|group| group * layout.samples..batch.min((group + 1) * layout.samples));
        // SAFETY: `out` has been checked to have the size of the pass's result, and `run` has asserted the size of
        // `shared`. Each channel, sample and part of the gradient is written by one
        // piece only, and the second task starts when the first has ended.
        unsafe {
            let next = |operand: usize, now: &Range<usize>| rows(operand, now.end..batch.min(now.end + layout.samples));
            match task {
                // Without optimisation, each inlined transform of the weights takes a large share of a thread's stack.
                Task::PackWeights => out_of_line(
                    simd,
                    #[inline(always)]
                    || weights::pack(simd, layout, from, items.clone(), shared, (second, scale)),
                ),
                Task::Convolve => {
                    let mut workspace = ImageWorkspace::new(simd, layout, &mut workspace.scratch, &[from]);
                    let width = out.stride;
                    for samples in groups {
                        let results = out.row_mut(samples.start, samples.len() * width);
                        let images = [rows(0, samples.clone()), next(0, &samples)];
                        workspace.convolve(from, results, images, shared.row(0, shared.stride));
                        for image in results.chunks_mut(width) {
                            add_bias(image, bias);
                        }
                    }
                }
                Task::Correlate => {
                    let sides = [Side::Input, Side::Output];
                    let mut workspace = ImageWorkspace::new(simd, layout, &mut workspace.scratch, &sides);
                    for (index, samples) in groups.enumerate() {
                        let images = [0, 1].map(|operand| rows(operand, samples.clone()));
                        let following = [0, 1].map(|operand| next(operand, &samples));
                        workspace.correlate(shared.row_mut(number, shared.stride), index > 0, images, following);
                    }
                }
                Task::CollectGradient => {
                    let parts = shared.row(0, parts(layout, batch) * shared.stride);
                    out_of_line(
                        simd,
                        #[inline(always)]
                        || weights::collect(simd, layout, items.clone(), out, (parts, scale)),
                    )
                }
            }
        }
    }
}
