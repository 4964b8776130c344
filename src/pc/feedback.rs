//! Direct feedback: the output error moves every hidden layer's weights at once.

use burn::prelude::*;

use super::{
    DirectFeedback, KppcLayerConfig, LearningConfig, Span, Trainer,
    activity::{Errors, States, Versions, gather},
    connection::weight_gradient,
    stack::Stack,
};
use crate::{
    Result,
    kernel::{self, Descent, Kernels, Matrices, Moments, Onto, Operand, Product},
};

impl<B: Backend> Trainer<B> {
    /// Moves the weights of these layers by the network's [`DirectFeedback`] rule, from the output
    /// error as last computed. The last layer, the biases and the states stay.
    pub fn direct_feedback(&mut self, layers: impl Into<Span>) -> Result<()> {
        let groups = self.layer_groups(layers.into())?;
        let last = self.stacks.len() - 1;
        let groups = groups.start.min(last)..groups.end.min(last);
        if self.config.direct == DirectFeedback::None || groups.is_empty() {
            return Ok(());
        }
        self.require_states(groups.start..groups.end + 1)?;
        self.require_errors([last])?;
        self.run(|trainer| {
            let output_error = trainer.activity.output_error().clone();
            let direct = trainer.config.direct;
            let phase = Feedback {
                kernels: trainer.kernels(),
                states: &trainer.activity.states,
                learning: &trainer.learning,
                rate_scale: trainer.rate_scale,
                output_error: &output_error,
            };
            let parts =
                groups.clone().zip(trainer.stacks[groups.clone()].iter_mut().zip(&mut trainer.activity.errors[groups]));
            kernel::each(phase.kernels, parts, &|(group, (stack, errors))| {
                let [_, rows, d_target] = output_error.dims();
                match direct {
                    DirectFeedback::Plain if is_low_rank(&stack.config, rows, d_target) => {
                        phase.low_rank(group, stack, errors)
                    }
                    _ => phase.full_rank(direct, group, stack, errors),
                }
            });
        });
        Ok(())
    }
}

/// Whether the plain rule is cheaper by its small factors than by full-size products.
pub(super) fn is_low_rank(layer: &KppcLayerConfig, rows: usize, d_target: usize) -> bool {
    let [rows, d_target, d_output] = [rows, d_target, layer.d_output].map(|size| size as f64);
    d_target * (2.0 * rows + d_output) < 2.0 * rows * d_output
}

struct Feedback<'a, B: Backend> {
    kernels: &'a dyn Kernels<B>,
    states: &'a [States<B>],
    learning: &'a [LearningConfig],
    rate_scale: f64,
    output_error: &'a Matrices<B>,
}

impl<B: Backend> Feedback<'_, B> {
    fn per_sample(&self) -> f64 {
        1.0 / self.output_error.dims()[1] as f64
    }

    fn direct_rates(&self, stack: &Stack<B>, factor: f64) -> Vec<f64> {
        self.learning[stack.layers.clone()].iter().map(|layer| factor * self.rate_scale * layer.direct_rate).collect()
    }

    /// Steps down the gradient `−aᵀ s / B`, where `s = e Ψ`, times `f′(z)` if it is gated.
    fn full_rank(&self, direct: DirectFeedback, group: usize, stack: &mut Stack<B>, errors: &mut Errors<B>) {
        let kernels = self.kernels;
        // The prediction is about to go stale, so its memory can hold the signal.
        let signal = &mut errors.prediction;
        errors.predicted_from = None;
        kernels.product(signal, Product::new(Operand::of(self.output_error), Operand::of(&feedback(stack))));
        if direct == DirectFeedback::Gated {
            kernels
                .multiply(signal, &gather(self.states, errors.indices.clone(), |states| states.activated.slope.get()));
        }
        let scale = [-self.per_sample()];
        let gradient = weight_gradient(&scale, self.states[group].activation(), signal.get());

        if direct == DirectFeedback::Gated {
            let configs: Vec<_> = self.learning[stack.layers.clone()].iter().map(|layer| layer.weights).collect();
            stack.weight.descend_along(kernels, &configs, self.rate_scale, gradient);
        } else {
            let descent =
                Descent { rate: self.direct_rates(stack, 1.0), penalty: vec![0.0], keep: vec![1.0], adam: None };
            kernels.product(&mut stack.weight.gradient, gradient);
            kernels.descend(&mut stack.weight.value, &mut Moments::default(), stack.weight.gradient.get(), &descent);
        }
        stack.version += 1;
    }

    /// With `G = aᵀ e`, the plain rule adds `c G Ψ` to W, and so `−c (a G) Ψ` to the layer's error.
    fn low_rank(&self, group: usize, stack: &mut Stack<B>, errors: &mut Errors<B>) {
        let (kernels, activation, feedback) = (self.kernels, self.states[group].activation(), feedback(stack));
        let error_is_fresh = errors.computed_from == Some(Versions::of(group, stack, self.states));
        let [rise, fall] = [1.0, -1.0].map(|sign| self.direct_rates(stack, sign * self.per_sample()));

        kernels
            .product(&mut errors.factor, Product::new(Operand::transposed(activation), Operand::of(self.output_error)));
        let factor = errors.factor.get();
        let update = Product::new(Operand::of(factor), Operand::of(&feedback));
        kernels.product(&mut stack.weight.value, update.scaled(&rise).onto(Onto::Itself));
        stack.version += 1;

        if error_is_fresh {
            kernels.product(&mut errors.projection, Product::new(Operand::of(activation), Operand::of(factor)));
            let shift = Product::new(Operand::of(errors.projection.get()), Operand::of(&feedback));
            kernels.product(&mut errors.error, shift.scaled(&fall).onto(Onto::Itself));
            (errors.zero, errors.computed_from) = (false, Some(Versions::of(group, stack, self.states)));
        }
    }
}

fn feedback<B: Backend>(stack: &Stack<B>) -> Matrices<B> {
    stack.feedback.as_ref().expect("hidden layers have Ψ under a direct rule").value.get().clone()
}
