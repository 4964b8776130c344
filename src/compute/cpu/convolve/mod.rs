//! A convolution and its two gradients, as matrix products on a few samples at a time.

mod bench;
mod canvas;
mod direct;
mod layout;
mod product;
mod weights;
mod winograd;

use std::ops::Range;

use pulp::{Arch, Simd, WithSimd};

use self::{
    bench::Bench,
    layout::{LINE, Layout, Side},
};
use super::{
    area::Area,
    blocks::{Memory, Space},
    team::Team,
    transform::add_bias,
};
use crate::{
    compute::{Convolving, Pass, Slot},
    support::error::size_of_shape,
};

/// The weight gradient is summed in at most so many parts, whose number does not depend on the threads.
const PARTS: usize = 8;
/// Each part but the first two has at least so many rows, which pay for writing and reading it.
const ROWS_IN_A_PART: usize = 128;

fn parts(layout: &Layout, batch: usize) -> usize {
    let worthwhile = size_of_shape(&[batch, layout.grid[0], layout.grid[1]]) / ROWS_IN_A_PART;
    batch.div_ceil(layout.samples).min(worthwhile.clamp(2, PARTS))
}

/// The side that a pass's weights have a row for each column of.
fn source(pass: Pass) -> Side {
    if pass == Pass::InputGradient { Side::Output } else { Side::Input }
}

/// The values that each thread needs for packing and as scratch, and that all need together, for any batch up to this.
pub fn needs(how: &Convolving, batch: usize) -> [usize; 3] {
    let (layout, from) = (Layout::new(how.shape, batch), source(how.pass));
    let copies = if how.pass == Pass::WeightGradient { parts(&layout, batch) } else { 1 };
    let room = [Side::Input, Side::Output].map(|side| layout.room(side));
    [
        0,
        room.as_flattened().iter().copied().fold(0, usize::saturating_add),
        layout.weight_plane_size(from).saturating_mul(layout.planes * copies),
    ]
}

#[derive(Clone, Copy)]
enum Task {
    LayOutWeights,
    Carry,
    Correlate,
    CollectGradient,
}

#[derive(Clone, Copy)]
struct Work<'a> {
    layout: &'a Layout,
    how: &'a Convolving,
    memory: Memory<'a>,
    out: Slot,
    /// A row for the weights' planes, or for each part of their gradient.
    shared: Area,
}

/// # Safety
/// Nothing else touches the operation's slots meanwhile.
pub unsafe fn run(team: &mut Team<'_, Space>, memory: Memory<'_>, out: Slot, how: &Convolving, shared: &mut [f32]) {
    let (batch, threads) = (memory.frame.batch, team.size());
    assert!(needs(how, batch)[2] <= shared.len());
    let (layout, from) = (&Layout::new(how.shape, batch), source(how.pass));
    let size = layout.planes * layout.weight_plane_size(from);
    if !layout.is_winograd && how.pass != Pass::WeightGradient && layout.widths[from.other() as usize] % LINE != 0 {
        shared[..size].fill(0.0);
    }
    let shared = Area::of_mut(shared, size);
    let (groups, channels) = (batch.div_ceil(layout.samples), weights::channels(layout, from));
    // Each task, how many items it has, and in how many pieces.
    let tasks = match how.pass {
        Pass::WeightGradient => {
            [(Task::Correlate, groups, parts(layout, batch)), (Task::CollectGradient, channels, threads)]
        }
        _ => [(Task::LayOutWeights, channels, threads), (Task::Carry, groups, groups.min(4 * threads))],
    };
    for (task, items, pieces) in tasks {
        let first = |thread: usize| (thread * pieces).div_ceil(threads);
        team.share(|owner| first(owner + 1) - first(owner), &|owner, index, space| {
            let (work, number) = (Work { layout, how, memory, out, shared }, first(owner) + index);
            let items = items * number / pieces..items * (number + 1) / pieces;
            Arch::new().dispatch(Piece { work, task, number, items, space });
        });
    }
}

/// A piece of a task. No other has any of its items, and the caller of [`run`] has vouched for the slots.
struct Piece<'a> {
    work: Work<'a>,
    task: Task,
    number: usize,
    items: Range<usize>,
    space: &'a mut Space,
}

impl WithSimd for Piece<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { work: Work { layout, how, memory, out, shared }, task, number, items, space } = self;
        let (batch, from, [first, second]) = (memory.frame.batch, source(how.pass), how.operands);
        let scale = memory.frame.value(how.scale) as f32;
        let groups = items.clone().map(|group| group * layout.samples..batch.min((group + 1) * layout.samples));
        // SAFETY: each channel, sample and part of the gradient belongs to one piece, and a task reads only what is finished.
        unsafe {
            let next = |slot: Slot, now: &Range<usize>| memory.rows(slot, now.end..batch.min(now.end + layout.samples));
            match task {
                Task::LayOutWeights => {
                    weights::lay_out(simd, layout, from, items, shared, (memory.whole(second), scale))
                }
                Task::Carry => {
                    let (mut bench, width) =
                        (Bench::new(simd, layout, &mut space.scratch, &[from]), memory.frame.dims(out)[1]);
                    let bias = how.bias.map_or(&[][..], |bias| memory.whole(bias));
                    for samples in groups {
                        let results = memory.area(out).row_mut(samples.start, samples.len() * width);
                        let (images, next) = (memory.rows(first, samples.clone()), next(first, &samples));
                        bench.carry(from, results, [images, next], shared.row(0, shared.stride));
                        results.chunks_mut(width).for_each(|image| add_bias(image, bias));
                    }
                }
                Task::Correlate => {
                    let mut bench = Bench::new(simd, layout, &mut space.scratch, &[Side::Input, Side::Output]);
                    for (index, samples) in groups.enumerate() {
                        let images = how.operands.map(|slot| memory.rows(slot, samples.clone()));
                        bench.correlate(
                            shared.row_mut(number, shared.stride),
                            index > 0,
                            images,
                            how.operands.map(|slot| next(slot, &samples)),
                        );
                    }
                }
                Task::CollectGradient => {
                    let parts = shared.row(0, parts(layout, batch) * shared.stride);
                    weights::collect(simd, layout, items, memory.area(out), (parts, scale))
                }
            }
        }
    }
}
