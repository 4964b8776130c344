//! Learning: each layer's parameters descend the energy, from its own activations and errors.

use std::ops::Range;

use burn::prelude::*;

use super::{
    DirectFeedback, LearningConfig, OptimizerConfig, Span, StateDict, Trainer,
    activity::{Activity, above, gather},
    stack::{Stack, member},
    state_dict::layout,
};
use crate::{
    Result,
    kernel::{self, Kernels, Operand, Product},
};

impl<B: Backend> Trainer<B> {
    /// Updates W, b and Ψ of these layers, from the errors as last computed.
    ///
    /// The gradients are `−aᵀ e / B` for W, `−mean e` for b, and `−e_outputᵀ s / B` for Ψ, where `s`
    /// is the predicted state's activation under the gated rule and the state itself under the plain one.
    pub fn update_weights(&mut self, layers: impl Into<Span>) -> Result<()> {
        let groups = self.layer_groups(layers.into())?;
        self.require_learning(groups.clone())?;
        self.run(|trainer| {
            trainer.augment(groups.clone());
            if trainer.cluster.size() > 1 {
                trainer.take_gradients(groups.clone());
                return trainer.descend(groups);
            }
            // A gradient is used while it is still in the cache.
            let (updater, stacks) = trainer.updater();
            kernel::each(updater.kernels, groups.clone().zip(&mut stacks[groups]), &|(group, stack)| {
                updater.take_gradients(group, stack);
                updater.descend(stack);
            });
        });
        Ok(())
    }

    /// The gradients that [`update_weights`](Self::update_weights) would take from this batch, under
    /// the names of the [state dictionary](super::KppcNetwork::state_dict).
    pub fn gradients(&self) -> Result<StateDict> {
        let (groups, mut copy) = (0..self.stacks.len(), self.clone());
        self.require_learning(groups.clone())?;
        copy.augment(groups.clone());
        copy.take_gradients(groups);
        let mut named = StateDict::new();
        for layer in 0..self.depth() {
            let stack = copy.stack_of(layer);
            for ((name, shape), parameter) in layout(&self.config, layer).into_iter().zip(stack.parameters()) {
                let mut data = member(parameter.gradient.get(), layer - stack.layers.start).into_data();
                data.shape = shape.into();
                named.insert(name, data);
            }
        }
        Ok(named)
    }

    pub(super) fn take_gradients(&mut self, groups: Range<usize>) {
        let (updater, stacks) = self.updater();
        let parts = groups.clone().zip(&mut stacks[groups]);
        kernel::each(updater.kernels, parts, &|(group, stack)| updater.take_gradients(group, stack));
    }

    /// Steps down the gradients that have been taken, averaged over the cluster.
    pub(super) fn descend(&mut self, groups: Range<usize>) {
        let rows = self.counted_rows();
        let gradients = self.stacks[groups.clone()].iter_mut().flat_map(Stack::parameters_mut);
        self.cluster.average(rows, gradients.map(|parameter| &mut parameter.gradient));
        let (updater, stacks) = self.updater();
        kernel::each(updater.kernels, stacks[groups].iter_mut(), &|stack| updater.descend(stack));
    }

    fn require_learning(&self, groups: Range<usize>) -> Result<()> {
        let output = (self.config.direct != DirectFeedback::None).then_some(self.stacks.len() - 1);
        self.require_errors(groups.chain(output))
    }

    fn updater(&mut self) -> (Updater<'_, B>, &mut [Stack<B>]) {
        let (kernels, direct, rate_scale) = (self.kernels(), self.config.direct, self.rate_scale);
        (Updater { kernels, direct, rate_scale, activity: &self.activity, learning: &self.learning }, &mut self.stacks)
    }
}

/// All that the parameters read while they learn.
struct Updater<'a, B: Backend> {
    kernels: &'a dyn Kernels<B>,
    direct: DirectFeedback,
    rate_scale: f64,
    activity: &'a Activity<B>,
    learning: &'a [LearningConfig],
}

impl<B: Backend> Updater<'_, B> {
    fn take_gradients(&self, group: usize, stack: &mut Stack<B>) {
        let (activity, factor) = (self.activity, -self.activity.per_sample());
        let errors = &activity.errors[group];
        stack.take_gradients(self.kernels, factor, &errors.point(&activity.states[group]), errors.force(), true);
        if let Some(feedback) = &mut stack.feedback {
            let source = gather(&activity.states, above(&stack.layers), |states| match self.direct {
                DirectFeedback::Gated => states.activation(),
                _ => states.z.get(),
            });
            let product = Product::new(Operand::transposed(activity.output_error()), Operand::of(&source));
            self.kernels.product(&mut feedback.gradient, product.scaled(&[factor]));
        }
    }

    fn descend(&self, stack: &mut Stack<B>) {
        let learning = &self.learning[stack.layers.clone()];
        let configs = |pick: fn(&LearningConfig) -> OptimizerConfig| learning.iter().map(pick).collect::<Vec<_>>();
        stack.weight.descend(self.kernels, &configs(|layer| layer.weights), self.rate_scale);
        if let Some(bias) = &mut stack.bias {
            bias.descend(self.kernels, &configs(|layer| layer.weights.with_decay(0.0)), self.rate_scale);
        }
        if let Some(feedback) = &mut stack.feedback {
            feedback.descend(self.kernels, &configs(|layer| layer.feedback), self.rate_scale);
        }
        stack.version += 1;
    }
}
