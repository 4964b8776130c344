//! One training step, made of the public phases.

use burn::prelude::*;

use super::{Trainer, WeightUpdates, settle::Observer};
use crate::Result;
use crate::kernel::host::lower;

impl<B: Backend> Trainer<B> {
    /// Trains on one batch of any size, and returns the prediction from before it learned.
    ///
    /// It resets the states, clamps both ends, and runs [`initialize`](Self::initialize),
    /// [`compute_errors`](Self::compute_errors) and [`learn`](Self::learn). On the tuned CPU kernels a
    /// non-finite input, target or prediction is an error that changes nothing. On other devices a
    /// step reads nothing back, so it cannot tell.
    ///
    /// # Shapes
    /// `input` is `[batch, d_input]`; `target` and the result are `[batch, d_target]`.
    pub fn step(&mut self, input: Tensor<B, 2>, target: Tensor<B, 2>) -> Result<Tensor<B, 2>> {
        self.run(|trainer| {
            trainer.present(input, target)?;
            trainer.learn()?;
            Ok(lower(trainer.first_prediction.get().clone()))
        })
    }

    /// The part of a step that changes no parameter.
    pub(super) fn present(&mut self, input: Tensor<B, 2>, target: Tensor<B, 2>) -> Result<()> {
        let ([rows, _], depth) = (input.dims(), self.depth());
        let (input, target) = (self.admit(0, rows, input)?, self.admit(depth, rows, target)?);
        if self.batch_size() != rows {
            self.config.check_memory::<B>(rows)?;
        }
        self.start_batch();
        self.hold(0, input);
        self.hold(depth, target);
        self.initialize(..)?;
        self.compute_errors(..)?;

        let prediction = self.activity.errors[self.stacks.len() - 1].prediction.get();
        // One rank must not stop alone. The cluster notices together, at `fit`'s next check.
        if self.cluster.size() == 1 && !self.seems_finite(prediction) {
            return Err(self.diverged("the prediction is not finite".into()));
        }
        self.kernels().copy(&mut self.first_prediction, prediction);
        Ok(())
    }

    /// The part of a step that follows the first errors: [`nudge`](Self::nudge),
    /// [`direct_feedback`](Self::direct_feedback), [`settle`](Self::settle) and
    /// [`update_weights`](Self::update_weights), the last at the configured [times](WeightUpdates).
    pub fn learn(&mut self) -> Result<()> {
        self.learn_observed(&mut |_| Ok(()))
    }

    pub(super) fn learn_observed(&mut self, observe: &mut Observer<'_, B>) -> Result<()> {
        self.run(|trainer| {
            trainer.compute_errors(..)?;
            trainer.nudge()?;
            trainer.direct_feedback(..)?;
            trainer.settle_with(trainer.inference.updates, observe)?;
            match trainer.inference.updates {
                WeightUpdates::InSweep => trainer.descend(0..trainer.stacks.len()),
                _ => trainer.update_weights(..)?,
            }
            trainer.steps_taken += 1;
            Ok(())
        })
    }
}
