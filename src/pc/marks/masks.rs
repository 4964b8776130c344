//! Checking that all passes of a step have seen the same dropout masks.
//!
//! Each pass starts Burn's generator at one seed. But that generator belongs to the whole process, and cannot be locked,
//! so another thread that draws from it during a pass shifts the masks. Such a step is noticed here, and done again.

use burn::{module::AutodiffModule, tensor::backend::AutodiffBackend};

use super::{callbacks::Callbacks, flat::Values, forward_pass::ForwardPass};
use crate::{
    Error, Result,
    compute::{graph, random},
    nn::parameters::{Form, Template},
};

/// Why an attempt at a step has ended early.
pub(super) enum Failure {
    /// The passes may have seen different masks. Another attempt may succeed.
    Disturbed,
    Error(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// What the later passes of a step must share with the first.
pub(super) enum MaskCheck<A: AutodiffBackend> {
    /// The model draws nothing, or the step has only one pass.
    Unneeded,
    /// The states stay where they are, so every pass must give these predictions and outputs.
    Results(Vec<Values<A>>),
    /// The states move, so only the generator can tell: every pass must leave it at `position`. Another thread could
    /// draw equally much in every pass, so it must also draw nothing during the backward passes in between.
    Generator { position: u64, seed: u64, device: A::Device },
}

impl<A: AutodiffBackend> MaskCheck<A> {
    pub fn new<M: AutodiffModule<A>>(
        callbacks: &Callbacks<'_, A, M>,
        first: &ForwardPass<A, M>,
        states_move: bool,
    ) -> Self {
        if random::is_start::<A>(&callbacks.device, callbacks.seed, first.generator_position) {
            Self::Unneeded
        } else if states_move {
            Self::Generator {
                position: first.generator_position,
                seed: callbacks.seed,
                device: callbacks.device.clone(),
            }
        } else {
            Self::Results(first.results())
        }
    }

    /// Compares a later pass with the first.
    pub fn compare<M: AutodiffModule<A>>(&self, pass: &ForwardPass<A, M>) -> Result<(), Failure> {
        let is_same = match self {
            Self::Unneeded => true,
            Self::Results(first) => random::same_results(first, &pass.results()),
            Self::Generator { position, .. } => *position == pass.generator_position,
        };
        if is_same { Ok(()) } else { Err(Failure::Disturbed) }
    }

    /// Runs a backward pass, during which the model itself draws nothing.
    pub fn watch<T>(&self, backward: impl FnOnce() -> T) -> Result<T, Failure> {
        match self {
            Self::Generator { seed, device, .. } => {
                random::without_draws::<A, T>(device, *seed, backward).ok_or(Failure::Disturbed)
            }
            _ => Ok(backward()),
        }
    }
}

/// Whether the model's results depend on Burn's generator. If they do not, what other threads draw does no harm.
pub(super) fn is_random<A: AutodiffBackend, M: AutodiffModule<A>>(
    callbacks: &Callbacks<'_, A, M>,
    template: &Template<A, M>,
) -> Result<bool> {
    random::depends_on_seed(&mut |seed| {
        graph::forward_only::<A, _>(&callbacks.device, || {
            let mut results = Vec::new();
            let outputs = callbacks.run_with_seed(seed, &template.copy(Form::Constants), &mut |_, prediction| {
                results.push(prediction.values.clone().inner());
                Ok(prediction.values)
            })?;
            results.extend(outputs.into_iter().map(|output| output.values.inner()));
            Ok(results)
        })
    })
}
