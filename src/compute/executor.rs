//! The interface of the executors, and the two operations that leave them: calls and averages over ranks.

use std::sync::Arc;

use burn::{
    prelude::*,
    tensor::{DType, Element},
};

use super::{Buffer, Callee, Frame, Matrix, Operation, Program, Slot, host};
use crate::{Result, support::error::check_shape};

/// The code that a [`Callee`] holds for backend `B`.
pub(crate) type Function<B> = Box<dyn Fn(Vec<Matrix<B>>, CallContext) -> Result<Vec<Matrix<B>>> + Send + Sync>;

impl Callee {
    pub fn function<B: Backend>(&self) -> Option<&Function<B>> {
        self.0.iter().find_map(|function| function.downcast_ref())
    }
}

/// What a [`Function`] gets beside its arguments.
#[derive(Clone, Copy)]
pub(crate) struct CallContext {
    /// The seed of any random numbers that the function draws.
    pub seed: u64,
    /// Whether the function's results must stay in the autodiff graph of its arguments.
    pub tracks: bool,
}

/// The other ranks of a distributed job.
pub(crate) trait Peers {
    /// Replaces this rank's means over its samples by the means over all ranks' samples.
    fn average_f32(&self, means: &mut [&mut [f32]]) -> Result<()>;

    /// The same in f64.
    fn average_f64(&self, means: &mut [&mut [f64]]) -> Result<()>;
}

/// Averages tensors on any device over all ranks, in one message.
pub(crate) fn average<B: Backend, const D: usize>(means: Vec<&mut Tensor<B, D>>, peers: &dyn Peers) -> Result<()> {
    fn slices<E: Element>(copies: &mut [TensorData]) -> Vec<&mut [E]> {
        copies.iter_mut().map(|data| data.as_mut_slice().expect("the data was converted to this type")).collect()
    }
    let dtype = if means.iter().any(|mean| mean.dtype() == DType::F64) { DType::F64 } else { DType::F32 };
    let mut copies: Vec<_> = means.iter().map(|mean| host::to_data((*mean).clone()).convert_dtype(dtype)).collect();
    if dtype == DType::F64 {
        peers.average_f64(&mut slices(&mut copies))?;
    } else {
        peers.average_f32(&mut slices(&mut copies))?;
    }
    for (mean, data) in means.into_iter().zip(copies) {
        *mean = Tensor::from_data(data, (&mean.device(), mean.dtype()));
    }
    Ok(())
}

/// Holds the values of slots.
pub(super) trait Store<B: Backend> {
    /// Copies a slot, perhaps into the memory that `out` has. Later writes to the slot do not change the copy.
    fn read(&self, slot: Slot, dims: [usize; 2], out: &mut Buffer<B>);

    fn write(&mut self, slot: Slot, value: Matrix<B>);

    /// Lets go of the tensor that was written to a slot, if the store has kept it.
    fn release(&mut self, _slot: Slot) {}

    /// Sets a slot to zero. A store that needs a tensor for that calls `zeros`.
    fn clear(&mut self, slot: Slot, zeros: &dyn Fn() -> Matrix<B>) {
        self.write(slot, zeros());
    }

    fn get(&self, slot: Slot, frame: &Frame<'_>) -> Matrix<B> {
        let mut out = Buffer::default();
        self.read(slot, frame.dims(slot), &mut out);
        out.into_tensor()
    }

    /// Reads a slot that is about to be replaced, so that the backend may reuse its memory.
    fn take(&mut self, slot: Slot, frame: &Frame<'_>) -> Matrix<B> {
        self.get(slot, frame)
    }
}

/// A store that runs programs on its slots. Only an [`Arena`](super::Arena) drives one.
pub(super) trait Executor<B: Backend>: Store<B> + Send + Sync {
    /// Allocates what running these programs on the frame's batch needs.
    fn reserve(&mut self, programs: &[&Program], frame: &Frame<'_>);

    /// Frees the memory of overlaid slots, if the executor can. The next run that needs it allocates it again.
    fn release_overlay(&mut self) {}

    /// Runs a program on a frame that [`Program::check_run`] has accepted. An error from the peers or from a call ends
    /// the program there.
    fn run(&mut self, program: &Arc<Program>, frame: &Frame<'_>, peers: &dyn Peers) -> Result<()>;

    /// Whether there is memory for these slots with these sizes, beside the slots that are held already.
    fn fits(&self, _slots: &mut dyn Iterator<Item = (Slot, usize)>) -> bool {
        true
    }

    /// An independent executor with the same values.
    fn duplicate(&self) -> Box<dyn Executor<B>>;
}

/// Runs an [`Operation::Call`]. The verifier cannot see into the callee, so the shapes of its results are checked here.
pub(super) fn call<B: Backend>(store: &mut dyn Store<B>, operation: &Operation, frame: &Frame<'_>) -> Result<()> {
    let Operation::Call { callee, stream, inputs, outputs } = operation else {
        unreachable!("callers match the operation")
    };
    let function =
        callee.function::<B>().expect("a wrapped module stays on the backend that it was made on, or on its inner one");
    let arguments = inputs.iter().map(|&slot| store.get(slot, frame)).collect();
    let results = function(arguments, CallContext { seed: frame.draw.bits(*stream, 0), tracks: frame.tracks })?;
    for (output, result) in outputs.iter().zip(results) {
        if let &Some(slot) = output {
            check_shape("the result of a wrapped module or of a loss", &frame.dims(slot), &result.dims())?;
            store.write(slot, result);
        }
    }
    Ok(())
}
