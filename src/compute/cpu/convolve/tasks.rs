//! Splitting a convolution into tasks, and their pieces among a team's threads.

use std::ops::Range;

use pulp::{Arch, Simd, WithSimd};

use super::{
    layout::{LINE, Layout, Side},
    weights,
    workspace::ImageWorkspace,
};
use crate::{
    compute::{
        ConvolutionPass, ScaledConvolution, Slot,
        cpu::{
            blocks::{Memory, Workspace},
            pointer::MatrixPtr,
            simd::out_of_line,
            team::Team,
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
pub fn memory_needed(convolution: &ScaledConvolution, batch: usize) -> [usize; 2] {
    let layout = Layout::new(convolution.shape, batch);
    let copies = if convolution.pass == ConvolutionPass::WeightGradient { parts(&layout, batch) } else { 1 };
    let scratch = [Side::Input, Side::Output].map(|side| layout.scratch_sizes(side));
    [
        scratch.as_flattened().iter().copied().fold(0, usize::saturating_add),
        layout.weight_plane_size(source(convolution.pass)).saturating_mul(layout.planes * copies),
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
    convolution: &'a ScaledConvolution,
    memory: Memory<'a>,
    out: Slot,
    /// One row for the packed weights, or a row for each part of their gradient.
    shared: MatrixPtr,
}

/// Runs one pass of a convolution on all threads of the team.
///
/// # Safety
/// The operation belongs to the verified program that `memory` is bound for, and nothing else touches its slots until
/// this returns.
pub unsafe fn run(
    team: &mut Team<'_, Workspace>,
    memory: Memory<'_>,
    out: Slot,
    convolution: &ScaledConvolution,
    shared: &mut [f32],
) {
    let batch = memory.frame.batch;
    let threads = team.size();
    assert!(memory_needed(convolution, batch)[1] <= shared.len());
    let layout = &Layout::new(convolution.shape, batch);
    let from = source(convolution.pass);
    let size = layout.planes * layout.weight_plane_size(from);
    let is_weight_gradient = convolution.pass == ConvolutionPass::WeightGradient;
    // The direct method's products read whole vectors, and packing does not write the end of a row's last one.
    if !layout.is_winograd && !is_weight_gradient && !layout.widths[from.other() as usize].is_multiple_of(LINE) {
        shared[..size].fill(0.0);
    }
    let context = Context { layout, convolution, memory, out, shared: MatrixPtr::new_mut(shared, size) };
    let groups = batch.div_ceil(layout.samples);
    let channels = weights::channels(layout, from);
    // Each task, the number of its items, and the number of its pieces.
    let tasks = if is_weight_gradient {
        [(Task::Correlate, groups, parts(layout, batch)), (Task::CollectGradient, channels, threads)]
    } else {
        [(Task::PackWeights, channels, threads), (Task::Convolve, groups, groups.min(4 * threads))]
    };
    for (task, items, pieces) in tasks {
        let first_piece = |thread: usize| (thread * pieces).div_ceil(threads);
        team.run(|owner| first_piece(owner + 1) - first_piece(owner), &|owner, index, workspace| {
            let number = first_piece(owner) + index;
            let items = items * number / pieces..items * (number + 1) / pieces;
            Arch::new().dispatch(Piece { context, task, number, items, workspace });
        });
    }
}

/// Some items of a task, which no other piece has. Only [`run`] makes pieces, so its safety conditions hold.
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
        let Self { context: Context { layout, convolution, memory, out, shared }, task, number, items, workspace } =
            self;
        let batch = memory.frame.batch;
        let from = source(convolution.pass);
        let [first, second] = convolution.operands;
        let scale = memory.frame.value(convolution.scale) as f32;
        let groups = items.clone().map(|group| group * layout.samples..batch.min((group + 1) * layout.samples));
        // SAFETY: the verifier has shown that the slots have the convolution's shapes and that `out` is no operand, and
        // `run` has asserted the size of `shared`. Each channel, sample and part of the gradient is written by one
        // piece only, and the second task starts when the first has ended.
        unsafe {
            let next = |slot: Slot, now: &Range<usize>| memory.rows(slot, now.end..batch.min(now.end + layout.samples));
            match task {
                // Without optimisation, each inlined transform of the weights takes a large share of a thread's stack.
                Task::PackWeights => out_of_line(
                    simd,
                    #[inline(always)]
                    || weights::pack(simd, layout, from, items.clone(), shared, (memory.whole(second), scale)),
                ),
                Task::Convolve => {
                    let mut workspace = ImageWorkspace::new(simd, layout, &mut workspace.scratch, &[from]);
                    let width = memory.frame.dims(out)[1];
                    let bias = convolution.bias.map_or(&[][..], |bias| memory.whole(bias));
                    for samples in groups {
                        let results = memory.pointer(out).row_mut(samples.start, samples.len() * width);
                        let images = [memory.rows(first, samples.clone()), next(first, &samples)];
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
                        let images = convolution.operands.map(|slot| memory.rows(slot, samples.clone()));
                        let following = convolution.operands.map(|slot| next(slot, &samples));
                        workspace.correlate(shared.row_mut(number, shared.stride), index > 0, images, following);
                    }
                }
                Task::CollectGradient => {
                    let parts = shared.row(0, parts(layout, batch) * shared.stride);
                    out_of_line(
                        simd,
                        #[inline(always)]
                        || weights::collect(simd, layout, items.clone(), memory.pointer(out), (parts, scale)),
                    )
                }
            }
        }
    }
}
