//! The values of a run's slots, with the best executor for their backend.

use std::sync::Arc;

use burn::{prelude::*, tensor::DType};

use super::{
    Buffer, Frame, Matrix, Peers, Portable, Program, Slot,
    choice::{self, Kind},
    cpu::CpuExecutor,
    eager::{EagerExecutor, Interpreter},
    executor::Executor,
};
use crate::Result;

/// Holds the values of slots, and runs programs on them.
pub(crate) struct Arena<B: Backend> {
    executor: Box<dyn Executor<B>>,
    /// What [`choice::kind`] said when the executor was made.
    kind: Kind,
    /// `[rows, columns]` of each slot that holds a value.
    held: Vec<Option<[usize; 2]>>,
    interpreter: Interpreter<B>,
}

impl<B: Backend> Arena<B> {
    /// An arena for a run of many steps.
    #[inline(never)]
    pub fn new(device: &B::Device, dtype: DType) -> Self {
        let kind = choice::kind::<B>(dtype);
        let interpreter = Interpreter { kernels: choice::select(dtype), device: device.clone(), dtype };
        let executor: Box<dyn Executor<B>> = match kind {
            Kind::Cpu => Box::new(CpuExecutor::default()),
            #[cfg(feature = "_gpu")]
            Kind::Gpu => Box::new(super::gpu::GpuExecutor::new(interpreter.clone())),
            Kind::Portable => Box::new(EagerExecutor::new(interpreter.clone())),
        };
        Self { executor, kind, held: Vec::new(), interpreter }
    }

    /// An arena that runs one operation at a time on the tensors that it is given, and so costs nothing to set up.
    #[inline(never)]
    pub fn borrowing(device: &B::Device, dtype: DType) -> Self {
        Self::eager(Interpreter { kernels: choice::select(dtype), device: device.clone(), dtype })
    }

    /// An arena whose results are in the autodiff graph of the tensors that it is given.
    #[inline(never)]
    pub fn tracking(device: &B::Device, dtype: DType) -> Self {
        Self::eager(Interpreter { kernels: &Portable, device: device.clone(), dtype })
    }

    fn eager(interpreter: Interpreter<B>) -> Self {
        let executor = Box::new(EagerExecutor::new(interpreter.clone()));
        Self { executor, kind: choice::kind::<B>(interpreter.dtype), held: Vec::new(), interpreter }
    }

    pub fn device(&self) -> &B::Device {
        &self.interpreter.device
    }

    pub fn dtype(&self) -> DType {
        self.interpreter.dtype
    }

    /// Whether a slot has a value.
    pub fn holds(&self, slot: Slot) -> bool {
        self.held.get(slot.index()).is_some_and(Option::is_some)
    }

    /// Copies a slot, perhaps into the memory that `out` has. Later writes to the slot do not change the copy.
    pub fn read(&self, slot: Slot, out: &mut Buffer<B>) {
        self.executor.read(slot, self.held[slot.index()].expect("a slot is written before it is read"), out);
    }

    /// Gives a slot a value. A program that reads the slot refuses to run if the shape is wrong.
    pub fn write(&mut self, slot: Slot, value: Matrix<B>) {
        let [rows, columns] = value.dims();
        self.choose_executor(&mut [(slot, rows * columns)].into_iter());
        self.executor.write(slot, value);
        self.record_dims(slot, [rows, columns]);
    }

    /// Forgets a slot's value, so that nothing here shares the tensor that was written to it.
    pub fn release(&mut self, slot: Slot) {
        self.executor.release(slot);
        self.held[slot.index()] = None;
    }

    /// Sets a slot to zero.
    #[inline(never)]
    pub fn clear(&mut self, slot: Slot, dims: [usize; 2]) {
        self.choose_executor(&mut [(slot, dims[0] * dims[1])].into_iter());
        self.executor.clear(slot, &|| self.interpreter.zeros(dims));
        self.record_dims(slot, dims);
    }

    /// Allocates what [running](Self::run) these programs would.
    pub fn reserve(&mut self, programs: &[&Program], frame: &Frame<'_>) {
        let written = programs.iter().flat_map(|program| program.all_written());
        self.choose_executor(&mut written.map(|slot| (slot, frame.size(slot))));
        self.executor.reserve(programs, frame);
        self.held.resize(self.held.len().max(frame.shapes.len()), None);
    }

    /// Frees the memory of overlaid slots until a run needs it again.
    pub fn release_overlay(&mut self) {
        self.executor.release_overlay();
    }

    /// Runs a program. It is refused, with nothing changed, unless the frame and the values that it reads have the
    /// shapes for which it was verified.
    pub fn run(&mut self, program: &Arc<Program>, frame: &Frame<'_>, peers: &dyn Peers) -> Result<()> {
        program.check_run(frame, &self.held)?;
        self.choose_executor(&mut program.all_written().map(|slot| (slot, frame.size(slot))));
        self.executor.run(program, frame, peers)?;
        // `check_run` has seen that the frame has a shape for each slot that was written.
        self.held.resize(self.held.len().max(frame.shapes.len()), None);
        for slot in program.without_overlaid(&program.written) {
            self.held[slot.index()] = Some(frame.dims(slot));
        }
        Ok(())
    }

    fn record_dims(&mut self, slot: Slot, dims: [usize; 2]) {
        self.held.resize(self.held.len().max(slot.index() + 1), None);
        self.held[slot.index()] = Some(dims);
    }

    /// Moves to another executor if other kernels are asked for now, or if these slots do not fit the present one.
    fn choose_executor(&mut self, slots: &mut dyn Iterator<Item = (Slot, usize)>) {
        if self.kind != choice::kind::<B>(self.dtype()) {
            self.move_to(Self::new(self.device(), self.dtype()));
        }
        if !self.executor.fits(slots) {
            log::warn!(
                "The run has outgrown the device's largest buffer, and goes on far more slowly, with a launch for each \
                 operation. Use smaller batches or more cuts."
            );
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
            interpreter: self.interpreter.clone(),
        }
    }
}
