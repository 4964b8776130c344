//! Nudging: a target that lies only part of the way from the prediction.

use burn::prelude::*;
use rand::RngExt;

use super::{Nudging, Trainer};
use crate::{
    Result,
    random::{self, Purpose},
};

impl<B: Backend> Trainer<B> {
    /// Moves the output's clamp as the configured [`Nudging`] says, and refreshes the errors. From
    /// then on the gradients are divided by β. It acts once, until the output is clamped or
    /// [initialised](Self::initialize) again.
    pub fn nudge(&mut self) -> Result<()> {
        let Some(nudging) = self.inference.nudging.filter(|_| self.activity.nudged.is_none()) else { return Ok(()) };
        self.compute_errors(..)?;
        let beta = match nudging {
            Nudging::Positive(size) => size,
            Nudging::Centered(size) if random::generator(self.config.seed, Purpose::Nudging, self.nudges).random() => {
                size
            }
            Nudging::Negative(size) | Nudging::Centered(size) => -size,
        };
        self.nudges += 1;
        let (kernels, error) = (self.kernels(), self.activity.output_error().clone());
        self.activity.nudged = Some((beta, self.activity.target().clone()));
        let output = &mut self.activity.states[self.stacks.len()];
        kernels.blend(&mut output.z, 1.0, &[beta - 1.0], &error);
        output.replaced(kernels);
        self.compute_errors(..)
    }
}
