//! The executor for f32 on the CPU backends. Only the conversions from and to tensors are generic over the backend, so
//! all else is compiled once.

use std::{collections::BTreeSet, sync::Arc};

use burn::prelude::*;

use super::{
    aligned::{Aligned, BumpAllocator},
    blocks::{self, Memory, Workspace},
    convolve,
    matmul::Packing,
    overlay::Overlay,
    partition::{self, WorkQueue},
    pointer::MatrixPtr,
    team,
};
use crate::{
    Result,
    compute::{
        Buffer, Chain, Frame, Matrix, Operation, Peers, Program, Slot, Stage,
        executor::{self, Executor, Store},
        host::{self, Values},
    },
};

/// A program uses one thread for each this many multiply-adds, since less work does not pay for waking one.
const COST_PER_THREAD: usize = 400_000;

#[derive(Default)]
pub(in crate::compute) struct CpuExecutor {
    slots: Vec<SlotBuffer>,
    /// Where each slot of the running program starts. Entries of other slots are stale, and are never used.
    pointers: Vec<Option<MatrixPtr>>,
    /// One for each thread.
    workspaces: Vec<Workspace>,
    /// One for each thread.
    queues: Vec<WorkQueue>,
    /// Memory that all threads share: a convolution's packed weights, or the partial sums of their gradient.
    shared: Aligned,
    /// The memory of overlaid slots, which have no buffer of their own.
    overlay: Overlay,
}

/// The memory of one slot.
#[derive(Clone, Default)]
struct SlotBuffer {
    /// Duplicates of the executor share this until one of them writes.
    owned: Arc<Aligned>,
    /// A tensor that was written to the slot. It is read in place, and is copied only when a program writes the slot.
    borrowed: Option<Arc<Values>>,
}

impl SlotBuffer {
    fn values(&self) -> &[f32] {
        self.borrowed.as_ref().map_or(&self.owned[..], |borrowed| borrowed)
    }

    /// Whether this many values can be written in place.
    fn is_writable(&self, length: usize) -> bool {
        self.owned.len() >= length && Arc::strong_count(&self.owned) == 1
    }

    /// The owned memory, into which a borrowed value is copied first.
    fn values_mut(&mut self) -> &mut [f32] {
        let owned = Arc::get_mut(&mut self.owned).expect("`allocate` has made the slot writable");
        if let Some(borrowed) = self.borrowed.take() {
            let length = borrowed.len().min(owned.len());
            owned[..length].copy_from_slice(&borrowed[..length]);
        }
        owned
    }
}

/// How many values of working memory some chains need, beside their slots.
#[derive(Default)]
struct WorkingSizes {
    /// For the packed factors of a product, in each thread.
    packing: usize,
    /// For private slots or a convolution's padded images, in each thread.
    scratch: usize,
    /// For all threads together.
    shared: usize,
}

impl WorkingSizes {
    fn new(chains: &mut dyn Iterator<Item = &Chain>, frame: &Frame<'_>) -> Self {
        let mut sizes = Self::default();
        for chain in chains {
            sizes.scratch = sizes.scratch.max(blocks::scratch_needed(chain, frame));
            match *chain.head() {
                Operation::Product { left, .. } => {
                    sizes.packing = sizes.packing.max(Packing::needed(frame.depth(left), chain.shape.columns));
                }
                Operation::Convolve { ref how, .. } => {
                    let [packing, scratch, shared] = convolve::memory_needed(how, frame.batch);
                    sizes.packing = sizes.packing.max(packing);
                    sizes.scratch = sizes.scratch.max(scratch);
                    sizes.shared = sizes.shared.max(shared);
                }
                _ => {}
            }
        }
        sizes
    }
}

/// The number of values that running these chains on all of rayon's threads holds, beside their slots.
pub(crate) fn working_space(chains: &mut dyn Iterator<Item = &Chain>, frame: &Frame<'_>) -> u128 {
    let WorkingSizes { packing, scratch, shared } = WorkingSizes::new(chains, frame);
    (packing as u128 + scratch as u128) * rayon::current_num_threads() as u128 + shared as u128
}

fn external_operations(stage: &Stage) -> impl Iterator<Item = &Operation> {
    stage.chains.iter().map(Chain::head).filter(|operation| operation.is_external())
}

impl CpuExecutor {
    fn buffer(&mut self, slot: Slot) -> &mut SlotBuffer {
        self.slots.resize_with(self.slots.len().max(slot.index() + 1), SlotBuffer::default);
        &mut self.slots[slot.index()]
    }

    /// Makes every slot that these programs write writable, and every workspace large enough. All memory that is
    /// lacking comes from one new allocation.
    fn allocate(&mut self, programs: &[&Program], frame: &Frame<'_>, threads: usize) {
        let written = programs.iter().flat_map(|program| program.without_overlaid(&program.written));
        let lacking: BTreeSet<Slot> =
            written.filter(|&slot| !self.buffer(slot).is_writable(frame.size(slot))).collect();
        let sizes = WorkingSizes::new(&mut programs.iter().flat_map(|program| program.chains()), frame);
        self.workspaces.resize_with(self.workspaces.len().max(threads), Workspace::default);
        self.queues.resize_with(self.workspaces.len(), WorkQueue::default);
        self.pointers.resize(frame.shapes.len(), None);

        let too_small: Vec<(&mut Aligned, usize)> = self.workspaces[..threads]
            .iter_mut()
            .flat_map(|space| [(&mut space.packing.values, sizes.packing), (&mut space.scratch, sizes.scratch)])
            .chain([(&mut self.shared, sizes.shared)])
            .filter(|(values, length)| values.len() < *length)
            .collect();
        let lengths = too_small.iter().map(|&(_, length)| length).chain(lacking.iter().map(|&slot| frame.size(slot)));
        let Some(mut allocator) = BumpAllocator::new(lengths) else { return };
        for (values, length) in too_small {
            *values = allocator.take(length, &[]);
        }
        for slot in lacking {
            let buffer = &mut self.slots[slot.index()];
            *buffer = SlotBuffer { owned: Arc::new(allocator.take(frame.size(slot), buffer.values())), borrowed: None };
        }
    }

    /// Takes the pointer through which the kernels read a slot. It is `None` if the slot is too short for the frame.
    fn bind_for_reading(&mut self, slot: Slot, frame: &Frame<'_>) {
        let values = self.buffer(slot).values();
        let pointer = (values.len() >= frame.size(slot)).then(|| MatrixPtr::new(values, frame.dims(slot)[1]));
        self.pointers[slot.index()] = pointer;
    }

    /// Takes the pointer through which the kernels write and read a slot that [`allocate`](Self::allocate) has seen.
    fn bind_for_writing(&mut self, slot: Slot, frame: &Frame<'_>) {
        let values = self.slots[slot.index()].values_mut();
        self.pointers[slot.index()] = Some(MatrixPtr::new_mut(values, frame.dims(slot)[1]));
    }

    /// Runs all operations of these stages but the external ones.
    fn compute(&mut self, stages: &[Stage], frame: &Frame<'_>, threads: usize) {
        let memory = Memory { pointers: &self.pointers, frame };
        let queues = &mut self.queues[..threads];
        team::with_team(&mut self.workspaces[..threads], |team| {
            for stage in stages {
                partition::partition(stage, frame, queues);
                let queues = &*queues;
                team.run(|owner| queues[owner].pieces.len(), &|owner, index, workspace| {
                    let piece = &queues[owner].pieces[index];
                    for chain in &stage.chains[piece.chains.clone()] {
                        // SAFETY: the chain is of a verified program whose slots are bound for this frame. The pieces
                        // of a chain do not overlap. The verifier has shown that the stage's chains are independent,
                        // or else depend on one another only within a row, and then a piece has whole rows.
                        unsafe { memory.run(chain, piece.rows.clone(), piece.columns.clone(), workspace) };
                    }
                });
                for chain in &stage.chains {
                    if let Operation::Convolve { out, how } = chain.head() {
                        // SAFETY: the operation is verified and its slots are bound. `team.run` has returned, so no
                        // other operation is running.
                        unsafe { convolve::run(team, memory, *out, how, &mut self.shared) };
                    }
                }
            }
        });
    }

    fn average(&mut self, slots: &[Slot], frame: &Frame<'_>, peers: &dyn Peers) -> Result<()> {
        // The means go in the operation's order, which is the same on every rank whatever numbers their slots have.
        let mut buffers: Vec<SlotBuffer> =
            slots.iter().map(|slot| std::mem::take(&mut self.slots[slot.index()])).collect();
        let means = buffers.iter_mut().zip(slots).map(|(buffer, &slot)| &mut buffer.values_mut()[..frame.size(slot)]);
        let outcome = peers.average_f32(&mut means.collect::<Vec<_>>());
        for (slot, buffer) in slots.iter().zip(buffers) {
            self.slots[slot.index()] = buffer;
        }
        outcome
    }

    /// [`Executor::run`]. `call` runs an [`Operation::Call`], which is the only part that needs the backend.
    fn run_program(
        &mut self,
        program: &Program,
        frame: &Frame<'_>,
        peers: &dyn Peers,
        call: fn(&mut Self, &Operation, &Frame<'_>) -> Result<()>,
    ) -> Result<()> {
        let cost: usize = program.chains().map(|chain| partition::cost(chain, frame)).sum();
        let threads = (cost / COST_PER_THREAD).clamp(1, rayon::current_num_threads());
        self.allocate(&[program], frame, threads);
        for slot in program.without_overlaid(&program.touched) {
            self.bind_for_reading(slot, frame);
        }
        for slot in program.without_overlaid(&program.written) {
            self.bind_for_writing(slot, frame);
        }
        self.overlay.bind(program, frame, &mut self.pointers);
        // The team disbands before each external operation, since Burn's autodiff and MPI need the threads that it spins.
        for stages in program.stages.split_inclusive(|stage| external_operations(stage).next().is_some()) {
            self.compute(stages, frame, threads);
            for operation in external_operations(&stages[stages.len() - 1]) {
                match operation {
                    Operation::Average(slots) => self.average(slots, frame, peers)?,
                    _ => call(self, operation, frame)?,
                }
                // The operation has used its slots by reference, and may have replaced them by tensors.
                operation.visit(|&slot, _| {
                    if program.written.binary_search(&slot).is_ok() {
                        self.bind_for_writing(slot, frame);
                    }
                });
            }
        }
        Ok(())
    }
}

impl<B: Backend> Store<B> for CpuExecutor {
    fn read(&self, slot: Slot, [rows, columns]: [usize; 2], out: &mut Buffer<B>) {
        let mut values = host::reuse_floats(out.take(), rows * columns);
        match self.slots[slot.index()].values() {
            [] => values.fill(0.0),
            stored => values.copy_from_slice(&stored[..rows * columns]),
        }
        out.set(host::from_floats(values, [rows, columns]));
    }

    fn write(&mut self, slot: Slot, value: Matrix<B>) {
        self.buffer(slot).borrowed = Some(Arc::new(host::read(&value)));
    }

    fn release(&mut self, slot: Slot) {
        self.buffer(slot).borrowed = None;
    }

    /// Frees the slot's memory. New memory starts as zeros.
    fn clear(&mut self, slot: Slot, _: &dyn Fn() -> Matrix<B>) {
        *self.buffer(slot) = SlotBuffer::default();
    }
}

impl<B: Backend> Executor<B> for CpuExecutor {
    fn reserve(&mut self, programs: &[&Program], frame: &Frame<'_>) {
        self.allocate(programs, frame, rayon::current_num_threads());
        self.overlay.reserve(programs, frame);
    }

    fn release_overlay(&mut self) {
        self.overlay.release();
    }

    fn run(&mut self, program: &Arc<Program>, frame: &Frame<'_>, peers: &dyn Peers) -> Result<()> {
        self.run_program(program, frame, peers, |store, operation, frame| executor::call::<B>(store, operation, frame))
    }

    fn duplicate(&self) -> Box<dyn Executor<B>> {
        Box::new(Self { slots: self.slots.clone(), ..Self::default() })
    }
}
