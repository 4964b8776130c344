//! Taking a piece of a chain through all its operations, one cache-sized block at a time.

use std::ops::Range;

use super::{
    aligned::Aligned,
    elementwise::{self, Addend},
    matmul::{self, Job, Packing, TILE_ROWS},
    pack::View,
    pointer::MatrixPtr,
    prefetcher::Prefetcher,
    reduce, transform,
};
use crate::compute::{Chain, Factor, Frame, Granularity, Onto, Operation, Rows, Shape, Slot, Transform};

/// A block of an elementwise chain has about this many values, so that it is still in the L1 cache for the next operation.
const BLOCK: usize = 4 * 1024;
/// A block of a product has at most this many values. Smaller blocks lose more in starting than they gain in the cache.
const LARGEST_BLOCK: usize = 16 * 1024;

/// One thread's working memory.
#[derive(Default)]
pub struct Workspace {
    pub packing: Packing,
    /// One block of each private slot, or what a convolution needs for a few samples.
    pub scratch: Aligned,
    /// The terms of the present sum. It is kept so that a step allocates nothing.
    addends: Vec<Addend>,
}

/// The number of values of scratch that any piece of this chain needs.
pub fn scratch_needed(chain: &Chain, frame: &Frame<'_>) -> usize {
    chain.private.len() * private_size(chain, frame)
}

fn needs_whole_rows(chain: &Chain) -> bool {
    matches!(chain.granularity(), Granularity::Row | Granularity::Sample)
}

/// The number of values of scratch for each private slot, which is enough for any block of the chain.
fn private_size(chain: &Chain, frame: &Frame<'_>) -> usize {
    if chain.private.is_empty() {
        return 0;
    }
    let [rows, columns] = chain.shape.dims(frame.batch);
    let whole_row = if needs_whole_rows(chain) { columns } else { 0 };
    rows.saturating_mul(columns).min(LARGEST_BLOCK.max(whole_row)).next_multiple_of(16)
}

/// The slots of one run. Each pointer covers all values that its slot has in the frame.
#[derive(Clone, Copy)]
pub struct Memory<'a> {
    pub pointers: &'a [Option<MatrixPtr>],
    pub frame: &'a Frame<'a>,
}

impl<'a> Memory<'a> {
    pub fn pointer(&self, slot: Slot) -> MatrixPtr {
        self.pointers[slot.index()].expect("a slot is written before it is read")
    }

    /// Some rows of a slot.
    ///
    /// # Safety
    /// The slot belongs to the running program, and nothing writes to these rows while the slice is in use.
    pub unsafe fn rows(&self, slot: Slot, rows: Range<usize>) -> &'a [f32] {
        let pointer = self.pointer(slot);
        assert!(rows.end <= self.frame.dims(slot)[0]);
        // SAFETY: the assertion keeps the rows within the slot, and the caller rules out writes to them.
        unsafe { pointer.row(rows.start, rows.len() * pointer.stride) }
    }

    /// All values of a slot.
    ///
    /// # Safety
    /// The slot belongs to the running program, and nothing writes to it while the slice is in use.
    pub unsafe fn whole(&self, slot: Slot) -> &'a [f32] {
        // SAFETY: the caller rules out writes to any row.
        unsafe { self.rows(slot, 0..self.frame.dims(slot)[0]) }
    }

    /// Computes a rectangle of a chain. Columns beyond the chain's width are left out.
    ///
    /// # Safety
    /// The chain belongs to the running program, which has been verified for the frame's shapes. The rows are within the
    /// chain, and the columns are all of its columns if it needs whole rows. No other thread touches this rectangle of
    /// the chain's outputs, or writes the values that it is computed from.
    pub unsafe fn run(&self, chain: &Chain, rows: Range<usize>, columns: Range<usize>, workspace: &mut Workspace) {
        let columns = columns.start..columns.end.min(chain.shape.columns);
        if rows.is_empty() || columns.is_empty() {
            return;
        }
        let [mut height, width] = self.block_dims(chain, columns.len());
        // A single operation gains nothing from blocks.
        if chain.operations.len() == 1 && chain.private.is_empty() && columns.len() <= width {
            height = rows.len();
        }
        let private_size = private_size(chain, self.frame);
        assert!(chain.private.len() * private_size <= workspace.scratch.len());
        workspace.packing.invalidate();
        for column in columns.clone().step_by(width) {
            for row in rows.clone().step_by(height) {
                let dims = [height.min(rows.end - row), width.min(columns.end - column)];
                let scratch = MatrixPtr::new_mut(&mut workspace.scratch, dims[1]);
                let block = Block { memory: *self, chain, corner: [row, column], dims, scratch, private_size };
                // Each block of these columns prefetches its share of what the next columns need.
                let share = |length: usize| {
                    length * (row - rows.start) / rows.len()..length * (row + dims[0] - rows.start) / rows.len()
                };
                let mut prefetcher = block.prefetcher(column + dims[1]..columns.end.min(column + 2 * width), share);
                for operation in &chain.operations {
                    // SAFETY: the block lies in the caller's rectangle, and the assertion covers its private slots.
                    unsafe { block.run(operation, workspace, &mut prefetcher) };
                }
            }
        }
    }

    /// The `[rows, columns]` of the blocks of a piece that has this many columns.
    fn block_dims(&self, chain: &Chain, columns: usize) -> [usize; 2] {
        match *chain.head() {
            _ if needs_whole_rows(chain) => [(BLOCK / columns).max(1), columns],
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

/// A rectangle of a chain's output that fits the cache.
struct Block<'a> {
    memory: Memory<'a>,
    chain: &'a Chain,
    /// The block's first row and first column.
    corner: [usize; 2],
    dims: [usize; 2],
    /// The thread's scratch, which holds this block of each private slot.
    scratch: MatrixPtr,
    /// The distance between two private slots in the scratch.
    private_size: usize,
}

impl<'a> Block<'a> {
    /// The block's width in a slot. In a chain of samples, a slot may be narrower than the chain.
    fn width(&self, slot: Slot) -> usize {
        self.dims[1].min(self.memory.frame.dims(slot)[1])
    }

    /// Where the block starts in a slot that has the chain's rows.
    fn pointer(&self, slot: Slot) -> MatrixPtr {
        match self.chain.private.iter().position(|&private| private == slot) {
            Some(index) => MatrixPtr { stride: self.width(slot), ..self.scratch.at(0, index * self.private_size) },
            None => self.memory.pointer(slot).at(self.corner[0], self.corner[1]),
        }
    }

    /// The whole of a factor.
    ///
    /// # Safety
    /// Nothing writes to the factor while the view is in use.
    unsafe fn view(&self, factor: Factor) -> View<'a> {
        // SAFETY: the caller rules out writes to the slot.
        let values = unsafe { self.memory.whole(factor.slot) };
        View { values, stride: self.memory.pointer(factor.slot).stride, transposed: factor.transposed }
    }

    /// What to prefetch while the chain's product runs: a share of the right factor's `next` columns, and this block
    /// of the slots that the rest of the chain uses.
    fn prefetcher(&self, next: Range<usize>, share: impl Fn(usize) -> Range<usize>) -> Prefetcher {
        let mut prefetcher = Prefetcher::default();
        let Operation::Product { left, right, .. } = *self.chain.head() else { return prefetcher };
        if !next.is_empty() {
            // SAFETY: the verifier refuses a stage that writes the right factor of one of its products.
            let factor = unsafe { self.view(right) };
            let (start, [rows, columns]) =
                factor.from(0, next.start).stored([self.memory.frame.depth(left), next.len()]);
            prefetcher.push(start.at(share(rows).start, 0), [share(rows).len(), columns]);
        }
        let mut fetch = |slot: Slot| {
            if !self.chain.private.contains(&slot) {
                prefetcher.push(self.pointer(slot), self.dims);
            }
        };
        for operation in &self.chain.operations {
            match *operation {
                Operation::Descend { parameter, moments, .. } => {
                    moments.into_iter().flatten().chain([parameter]).for_each(&mut fetch)
                }
                Operation::Sum { out, ref terms } => {
                    let read = terms.iter().flat_map(|term| term.gate.into_iter().chain([term.slot]));
                    read.filter(|&slot| slot != out).chain([out]).for_each(&mut fetch)
                }
                _ => {}
            }
        }
        prefetcher
    }

    /// Computes this block of one of the chain's operations.
    ///
    /// # Safety
    /// The conditions of [`Memory::run`] hold for the block, and the scratch has room for the chain's private slots.
    unsafe fn run(&self, operation: &Operation, workspace: &mut Workspace, prefetcher: &mut Prefetcher) {
        let Self { memory, corner: [row, column], .. } = *self;
        let frame = memory.frame;
        let dims = [self.dims[0], operation.elementwise_output().map_or(self.dims[1], |out| self.width(out))];
        let rows = row..row + dims[0];
        let pointer = |slot: Slot| self.pointer(slot);
        // SAFETY: the verifier has shown three things. The operands have the shapes that the operation needs, so the
        // block lies within each. No output aliases another operand, except in a sum, which allows that. And what the
        // operation gathers is written in this stage only in the rows of its own block, which is this thread's alone.
        unsafe {
            match *operation {
                Operation::Product { out, left, right, scale, onto } => {
                    let onto = match onto {
                        Onto::Zero => Onto::Zero,
                        Onto::Itself => Onto::Itself,
                        Onto::Row(bias) => Onto::Row(&memory.whole(bias)[column..]),
                    };
                    let depth = frame.depth(left);
                    let scale = frame.value(scale) as f32;
                    let right = self.view(right).from(0, column);
                    // In a stage by rows, other threads may be writing the other rows of the left factor.
                    let left = if left.transposed {
                        self.view(left).from(row, 0)
                    } else {
                        View::new(memory.rows(left.slot, rows), depth)
                    };
                    Job { out: pointer(out), rows: dims[0], columns: dims[1], depth, onto, scale, left, right }
                        .run(&mut workspace.packing, prefetcher);
                }
                Operation::Sum { out, ref terms } => {
                    workspace.addends.clear();
                    workspace.addends.extend(terms.iter().map(|term| Addend {
                        scale: frame.value(term.scale) as f32,
                        values: pointer(term.slot),
                        gate: term.gate.map(pointer),
                    }));
                    elementwise::sum(dims, pointer(out), &workspace.addends);
                }
                Operation::Activate { z, f, value, slope, change } => {
                    elementwise::activate(dims, f, [z, value].map(pointer), [slope.map(pointer), change.map(pointer)])
                }
                Operation::Descend { parameter, gradient, moments, descent } => {
                    let descent = &frame.descents[descent as usize];
                    let moments = moments.map(|moments| moments.map(pointer));
                    elementwise::descend(dims, descent, [parameter, gradient].map(pointer), moments)
                }
                Operation::Softmax { out, logits } => {
                    reduce::softmax(pointer(out).row_mut(0, dims[0] * dims[1]), memory.rows(logits, rows), dims[1])
                }
                Operation::SumRows { out, source, scale } => {
                    let width = frame.dims(source)[1];
                    let run = width / self.chain.shape.columns;
                    let source = &memory.whole(source)[column * run..];
                    reduce::sum_rows(pointer(out).row_mut(0, dims[1]), frame.value(scale) as f32, source, width, run)
                }
                Operation::Transform { ref how, ref inputs, ref outputs } => {
                    for sample in 0..dims[0] {
                        let mut read: [&[f32]; Transform::MAX_INPUTS] = Default::default();
                        for (values, &slot) in read.iter_mut().zip(inputs) {
                            *values = match frame.shapes[slot.index()] {
                                Shape { rows: Rows::Batch, columns } => pointer(slot).row(sample, columns),
                                _ => memory.whole(slot),
                            };
                        }
                        let written = [0, 1].map(|index| {
                            let values = |&slot: &Slot| pointer(slot).row_mut(sample, frame.dims(slot)[1]);
                            outputs.get(index).map(values).unwrap_or_default()
                        });
                        transform::run(how, read, written, &frame.draw, row + sample);
                    }
                }
                Operation::Convolve { .. } | Operation::Call { .. } | Operation::Average(_) => {
                    unreachable!("these operations do not run in blocks")
                }
            }
        }
    }
}
