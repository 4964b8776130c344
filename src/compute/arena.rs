//! The memory of a run, with the best executor for its backend.

use std::sync::Arc;

use burn::{prelude::*, tensor::DType};

use super::{
    Buffer, Frame, Kernels, Matrices, Peers, Portable, Program, Slot,
    choice::{self, Kind},
    cpu::Host,
    eager::{Eager, Tools},
    executor::Executor,
};
use crate::Result;

/// Slots, and what runs programs on them.
pub(crate) struct Arena<B: Backend> {
    executor: Box<dyn Executor<B>>,
    /// What [`choice::kind`] said when the executor was made.
    kind: Kind,
    /// The shape of each slot that holds a value.
    held: Vec<Option<[usize; 2]>>,
    tools: Tools<B>,
}

impl<B: Backend> Arena<B> {
    /// An arena for a run of many steps.
    #[inline(never)]
    pub fn new(device: &B::Device, dtype: DType) -> Self {
        let (kind, tools) =
            (choice::kind::<B>(dtype), Tools { kernels: choice::select(dtype), device: device.clone(), dtype });
        let executor: Box<dyn Executor<B>> = match kind {
            Kind::Cpu => Box::new(Host::default()),
            #[cfg(feature = "_gpu")]
            Kind::Gpu => Box::new(super::gpu::Resident::new(tools.clone())),
            Kind::Portable => Box::new(Eager::new(tools.clone())),
        };
        Self { executor, kind, held: Vec::new(), tools }
    }

    /// An arena that runs one operation at a time on the tensors where they lie, and so costs nothing to set up.
    #[inline(never)]
    pub fn borrowing(device: &B::Device, dtype: DType) -> Self {
        let arena = Self::new(device, dtype);
        Self { executor: Box::new(Eager::new(arena.tools.clone())), ..arena }
    }

    /// An arena whose results are in the autodiff graph of what it is given.
    #[inline(never)]
    pub fn tracking(device: &B::Device, dtype: DType) -> Self {
        let tools = Tools { kernels: &Portable, device: device.clone(), dtype };
        Self { executor: Box::new(Eager::new(tools.clone())), kind: choice::kind::<B>(dtype), held: Vec::new(), tools }
    }

    pub fn device(&self) -> &B::Device {
        &self.tools.device
    }

    pub fn dtype(&self) -> DType {
        self.tools.dtype
    }

    pub fn kernels(&self) -> &'static dyn Kernels<B> {
        choice::select(self.dtype())
    }

    pub fn holds(&self, slot: Slot) -> bool {
        self.held.get(slot.index()).is_some_and(Option::is_some)
    }

    /// Copies a slot, perhaps into the memory that `out` has. What was read never changes.
    pub fn read(&self, slot: Slot, out: &mut Buffer<B>) {
        self.executor.read(slot, self.held[slot.index()].expect("a slot is written before it is read"), out);
    }

    pub fn write(&mut self, slot: Slot, value: Matrices<B>) {
        let [_, rows, columns] = value.dims();
        self.make_room(&mut [(slot, rows * columns)].into_iter());
        self.executor.write(slot, value);
        self.note(slot, [rows, columns]);
    }

    /// Sets a slot to zero.
    #[inline(never)]
    pub fn clear(&mut self, slot: Slot, [rows, columns]: [usize; 2]) {
        self.make_room(&mut [(slot, rows * columns)].into_iter());
        self.executor.clear(slot, &|| Tensor::zeros([1, rows, columns], (&self.tools.device, self.tools.dtype)));
        self.note(slot, [rows, columns]);
    }

    /// Allocates what [running](Self::run) these programs would.
    pub fn reserve(&mut self, programs: &[&Program], frame: &Frame<'_>) {
        self.make_room(
            &mut programs.iter().flat_map(|program| program.all_written()).map(|slot| (slot, frame.size(slot))),
        );
        self.executor.reserve(programs, frame);
        self.held.resize(self.held.len().max(frame.shapes.len()), None);
    }

    pub fn run(&mut self, program: &Arc<Program>, frame: &Frame<'_>, peers: &dyn Peers) -> Result<()> {
        self.make_room(&mut program.all_written().map(|slot| (slot, frame.size(slot))));
        self.executor.run(program, frame, peers)?;
        program.written.iter().for_each(|&slot| self.note(slot, frame.dims(slot)));
        Ok(())
    }

    fn note(&mut self, slot: Slot, dims: [usize; 2]) {
        self.held.resize(self.held.len().max(slot.index() + 1), None);
        self.held[slot.index()] = Some(dims);
    }

    /// Moves to another executor if other kernels are asked for now, or if this one is full.
    fn make_room(&mut self, slots: &mut dyn Iterator<Item = (Slot, usize)>) {
        if self.kind != choice::kind::<B>(self.dtype()) {
            self.move_to(Self::new(self.device(), self.dtype()));
        }
        if !self.executor.fits(slots) {
            self.move_to(Self::borrowing(self.device(), self.dtype()));
        }
    }

    fn move_to(&mut self, mut other: Self) {
        for slot in (0..self.held.len() as u32).map(Slot).filter(|&slot| self.holds(slot)) {
            let mut value = Buffer::default();
            self.read(slot, &mut value);
            other.write(slot, value.into_tensor());
        }
        *self = other;
    }
}

impl<B: Backend> Clone for Arena<B> {
    fn clone(&self) -> Self {
        Self {
            executor: self.executor.duplicate(),
            kind: self.kind,
            held: self.held.clone(),
            tools: self.tools.clone(),
        }
    }
}
