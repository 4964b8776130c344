//! Inference: the states descend the energy.

use burn::prelude::*;

use super::{
    LearningConfig, Order, Span, Trainer, WeightUpdates,
    activity::{Errors, States, gather},
    stack::Stack,
};
use crate::{
    Result,
    kernel::{self, Kernels},
};

/// Sees the trainer before settling, and after each step of it.
pub(super) type Observer<'a, B> = dyn FnMut(&Trainer<B>) -> Result<()> + Send + 'a;

impl<B: Backend> Trainer<B> {
    /// Moves the free ones of these states at once, from the errors as last computed:
    /// `z += inference_rate · (f′(z) ⊙ e_above Wᵀ − e)`, plus the errors of the layers that skip from it.
    ///
    /// A free input has no error of its own, and a free output none above it.
    pub fn update_states(&mut self, states: impl Into<Span>) -> Result<()> {
        let groups = self.state_groups(states.into())?;
        let free: Vec<usize> = groups.filter(|&group| !self.activity.states[group].clamped).collect();
        self.require_states(free.iter().copied())?;
        self.require_errors(free.iter().flat_map(|&group| self.activity.errors_around(group)))?;

        // Stacks must all move together, or their errors could not follow by increments.
        let stacked = self.is_stacked();
        let moving: Vec<usize> = free.into_iter().filter(|&group| stacked || self.activity.is_driven(group)).collect();
        self.run(|trainer| {
            trainer.augment(0..trainer.stacks.len());
            let (mover, states) = trainer.mover();
            let moving = states.iter_mut().enumerate().filter(|(group, _)| moving.binary_search(group).is_ok());
            kernel::each(mover.kernels, moving, &|(group, states)| mover.step(group, states));
        });
        Ok(())
    }

    /// Runs the [configured](Self::set_inference) settling steps, changes no weight, and ends with
    /// fresh errors. Returns the number of steps, which a tolerance may have cut short.
    pub fn settle(&mut self) -> Result<usize> {
        self.run(|trainer| trainer.settle_with(WeightUpdates::AfterSettling, &mut |_| Ok(())))
    }

    /// The one settling loop. The weight update that follows the last step is left to the caller.
    pub(super) fn settle_with(&mut self, updates: WeightUpdates, observe: &mut Observer<'_, B>) -> Result<usize> {
        let config = self.inference;
        self.compute_errors(..)?;
        observe(self)?;
        let mut energy = config.tolerance.map(|_| self.energy(..)).transpose()?;
        for step in 1..=config.steps {
            if step > 1 && updates == WeightUpdates::EveryStep {
                self.update_weights(..)?;
            }
            if self.activity.owes_multipliers {
                self.update_multipliers(..)?;
            }
            self.compute_errors(..)?;
            self.activity.owes_multipliers = config.lagrangian.is_some();
            let may_be_last = step == config.steps || config.tolerance.is_some();
            match config.order {
                Order::Parallel => self.update_states(..)?,
                Order::Sweep => self.sweep(updates == WeightUpdates::InSweep && may_be_last)?,
            }
            if updates != WeightUpdates::InSweep || step < config.steps {
                self.compute_errors(..)?;
            }
            observe(self)?;
            if let Some((tolerance, energy)) = config.tolerance.zip(energy.as_mut()) {
                let now = self.energy(..)?;
                if (now - std::mem::replace(energy, now)).abs() < tolerance * self.activity.beta().powi(2) {
                    return Ok(step);
                }
            }
        }
        Ok(config.steps)
    }

    /// Moves the states from the top down. Each error follows its own state and not those below, so it
    /// is left as the sweep passed it.
    fn sweep(&mut self, take_gradients: bool) -> Result<()> {
        self.unstack();
        self.compute_errors(..)?;
        for state in (0..=self.depth()).rev() {
            let moves = !self.activity.states[state].clamped && self.activity.is_driven(state);
            let below = state.saturating_sub(1)..state;
            self.augment(below.clone());
            if moves {
                let (mover, states) = self.mover();
                mover.step(state, &mut states[state]);
                self.compute_errors(below.clone())?;
                self.augment(below.clone());
            }
            if take_gradients {
                self.take_gradients(below);
            }
        }
        Ok(())
    }

    fn mover(&mut self) -> (Mover<'_, B>, &mut [States<B>]) {
        let (kernels, momentum) = (self.kernels(), self.inference.momentum);
        let mover =
            Mover { kernels, stacks: &self.stacks, errors: &self.activity.errors, learning: &self.learning, momentum };
        (mover, &mut self.activity.states)
    }
}

/// All that the states read while they move.
struct Mover<'a, B: Backend> {
    kernels: &'a dyn Kernels<B>,
    stacks: &'a [Stack<B>],
    errors: &'a [Errors<B>],
    learning: &'a [LearningConfig],
    momentum: f64,
}

impl<B: Backend> Mover<'_, B> {
    fn step(&self, group: usize, states: &mut States<B>) {
        let Self { kernels, errors, learning, .. } = *self;
        let last = &learning[learning.len() - 1];
        let output_rate = last.output_rate.unwrap_or(last.inference_rate);
        let rate = |state: usize| learning.get(state).map_or(output_rate, |layer| layer.inference_rate);
        let rates: Vec<f64> = states.indices.clone().map(rate).collect();
        // The last step is the velocity. `change` is about to be overwritten, so it lends its memory.
        let coasting = self.momentum > 0.0 && states.moving;
        let mut step = std::mem::take(if coasting { &mut states.change } else { &mut states.step });

        match self.stacks.get(group) {
            Some(stack) => {
                stack.connection(kernels).send_back(&mut step, &errors[group].point(states), errors[group].force())
            }
            None => kernels.zero(&mut step, states.z.get()),
        }
        let own = (group > 0).then(|| gather(errors, states.indices.clone(), Errors::force));
        kernels.state_step(&mut step, &rates, states.slope(), own.as_ref());
        states.skips.iter().for_each(|offset| kernels.blend(&mut step, 1.0, &rates, errors[group + offset].force()));
        states.free.iter().for_each(|free| kernels.multiply(&mut step, free));

        if coasting {
            kernels.blend(&mut states.step, self.momentum, &[1.0], step.get());
            states.change = step;
        } else {
            states.step = step;
        }
        states.advance(kernels);
    }
}
