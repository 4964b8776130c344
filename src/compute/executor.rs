//! What it takes to hold slots and run programs on them.

use std::sync::Arc;

use burn::{
    prelude::*,
    tensor::{DType, Element},
};

use super::{Buffer, Callee, Frame, Matrices, Operation, Program, Slot};
use crate::Result;

/// What a [`Callee`] holds for backend `B`.
pub(crate) type Function<B> = Box<dyn Fn(Vec<Matrices<B>>, Call) -> Vec<Matrices<B>> + Send + Sync>;

impl Callee {
    pub fn function<B: Backend>(&self) -> Option<&Function<B>> {
        self.0.iter().find_map(|function| function.downcast_ref())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Call {
    /// For whatever the function draws.
    pub seed: u64,
    /// Whether its results must stay in the autodiff graph of its arguments.
    pub tracks: bool,
}

/// The other ranks of a job.
pub(crate) trait Peers {
    /// Replaces this rank's means over its samples by the means over all ranks' samples.
    fn average_f32(&self, means: &mut [&mut [f32]]) -> Result<()>;
    fn average_f64(&self, means: &mut [&mut [f64]]) -> Result<()>;
}

/// [`Peers::average_f32`] or its twin, for tensors on any device.
pub(crate) fn average<B: Backend, const D: usize>(means: Vec<&mut Tensor<B, D>>, peers: &dyn Peers) -> Result<()> {
    fn open<E: Element>(all: &mut [TensorData]) -> Vec<&mut [E]> {
        all.iter_mut().map(|data| data.as_mut_slice().expect("it was converted")).collect()
    }
    let dtype = if means.iter().any(|mean| mean.dtype() == DType::F64) { DType::F64 } else { DType::F32 };
    let mut all: Vec<_> = means.iter().map(|mean| super::to_data((*mean).clone()).convert_dtype(dtype)).collect();
    if dtype == DType::F64 { peers.average_f64(&mut open(&mut all)) } else { peers.average_f32(&mut open(&mut all)) }?;
    means.into_iter().zip(all).for_each(|(mean, data)| *mean = Tensor::from_data(data, (&mean.device(), mean.dtype())));
    Ok(())
}

/// Holds slots, each as a stack of one matrix.
pub(super) trait Store<B: Backend> {
    /// Copies a slot, perhaps into the memory that `out` has. What was read never changes.
    fn read(&self, slot: Slot, dims: [usize; 2], out: &mut Buffer<B>);

    fn write(&mut self, slot: Slot, value: Matrices<B>);

    fn clear(&mut self, slot: Slot, zeros: &dyn Fn() -> Matrices<B>) {
        self.write(slot, zeros());
    }

    fn get(&self, slot: Slot, frame: &Frame<'_>) -> Matrices<B> {
        let mut out = Buffer::default();
        self.read(slot, frame.dims(slot), &mut out);
        out.into_tensor()
    }

    /// A slot that is about to be replaced. The backend may reuse its memory.
    fn take(&mut self, slot: Slot, frame: &Frame<'_>) -> Matrices<B> {
        self.get(slot, frame)
    }
}

pub(super) trait Executor<B: Backend>: Store<B> + Send + Sync {
    /// Allocates what running these programs on the frame's batch needs.
    fn reserve(&mut self, programs: &[&Program], frame: &Frame<'_>);

    /// An error from the peers ends the program there.
    fn run(&mut self, program: &Arc<Program>, frame: &Frame<'_>, peers: &dyn Peers) -> Result<()>;

    /// Whether it has room for these slots, beside those that it holds.
    fn fits(&self, _slots: &mut dyn Iterator<Item = (Slot, usize)>) -> bool {
        true
    }

    fn duplicate(&self) -> Box<dyn Executor<B>>;
}

/// Runs an [`Operation::Call`].
pub(super) fn call<B: Backend>(store: &mut dyn Store<B>, operation: &Operation, frame: &Frame<'_>) {
    let Operation::Call { callee, stream, inputs, outputs } = operation else {
        unreachable!("callers match the operation")
    };
    let function =
        callee.function::<B>().expect("a wrapped module stays on the backend that it was made on, or on its inner one");
    let results = function(
        inputs.iter().map(|&slot| store.get(slot, frame)).collect(),
        Call { seed: frame.draw.bits(*stream, 0), tracks: frame.tracks },
    );
    for (output, result) in outputs.iter().zip(results) {
        output.iter().for_each(|&slot| store.write(slot, result.clone()));
    }
}
