//! An E-GAN's discriminator: its input, its logits and its training step.

use burn::{prelude::*, tensor::backend::AutodiffBackend};

use super::mutation::mean_loss;
use crate::{
    compute::{Threads, host},
    gan::{
        networks::{Gradients, Individual, Inner, Optimizer, Prepared, Rows, Statistics, accumulate, norm},
        terms::{Term, as_fake, as_real},
    },
};

/// The discriminator's network, with its optimiser and the way in which it takes samples.
#[derive(Clone)]
pub(super) struct DiscriminatorState<B: AutodiffBackend> {
    pub network: Individual<B>,
    pub optimizer: Optimizer<Inner<B>>,
    pub rows_are_independent: bool,
    /// The number of samples in one row of the input.
    pub packing: usize,
}

/// The discriminator's logits for a batch, their mean loss, and the gradients of that loss by its parameters.
pub(super) struct Evaluation<B: AutodiffBackend> {
    pub logits: Rows<B>,
    loss: f64,
    pub gradients: Gradients<B>,
    statistics: Statistics<B>,
}

impl<B: AutodiffBackend> DiscriminatorState<B> {
    /// Lays `packing` samples side by side in each row.
    pub fn pack(&self, samples: Rows<B>) -> Rows<B> {
        let [_, rows, width] = samples.dims();
        host::reshape(samples, [1, rows / self.packing, width * self.packing])
    }

    /// The discriminator's input for these samples: they get any instance noise, and are packed.
    pub fn input(&self, samples: Rows<B>, instance_noise: &Option<Rows<B>>) -> Rows<B> {
        match instance_noise {
            Some(noise) => self.pack(samples + noise.clone()),
            None => self.pack(samples),
        }
    }

    /// A forward pass in training mode.
    pub fn prepare(&self, input: Rows<B>) -> Prepared<'_, B> {
        Prepared::new(&self.network, input)
    }

    /// Runs the discriminator forward and backward, with the mean of `term` over its logits as the loss.
    pub fn evaluate(&self, input: Rows<B>, term: Term) -> Evaluation<B> {
        let mut logits = None;
        let mut loss = f64::NAN;
        let (gradients, statistics) = self.prepare(input).value_gradients(&mut |output| {
            let (value, gradient) = mean_loss(logits.insert(output.clone()), term);
            loss = value;
            gradient
        });
        let logits = logits.expect("every backward pass asks for the gradient of its output");
        Evaluation { logits, loss, gradients, statistics }
    }

    /// The logits of equally large batches. One pass serves them all if their rows are independent.
    pub fn logits(&self, batches: Vec<Rows<B>>) -> Vec<Rows<B>> {
        let count = batches.len();
        if count > 1 && self.rows_are_independent {
            self.network.infer(Tensor::cat(batches, 1)).chunk(count, 1)
        } else {
            batches.into_iter().map(|batch| self.prepare(batch).output()).collect()
        }
    }

    /// Takes one optimiser step on a real and a generated [input](Self::input), and returns the loss before the step. If
    /// the loss or its gradient is not finite, nothing changes and the error says which.
    pub fn learn(&mut self, real: Rows<B>, fake: Rows<B>, rate_scale: f64, threads: Threads) -> Result<f64, String> {
        let mut next = self.clone();
        let (mut on_real, on_fake) = if self.rows_are_independent {
            threads.join(|| self.evaluate(real, as_real), || self.evaluate(fake, as_fake))
        } else {
            // The second pass starts from the running statistics that the first has left.
            let mut in_turn = |input: Rows<B>, term: Term| {
                let mut evaluation = next.evaluate(input, term);
                next.network.keep_statistics(std::mem::take(&mut evaluation.statistics));
                evaluation
            };
            (in_turn(real, as_real), in_turn(fake, as_fake))
        };
        let kernels = self.network.kernels();
        accumulate(kernels, &mut on_real.gradients, &on_fake.gradients);
        let loss = on_real.loss + on_fake.loss;
        let gradient_norm = norm(kernels, &on_real.gradients);
        if !(loss + gradient_norm).is_finite() {
            return Err(format!("the discriminator's loss is {loss}, and the norm of its gradient is {gradient_norm}"));
        }
        *self = next;
        self.network.descend(&self.optimizer, rate_scale, on_real.gradients);
        Ok(loss)
    }
}
