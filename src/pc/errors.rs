//! Predictions, errors and the energy.

use burn::prelude::*;

use super::{
    LayerKind, Span, Trainer,
    activity::{Errors, States, Versions, gather, position},
    stack::{Stack, member},
};
use crate::kernel::host::lower;
use crate::{
    Error, Result,
    error::check_index,
    kernel::{self, Buffer, Kernels, Matrices},
};

impl<B: Backend> Trainer<B> {
    /// Computes these layers' predictions, and leaves states and errors alone. A prediction is kept
    /// until the layer's weights or its input state change.
    pub fn predict(&mut self, layers: impl Into<Span>) -> Result<()> {
        let groups = self.layer_groups(layers.into())?;
        self.require_inputs(groups.clone())?;
        self.run(|trainer| {
            let (kernels, stacks, states) = (trainer.kernels(), &trainer.stacks, &trainer.activity.states);
            let errors = groups.clone().zip(&mut trainer.activity.errors[groups]);
            kernel::each(kernels, errors, &|(group, errors)| errors.predict(kernels, group, &stacks[group], states));
        });
        Ok(())
    }

    /// Brings the errors of these layers' predictions up to date: `z − μ` for a hidden state, and
    /// `y − μ` or `y − softmax(μ)` for the output.
    pub fn compute_errors(&mut self, layers: impl Into<Span>) -> Result<()> {
        let groups = self.layer_groups(layers.into())?;
        self.require_inputs(groups.clone())?;
        self.require_states(groups.clone().map(|group| group + 1))?;
        self.run(|trainer| {
            let (kernels, stacks, states) = (trainer.kernels(), &trainer.stacks, &trainer.activity.states);
            let output = trainer.config.output;
            let stale = groups.clone().zip(&mut trainer.activity.errors[groups]);
            let stale = stale
                .filter(|(group, errors)| errors.computed_from != Some(Versions::of(*group, &stacks[*group], states)));
            kernel::each(kernels, stale, &|(group, errors)| {
                let stack = &stacks[group];
                if group + 1 == stacks.len() {
                    errors.predict(kernels, group, stack, states);
                    output.error(kernels, &mut errors.error, states[group + 1].z.get(), errors.prediction.get());
                } else {
                    errors.compute_hidden(kernels, group, stack, states);
                }
                (errors.zero, errors.computed_from) = (false, Some(Versions::of(group, stack, states)));
            });
        });
        Ok(())
    }

    /// The batch-mean energy in these layers' errors, as last computed. It reads from the device.
    /// In a cluster, all ranks must ask together.
    pub fn energy(&self, layers: impl Into<Span>) -> Result<f64> {
        let layers = layers.into().resolve("layer", self.depth())?;
        let energy: f64 = self.energies(layers)?.iter().sum();
        if energy.is_finite() { Ok(energy) } else { Err(self.diverged(format!("the energy is {energy}"))) }
    }

    /// Each layer's share of the energy.
    pub(super) fn energies(&self, layers: std::ops::Range<usize>) -> Result<Vec<f64>> {
        if layers.is_empty() {
            return Ok(Vec::new());
        }
        let (kernels, activity) = (self.kernels(), &self.activity);
        let groups = position(&activity.errors, layers.start + 1)..position(&activity.errors, layers.end) + 1;
        self.require_errors(groups.clone())?;
        let sums = groups.clone().map(|group| match &activity.errors[group] {
            errors if group + 1 < activity.errors.len() => kernels.sum_squares(errors.error.get()) * 0.5,
            errors => self.config.output.loss(
                kernels,
                &mut Buffer::default(),
                activity.states[group + 1].z.get(),
                errors.prediction.get(),
            ),
        });
        let sums = kernel::to_f64s(Tensor::cat(sums.collect(), 0));
        let own = &sums[layers.start - self.stacks[groups.start].layers.start..][..layers.len()];
        let mut totals: Vec<f64> = own.iter().map(|&sum| if self.is_idle { 0.0 } else { sum }).collect();
        totals.push(self.counted_rows() as f64);
        self.cluster.sum(&mut totals);
        Ok(totals[..layers.len()].iter().map(|sum| sum / totals[layers.len()]).collect())
    }

    /// A state's value, `[batch, width]`.
    pub fn state(&self, state: usize) -> Result<Tensor<B, 2>> {
        check_index("state", state, self.depth() + 1)?;
        self.require_states([position(&self.activity.states, state)])?;
        Ok(lower(gather(&self.activity.states, state..state + 1, |states| states.z.get())))
    }

    /// The error of a layer's prediction, as last computed, `[batch, d_output]`.
    pub fn error(&self, layer: usize) -> Result<Tensor<B, 2>> {
        check_index("layer", layer, self.depth())?;
        self.require_errors([position(&self.activity.errors, layer + 1)])?;
        Ok(lower(gather(&self.activity.errors, layer + 1..layer + 2, |errors| errors.error.get())))
    }

    /// A layer's prediction from its present weights and input state, `[batch, d_output]`.
    pub fn prediction(&self, layer: usize) -> Result<Tensor<B, 2>> {
        check_index("layer", layer, self.depth())?;
        let group = position(&self.activity.states, layer);
        self.require_inputs(group..group + 1)?;
        let (stack, mut errors) = (&self.stacks[group], self.activity.errors[group].clone());
        errors.predict(self.kernels(), group, stack, &self.activity.states);
        Ok(lower(member(errors.prediction.get(), layer - stack.layers.start)))
    }

    /// The number of rows in the present batch, or 0 if there is none.
    pub fn batch_size(&self) -> usize {
        self.activity.rows().unwrap_or(0)
    }

    /// The rows that this rank adds to the cluster's batch.
    pub(super) fn counted_rows(&self) -> usize {
        if self.is_idle { 0 } else { self.batch_size() }
    }

    /// The states that these stacks predict from.
    fn require_inputs(&self, groups: std::ops::Range<usize>) -> Result<()> {
        self.require_states(groups.clone().chain(groups.filter_map(|group| self.stacks[group].skipped(group))))
    }

    pub(super) fn require_states(&self, groups: impl IntoIterator<Item = usize>) -> Result<()> {
        match groups.into_iter().map(|group| &self.activity.states[group]).find(|states| !states.present) {
            Some(states) => Err(Error::NotReady {
                what: format!("state {}", states.indices.start),
                remedy: "clamp it, or call `initialize`",
            }),
            None => Ok(()),
        }
    }

    pub(super) fn require_errors(&self, groups: impl IntoIterator<Item = usize>) -> Result<()> {
        match groups.into_iter().map(|group| &self.activity.errors[group]).find(|errors| errors.computed_from.is_none())
        {
            Some(errors) => Err(Error::NotReady {
                what: format!("the error of layer {}", errors.indices.start - 1),
                remedy: "call `compute_errors`",
            }),
            None => Ok(()),
        }
    }
}

impl<B: Backend> Errors<B> {
    pub(super) fn predict(&mut self, kernels: &dyn Kernels<B>, group: usize, stack: &Stack<B>, states: &[States<B>]) {
        let now = Versions::of(group, stack, states);
        let sources = Some([now.weights, now.input, now.skipped]);
        if self.predicted_from != sources {
            let (activated, skipped) =
                (states[group].activation(), stack.skipped(group).map(|source| states[source].z.get()));
            stack.connection(kernels).predict(&mut self.prediction, &mut self.switches, activated, skipped);
            self.predicted_from = sources;
        }
    }

    /// After one settling step the error is moved by `Δz − Δa W` rather than formed anew: `z − μ`
    /// would round away the tiny errors of deep layers. Only a dense layer can follow its input so.
    fn compute_hidden(&mut self, kernels: &dyn Kernels<B>, group: usize, stack: &Stack<B>, states: &[States<B>]) {
        let now = Versions::of(group, stack, states);
        let then = self.computed_from.filter(|then| then.weights == now.weights);
        let indices = self.indices.clone();
        let targets = |pick: fn(&States<B>) -> &Matrices<B>| gather(states, indices.clone(), pick);
        let can_follow = |input: u64, target: u64| match stack.layers.len() {
            1 => input == 0 || stack.config.kind == LayerKind::Dense,
            // Most of a stack's targets are among its own inputs.
            _ => input == target,
        };
        match then.map(|then| (now.input - then.input, now.target - then.target, now.skipped - then.skipped)) {
            Some((input @ 0..=1, target @ 0..=1, skipped @ 0..=1)) if can_follow(input, target) => {
                if target == 1 {
                    kernels.blend(&mut self.error, 1.0, &[1.0], &targets(|states| states.step.get()));
                }
                if input == 1 {
                    stack.connection(kernels).shift_error(&mut self.error, states[group].activation_change());
                }
                if let Some(source) = stack.skipped(group).filter(|_| skipped == 1) {
                    kernels.blend(&mut self.error, 1.0, &[-1.0], states[source].step.get());
                }
            }
            _ => {
                self.predict(kernels, group, stack, states);
                kernels.subtract(&mut self.error, &targets(|states| states.z.get()), self.prediction.get());
            }
        }
    }
}
