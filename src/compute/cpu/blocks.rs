//! Taking a piece of a chain through all its operations, one block at a time.

use std::ops::Range;

use super::{
    ahead::Ahead,
    aligned::Aligned,
    area::Area,
    elementwise::{self, Addend},
    matmul::{self, Job, Packing, TILE_ROWS},
    pack::View,
    reduce, transform,
};
use crate::compute::{Chain, Factor, Frame, Grain, Onto, Operation, Rows, Shape, Slot, Transform};

/// A block of an elementwise chain has about this many values, so that it is still in the L1 cache for the next operation.
const BLOCK: usize = 4 * 1024;
/// One of a product has at most so many. Smaller ones lose more in starting than they gain in the cache.
const LARGEST_BLOCK: usize = 16 * 1024;

/// One thread's working space.
#[derive(Default)]
pub struct Space {
    pub packing: Packing,
    /// One block of each private slot, or what a convolution needs for a few samples.
    pub scratch: Aligned,
    addends: Vec<Addend>,
}

/// The values of scratch that any piece of this chain needs.
pub fn scratch_needed(chain: &Chain, frame: &Frame<'_>) -> usize {
    chain.private.len() * private_size(chain, frame)
}

fn private_size(chain: &Chain, frame: &Frame<'_>) -> usize {
    let [rows, columns] = chain.shape.dims(frame.batch);
    let whole_row = if matches!(chain.grain(), Grain::Row | Grain::Sample) { columns } else { 0 };
    rows.saturating_mul(columns).min(LARGEST_BLOCK.max(whole_row)).next_multiple_of(16)
}

/// Where the slots of a run lie. The stages see to it that no thread touches what another writes.
#[derive(Clone, Copy)]
pub struct Memory<'a> {
    pub areas: &'a [Option<Area>],
    pub frame: &'a Frame<'a>,
}

impl<'a> Memory<'a> {
    pub fn area(&self, slot: Slot) -> Area {
        self.areas[slot.index()].expect("a slot is written before it is read")
    }

    /// # Safety
    /// Nothing writes to these rows meanwhile.
    pub unsafe fn rows(&self, slot: Slot, rows: Range<usize>) -> &'a [f32] {
        let area = self.area(slot);
        assert!(rows.end <= self.frame.dims(slot)[0]);
        // SAFETY: the caller's promise, and the assertion.
        unsafe { area.row(rows.start, rows.len() * area.stride) }
    }

    /// # Safety
    /// Nothing writes to the slot meanwhile.
    pub unsafe fn whole(&self, slot: Slot) -> &'a [f32] {
        // SAFETY: the caller's promise.
        unsafe { self.rows(slot, 0..self.frame.dims(slot)[0]) }
    }

    /// Computes a rectangle of a chain.
    ///
    /// # Safety
    /// No other thread touches this rectangle of the chain's outputs, or writes what it is computed from.
    pub unsafe fn run(&self, chain: &Chain, rows: Range<usize>, columns: Range<usize>, space: &mut Space) {
        let columns = columns.start..columns.end.min(chain.shape.columns);
        if rows.is_empty() || columns.is_empty() {
            return;
        }
        let [height, width] = self.block_dims(chain, columns.len());
        let height = if chain.operations.len() == 1 && chain.private.is_empty() && columns.len() <= width {
            rows.len()
        } else {
            height
        };
        space.packing.forget();
        for column in columns.clone().step_by(width) {
            for row in rows.clone().step_by(height) {
                let dims = [height.min(rows.end - row), width.min(columns.end - column)];
                let scratch = Area::of_mut(&mut space.scratch, dims[1]);
                let block = Block { memory: *self, chain, corner: [row, column], dims, scratch };
                // This block's share of the columns that come next.
                let share = |length: usize| {
                    length * (row - rows.start) / rows.len()..length * (row + dims[0] - rows.start) / rows.len()
                };
                let mut ahead = block.ahead(column + dims[1]..columns.end.min(column + 2 * width), share);
                // SAFETY: the block lies in the caller's rectangle.
                chain.operations.iter().for_each(|operation| unsafe { block.run(operation, space, &mut ahead) });
            }
        }
    }

    fn block_dims(&self, chain: &Chain, columns: usize) -> [usize; 2] {
        match *chain.head() {
            _ if matches!(chain.grain(), Grain::Row | Grain::Sample) => [(BLOCK / columns).max(1), columns],
            Operation::Product { left, .. } => {
                let depth = self.frame.depth(left);
                let [_, width] = matmul::blocking(depth, columns.min(LARGEST_BLOCK / (2 * TILE_ROWS) / 64 * 64));
                let unit = if columns <= 32 { 24 } else { 2 * TILE_ROWS };
                [(LARGEST_BLOCK / width.min(columns) / unit).max(1) * unit, width]
            }
            _ => [(BLOCK / columns).max(1), columns.min(BLOCK)],
        }
    }
}

struct Block<'a> {
    memory: Memory<'a>,
    chain: &'a Chain,
    corner: [usize; 2],
    dims: [usize; 2],
    scratch: Area,
}

impl<'a> Block<'a> {
    /// The block's width in a slot. In a chain of samples, one may be narrower than the chain.
    fn width(&self, slot: Slot) -> usize {
        self.dims[1].min(self.memory.frame.dims(slot)[1])
    }

    /// The block's part of a slot that has the chain's rows.
    fn area(&self, slot: Slot) -> Area {
        match self.chain.private.iter().position(|&private| private == slot) {
            Some(index) => {
                let start = self.scratch.at(0, index * private_size(self.chain, self.memory.frame));
                Area { stride: self.width(slot), ..start }
            }
            None => self.memory.area(slot).at(self.corner[0], self.corner[1]),
        }
    }

    /// # Safety
    /// Nothing writes to the factor meanwhile.
    unsafe fn view(&self, factor: Factor) -> View<'a> {
        // SAFETY: the caller's promise.
        let values = unsafe { self.memory.whole(factor.slot) };
        View { values, stride: self.memory.area(factor.slot).stride, transposed: factor.transposed }
    }

    /// What to fetch during the product: a share of the right factor's `next` columns, and what the rest of the chain reads.
    fn ahead(&self, next: Range<usize>, share: impl Fn(usize) -> Range<usize>) -> Ahead {
        let mut ahead = Ahead::default();
        let Operation::Product { left, right, .. } = *self.chain.head() else { return ahead };
        if !next.is_empty() {
            // SAFETY: no stage writes the right factor of a product that it runs.
            let (area, [rows, columns]) =
                unsafe { self.view(right) }.from(0, next.start).stored([self.memory.frame.depth(left), next.len()]);
            ahead.push(area.at(share(rows).start, 0), [share(rows).len(), columns]);
        }
        let mut fetch =
            |slot: Slot| (!self.chain.private.contains(&slot)).then(|| ahead.push(self.area(slot), self.dims));
        for operation in &self.chain.operations {
            match *operation {
                Operation::Descend { parameter, moments, .. } => {
                    moments.into_iter().flatten().chain([parameter]).for_each(|slot| _ = fetch(slot))
                }
                Operation::Sum { out, ref terms } => {
                    let read = terms.iter().flat_map(|term| term.gate.into_iter().chain([term.slot]));
                    read.filter(|&slot| slot != out).chain([out]).for_each(|slot| _ = fetch(slot))
                }
                _ => {}
            }
        }
        ahead
    }

    /// # Safety
    /// As for [`Memory::run`].
    unsafe fn run(&self, operation: &Operation, space: &mut Space, ahead: &mut Ahead) {
        let (memory, frame, [row, column]) = (self.memory, self.memory.frame, self.corner);
        let dims = [self.dims[0], operation.elementwise_output().map_or(self.dims[1], |out| self.width(out))];
        let (area, rows) = (|slot: Slot| self.area(slot), row..row + dims[0]);
        // SAFETY: the block lies within each slot that has the chain's shape, and is this thread's alone. What a
        // chain surveys, it does not write, and other threads write at most the rows that are theirs.
        unsafe {
            match *operation {
                Operation::Product { out, left, right, scale, onto } => {
                    let onto = match onto {
                        Onto::Zero => Onto::Zero,
                        Onto::Itself => Onto::Itself,
                        Onto::Row(bias) => Onto::Row(&memory.whole(bias)[column..]),
                    };
                    let (depth, scale, right) =
                        (frame.depth(left), frame.value(scale) as f32, self.view(right).from(0, column));
                    let left = if left.transposed {
                        self.view(left).from(row, 0)
                    } else {
                        View::new(memory.rows(left.slot, rows), depth)
                    };
                    Job { out: area(out), rows: dims[0], columns: dims[1], depth, onto, scale, left, right }
                        .run(&mut space.packing, ahead);
                }
                Operation::Sum { out, ref terms } => {
                    space.addends.clear();
                    space.addends.extend(terms.iter().map(|term| Addend {
                        scale: frame.value(term.scale) as f32,
                        values: area(term.slot),
                        gate: term.gate.map(area),
                    }));
                    elementwise::sum(dims, area(out), &space.addends);
                }
                Operation::Activate { z, f, value, slope, change } => {
                    elementwise::activate(dims, f, [z, value].map(area), [slope.map(area), change.map(area)])
                }
                Operation::Descend { parameter, gradient, moments, descent } => {
                    let moments = moments.map(|moments| moments.map(area));
                    elementwise::descend(
                        dims,
                        &frame.descents[descent as usize],
                        [parameter, gradient].map(area),
                        moments,
                    )
                }
                Operation::Softmax { out, logits } => {
                    reduce::softmax(area(out).row_mut(0, dims[0] * dims[1]), memory.rows(logits, rows), dims[1])
                }
                Operation::SumRows { out, source, scale } => {
                    let width = frame.dims(source)[1];
                    let (run, scale) = (width / self.chain.shape.columns, frame.value(scale) as f32);
                    reduce::sum_rows(
                        area(out).row_mut(0, dims[1]),
                        scale,
                        &memory.whole(source)[column * run..],
                        width,
                        run,
                    )
                }
                Operation::Transform { ref how, ref inputs, ref outputs } => {
                    for sample in 0..dims[0] {
                        let mut read: [&[f32]; Transform::MOST_INPUTS] = Default::default();
                        for (line, &slot) in read.iter_mut().zip(inputs) {
                            *line = match frame.shapes[slot.index()] {
                                Shape { rows: Rows::Batch, columns } => area(slot).row(sample, columns),
                                _ => memory.whole(slot),
                            };
                        }
                        let written = [0, 1].map(|index| {
                            let line = |&slot: &Slot| area(slot).row_mut(sample, frame.dims(slot)[1]);
                            outputs.get(index).map(line).unwrap_or_default()
                        });
                        transform::run(how, read, written, &frame.draw, row + sample);
                    }
                }
                Operation::Convolve { .. } | Operation::Call { .. } | Operation::Average(_) => {
                    unreachable!("it has no blocks")
                }
            }
        }
    }
}
