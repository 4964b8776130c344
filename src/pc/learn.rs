//! Learning: each layer's parameters descend the energy, from its own activations and errors.

use std::ops::Range;

use burn::prelude::*;

use super::{
    DirectFeedback, LearningConfig, OptimizerConfig, Span, StateDict, Trainer,
    activity::{Activity, above, gather},
    stack::{Stack, member},
    state_dict::name,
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
            let (kernels, direct, scale) = (trainer.kernels(), trainer.config.direct, trainer.rate_scale);
            let (activity, learning) = (&trainer.activity, &trainer.learning);
            kernel::each(kernels, groups.clone().zip(&mut trainer.stacks[groups]), &|(group, stack)| {
                write_gradients(kernels, direct, group, stack, activity);
                descend(kernels, stack, learning, scale);
            });
        });
        Ok(())
    }

    /// The gradients that [`update_weights`](Self::update_weights) would use, under the names of the
    /// [state dictionary](super::KppcNetwork::state_dict).
    pub fn gradients(&self) -> Result<StateDict> {
        self.require_learning(0..self.stacks.len())?;
        let mut gradients = StateDict::new();
        for (group, mut stack) in self.stacks.iter().cloned().enumerate() {
            write_gradients(self.kernels(), self.config.direct, group, &mut stack, &self.activity);
            for (offset, layer) in stack.layers.clone().enumerate() {
                for (part, parameter) in [
                    ("weight", Some(&stack.weight)),
                    ("bias", stack.bias.as_ref()),
                    ("feedback", stack.feedback.as_ref()),
                ] {
                    let Some(parameter) = parameter else { continue };
                    let mut data = member(parameter.gradient.get(), offset).into_data();
                    data.shape = data.shape[if part == "bias" { 2 } else { 1 }..].to_vec().into();
                    gradients.insert(name(layer, part), data);
                }
            }
        }
        Ok(gradients)
    }

    fn require_learning(&self, groups: Range<usize>) -> Result<()> {
        let output = (self.config.direct != DirectFeedback::None).then_some(self.stacks.len() - 1);
        self.require_errors(groups.chain(output))
    }
}

fn write_gradients<B: Backend>(
    kernels: &dyn Kernels<B>,
    direct: DirectFeedback,
    group: usize,
    stack: &mut Stack<B>,
    activity: &Activity<B>,
) {
    let error = activity.errors[group].error.get();
    let scale = -1.0 / error.dims()[1] as f64;
    stack.write_gradients(kernels, true, scale, activity.states[group].activation(), error);
    if let Some(feedback) = &mut stack.feedback {
        let source = gather(&activity.states, above(&stack.layers), |states| match direct {
            DirectFeedback::Gated => states.activation(),
            _ => states.z.get(),
        });
        let product = Product::new(Operand::transposed(activity.output_error()), Operand::of(&source));
        kernels.product(&mut feedback.gradient, product.scaled(&[scale]));
    }
}

fn descend<B: Backend>(kernels: &dyn Kernels<B>, stack: &mut Stack<B>, learning: &[LearningConfig], scale: f64) {
    let learning = &learning[stack.layers.clone()];
    let configs = |pick: fn(&LearningConfig) -> OptimizerConfig| learning.iter().map(pick).collect::<Vec<_>>();
    stack.weight.descend(kernels, &configs(|layer| layer.weights), scale);
    if let Some(bias) = &mut stack.bias {
        bias.descend(kernels, &configs(|layer| layer.weights.with_decay(0.0)), scale);
    }
    if let Some(feedback) = &mut stack.feedback {
        feedback.descend(kernels, &configs(|layer| layer.feedback), scale);
    }
    stack.version += 1;
}
