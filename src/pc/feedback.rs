//! Direct feedback: the output error moves every hidden layer's weights at once.

use burn::prelude::*;

use super::{
    DirectFeedback, KppcNetworkConfig, LearningConfig, Span, Trainer,
    activity::{Errors, States, Versions, above, gather},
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
        let groups = self.hidden(groups);
        if self.config.direct == DirectFeedback::None || groups.is_empty() {
            return Ok(());
        }
        self.require_states(groups.start..groups.end + 1)?;
        let pooled = groups.clone().filter(|&group| self.stacks[group].config.has_switches());
        self.require_errors(pooled.chain([self.stacks.len() - 1]))?;

        self.run(|trainer| {
            let (rows, is_spread) = (trainer.counted_rows(), trainer.cluster.size() > 1);
            let phase = Feedback {
                kernels: trainer.kernels(),
                config: &trainer.config,
                states: &trainer.activity.states,
                learning: &trainer.learning,
                rate_scale: trainer.rate_scale,
                per_sample: trainer.activity.per_sample(),
                output_error: &trainer.activity.output_error().clone(),
                // Ranks with unequal shards must agree on the form, and the factors are less to send.
                rows: if is_spread { usize::MAX } else { trainer.batch_size() },
            };
            let own = trainer.stacks[groups.clone()].iter_mut().zip(&mut trainer.activity.errors[groups.clone()]);
            let mut parts: Vec<_> =
                groups.zip(own).map(|(group, (stack, errors))| Part { group, stack, errors }).collect();

            if is_spread {
                kernel::each(phase.kernels, parts.iter_mut(), &|part| phase.take_gradient(part));
                trainer.cluster.average(
                    rows,
                    parts.iter_mut().map(|part| match phase.is_low_rank(part.stack) {
                        true => &mut part.errors.factor,
                        false => &mut part.stack.weight.gradient,
                    }),
                );
            }
            kernel::each(phase.kernels, parts.iter_mut(), &|part| {
                if !is_spread {
                    phase.take_gradient(part);
                }
                phase.descend(part);
            });
        });
        Ok(())
    }
}

/// Whether the plain rule is cheaper by its small factors than by full-size products.
pub(super) fn is_low_rank(config: &KppcNetworkConfig, layer: usize, rows: usize) -> bool {
    let own = &config.layers[layer];
    let [rows, d_target, d_output] = [rows, config.d_target(), own.d_output].map(|size| size as f64);
    config.direct == DirectFeedback::Plain
        && own.is_bare_dense()
        && config.feedback_shape(layer).is_some()
        && d_target * (2.0 * rows + d_output) < 2.0 * rows * d_output
}

struct Feedback<'a, B: Backend> {
    kernels: &'a dyn Kernels<B>,
    config: &'a KppcNetworkConfig,
    states: &'a [States<B>],
    learning: &'a [LearningConfig],
    rate_scale: f64,
    per_sample: f64,
    output_error: &'a Matrices<B>,
    rows: usize,
}

/// What one stack changes.
struct Part<'a, B: Backend> {
    group: usize,
    stack: &'a mut Stack<B>,
    errors: &'a mut Errors<B>,
}

impl<B: Backend> Feedback<'_, B> {
    fn is_low_rank(&self, stack: &Stack<B>) -> bool {
        is_low_rank(self.config, stack.layers.start, self.rows)
    }

    /// The gradient `−aᵀ s / B` of the signal `s = e Ψ`, times `f′(z)` if it is gated, or only
    /// its small factor `G = aᵀ e / B`.
    fn take_gradient(&self, Part { group, stack, errors }: &mut Part<'_, B>) {
        let inputs = &self.states[*group];
        if self.is_low_rank(stack) {
            let product = Product::new(Operand::transposed(inputs.activation()), Operand::of(self.output_error));
            return self.kernels.product(&mut errors.factor, product.scaled(&[self.per_sample]));
        }
        // The prediction is about to go stale, so its memory can hold the signal.
        let signal = &mut errors.prediction;
        errors.predicted_from = None;
        self.kernels.product(signal, Product::new(Operand::of(self.output_error), Operand::of(&feedback(stack))));
        if self.config.direct == DirectFeedback::Gated {
            self.kernels
                .multiply(signal, &gather(self.states, above(&stack.layers), |states| states.activated.slope.get()));
        }
        stack.take_gradients(self.kernels, -self.per_sample, &errors.point(inputs), errors.prediction.get(), false);
    }

    fn descend(&self, part: &mut Part<'_, B>) {
        let learning = &self.learning[part.stack.layers.clone()];
        let rate: Vec<f64> = learning.iter().map(|layer| self.rate_scale * layer.direct_rate).collect();
        if self.is_low_rank(part.stack) {
            return self.descend_low_rank(part, &rate);
        }
        let weight = &mut part.stack.weight;
        if self.config.direct == DirectFeedback::Gated {
            let configs: Vec<_> = learning.iter().map(|layer| layer.weights).collect();
            weight.descend(self.kernels, &configs, self.rate_scale);
        } else {
            let descent = Descent { rate, penalty: vec![0.0], keep: vec![1.0], adam: None };
            self.kernels.descend(&mut weight.value, &mut Moments::default(), weight.gradient.get(), &descent);
        }
        part.stack.version += 1;
    }

    /// The plain rule adds `rate · G Ψ` to W, and so `−rate · (a G) Ψ` to the layer's error.
    fn descend_low_rank(&self, Part { group, stack, errors }: &mut Part<'_, B>, rate: &[f64]) {
        let (kernels, activation, feedback) = (self.kernels, self.states[*group].activation(), feedback(stack));
        let error_is_fresh = errors.computed_from == Some(Versions::of(*group, stack, self.states));
        let factor = errors.factor.get();
        let update = Product::new(Operand::of(factor), Operand::of(&feedback));
        kernels.product(&mut stack.weight.value, update.scaled(rate).onto(Onto::Itself));
        stack.version += 1;

        if error_is_fresh {
            let projection = Product::new(Operand::of(activation), Operand::of(factor));
            kernels.product(&mut errors.projection, projection.scaled(&[-1.0]));
            let shift = Product::new(Operand::of(errors.projection.get()), Operand::of(&feedback));
            kernels.product(&mut errors.error, shift.scaled(rate).onto(Onto::Itself));
            (errors.zero, errors.computed_from) = (false, Some(Versions::of(*group, stack, self.states)));
        }
    }
}

fn feedback<B: Backend>(stack: &Stack<B>) -> Matrices<B> {
    stack.feedback.as_ref().expect("hidden layers have Ψ under a direct rule").value.get().clone()
}
