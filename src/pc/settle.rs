//! Inference: the states descend the energy.

use burn::prelude::*;

use super::{Span, Trainer, activity::gather};
use crate::{Result, kernel};

impl<B: Backend> Trainer<B> {
    /// Moves the free ones of these states at once, from the errors as last computed:
    /// `z += inference_rate · (f′(z) ⊙ e_above Wᵀ − e)`.
    ///
    /// A free input has no error of its own, and a free output none above it.
    pub fn update_states(&mut self, states: impl Into<Span>) -> Result<()> {
        let groups = self.state_groups(states.into())?;
        let free: Vec<usize> = groups.filter(|&group| !self.activity.states[group].clamped).collect();
        let top = self.stacks.len();
        let adjacent = |group: usize| group.saturating_sub(1)..top.min(group + 1);
        self.require_states(free.iter().copied())?;
        self.require_errors(free.iter().flat_map(|&group| adjacent(group)))?;

        let stacked = self.is_stacked();
        self.run(|trainer| {
            let (kernels, stacks, errors) = (trainer.kernels(), &trainer.stacks, &trainer.activity.errors);
            let learning = &trainer.learning;
            // Stacks must all move together, or their errors could not follow by increments.
            let driven = |group: usize| stacked || !errors[adjacent(group)].iter().all(|errors| errors.zero);
            let moving = trainer
                .activity
                .states
                .iter_mut()
                .enumerate()
                .filter(|(group, _)| free.binary_search(group).is_ok() && driven(*group));
            kernel::each(kernels, moving, &|(group, states)| {
                let rates: Vec<f64> = states
                    .indices
                    .clone()
                    .map(|state| learning[state.min(learning.len() - 1)].inference_rate)
                    .collect();
                let own = (group > 0).then(|| gather(errors, states.indices.clone(), |errors| errors.error.get()));
                let mut step = std::mem::take(&mut states.step);
                match stacks.get(group) {
                    Some(stack) => stack.connection(kernels).send_back(&mut step, errors[group].error.get()),
                    None => kernels.zero(&mut step, states.z.get()),
                }
                kernels.state_step(&mut step, &rates, states.slope(), own.as_ref());
                states.step = step;
                states.advance(kernels);
            });
        });
        Ok(())
    }

    /// Runs the [configured](Self::set_inference) number of state updates, and ends with fresh errors.
    pub fn settle(&mut self) -> Result<()> {
        self.run(|trainer| {
            trainer.compute_errors(..)?;
            for _ in 0..trainer.inference.steps {
                trainer.update_states(..)?;
                trainer.compute_errors(..)?;
            }
            Ok(())
        })
    }
}
