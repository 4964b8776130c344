//! Learning: each layer's parameters descend the energy, from its own activations and errors.

use std::ops::Range;

use burn::prelude::*;

use super::{
    DirectFeedback, LearningConfig, OptimizerConfig, Span, StateDict, Trainer,
    activity::{Activity, above, gather},
    connection::weight_gradient,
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
                let mean = mean_descent(activity, group);
                let weight = gradients(kernels, direct, &mean, group, stack, activity);
                descend(kernels, stack, learning, scale, weight);
            });
        });
        Ok(())
    }

    /// The gradients that [`update_weights`](Self::update_weights) would use, under the names of the
    /// [state dictionary](super::KppcNetwork::state_dict).
    pub fn gradients(&self) -> Result<StateDict> {
        self.require_learning(0..self.stacks.len())?;
        let mut named = StateDict::new();
        for (group, mut stack) in self.stacks.iter().cloned().enumerate() {
            let (kernels, mean) = (self.kernels(), mean_descent(&self.activity, group));
            let weight = gradients(kernels, self.config.direct, &mean, group, &mut stack, &self.activity);
            kernels.product(&mut stack.weight.gradient, weight);
            for (offset, layer) in stack.layers.clone().enumerate() {
                for (part, parameter) in [
                    ("weight", Some(&stack.weight)),
                    ("bias", stack.bias.as_ref()),
                    ("feedback", stack.feedback.as_ref()),
                ] {
                    let Some(parameter) = parameter else { continue };
                    let mut data = member(parameter.gradient.get(), offset).into_data();
                    data.shape = data.shape[if part == "bias" { 2 } else { 1 }..].to_vec().into();
                    named.insert(name(layer, part), data);
                }
            }
        }
        Ok(named)
    }

    fn require_learning(&self, groups: Range<usize>) -> Result<()> {
        let output = (self.config.direct != DirectFeedback::None).then_some(self.stacks.len() - 1);
        self.require_errors(groups.chain(output))
    }
}

/// `−1 / B`, which turns a sum of errors into the gradient of the mean energy.
fn mean_descent<B: Backend>(activity: &Activity<B>, group: usize) -> [f64; 1] {
    [-1.0 / activity.errors[group].error.get().dims()[1] as f64]
}

/// Writes the gradients of b and Ψ, and returns that of W as a product yet to be computed.
fn gradients<'a, B: Backend>(
    kernels: &dyn Kernels<B>,
    direct: DirectFeedback,
    scale: &'a [f64; 1],
    group: usize,
    stack: &mut Stack<B>,
    activity: &'a Activity<B>,
) -> Product<'a, B> {
    let error = activity.errors[group].error.get();
    if let Some(bias) = &mut stack.bias {
        kernels.sum_rows(&mut bias.gradient, scale[0], error);
    }
    if let Some(feedback) = &mut stack.feedback {
        let source = gather(&activity.states, above(&stack.layers), |states| match direct {
            DirectFeedback::Gated => states.activation(),
            _ => states.z.get(),
        });
        let product = Product::new(Operand::transposed(activity.output_error()), Operand::of(&source));
        kernels.product(&mut feedback.gradient, product.scaled(scale));
    }
    weight_gradient(scale, activity.states[group].activation(), error)
}

fn descend<B: Backend>(
    kernels: &dyn Kernels<B>,
    stack: &mut Stack<B>,
    learning: &[LearningConfig],
    scale: f64,
    weight: Product<'_, B>,
) {
    let learning = &learning[stack.layers.clone()];
    let configs = |pick: fn(&LearningConfig) -> OptimizerConfig| learning.iter().map(pick).collect::<Vec<_>>();
    stack.weight.descend_along(kernels, &configs(|layer| layer.weights), scale, weight);
    if let Some(bias) = &mut stack.bias {
        bias.descend(kernels, &configs(|layer| layer.weights.with_decay(0.0)), scale);
    }
    if let Some(feedback) = &mut stack.feedback {
        feedback.descend(kernels, &configs(|layer| layer.feedback), scale);
    }
    stack.version += 1;
}
