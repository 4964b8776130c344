//! An E-GAN's discriminator: what it is shown, what it says, and how it learns.

use burn::{prelude::*, tensor::backend::AutodiffBackend};

use super::mutation::mean_loss;
use crate::{
    compute::Threads,
    compute::host,
    gan::{
        networks::{Gradients, Individual, Inner, Optimizer, Prepared, Rows, Statistics, accumulate, norm},
        terms::{Term, as_fake, as_real},
    },
};

#[derive(Clone)]
pub(super) struct Critic<B: AutodiffBackend> {
    pub network: Individual<B>,
    pub optimizer: Optimizer<Inner<B>>,
    pub rows_are_independent: bool,
    pub packing: usize,
}

/// A batch's logits and mean loss, with that loss's gradients.
pub(super) struct Judgement<B: AutodiffBackend> {
    pub logits: Rows<B>,
    loss: f64,
    pub gradients: Gradients<B>,
    statistics: Statistics<B>,
}

impl<B: AutodiffBackend> Critic<B> {
    /// Samples in the rows that it takes.
    pub fn pack(&self, samples: Rows<B>) -> Rows<B> {
        let [_, rows, width] = samples.dims();
        host::reshape(samples, [1, rows / self.packing, width * self.packing])
    }

    /// Samples as it sees them.
    pub fn present(&self, samples: Rows<B>, blur: &Option<Rows<B>>) -> Rows<B> {
        self.pack(blur.iter().fold(samples, |samples, blur| samples + blur.clone()))
    }

    pub fn prepare(&self, input: Rows<B>) -> Prepared<'_, B> {
        Prepared::new(&self.network, input)
    }

    pub fn judge(&self, input: Rows<B>, term: Term) -> Judgement<B> {
        let (mut logits, mut loss) = (None, f64::NAN);
        let (gradients, statistics) = self.prepare(input).value_gradients(&mut |output| {
            let (value, gradient) = mean_loss(logits.insert(output.clone()), term);
            loss = value;
            gradient
        });
        Judgement { logits: logits.expect("every backward pass asks for its seed"), loss, gradients, statistics }
    }

    /// The logits of equally large batches: in one pass if their rows are independent.
    pub fn logits(&self, batches: Vec<Rows<B>>) -> Vec<Rows<B>> {
        match batches.len() {
            count if count > 1 && self.rows_are_independent => {
                self.network.infer(Tensor::cat(batches, 1)).chunk(count, 1)
            }
            _ => batches.into_iter().map(|batch| self.prepare(batch).output()).collect(),
        }
    }

    /// One step on presented batches. It returns the loss before it, or says what is not finite and changes nothing.
    pub fn learn(&mut self, [real, fake]: [Rows<B>; 2], scale: f64, threads: Threads) -> Result<f64, String> {
        let mut next = self.clone();
        let (mut on_real, on_fake) = if self.rows_are_independent {
            threads.join(|| self.judge(real, as_real), || self.judge(fake, as_fake))
        } else {
            let mut in_turn = |input: Rows<B>, term: Term| {
                let mut judgement = next.judge(input, term);
                next.network.keep_statistics(std::mem::take(&mut judgement.statistics));
                judgement
            };
            (in_turn(real, as_real), in_turn(fake, as_fake))
        };
        let kernels = self.network.kernels();
        accumulate(kernels, &mut on_real.gradients, &on_fake.gradients);
        let (loss, size) = (on_real.loss + on_fake.loss, norm(kernels, &on_real.gradients));
        if !(loss + size).is_finite() {
            return Err(format!("the discriminator's loss is {loss}, and its gradient's norm {size}"));
        }
        *self = next;
        self.network.descend(&self.optimizer, scale, on_real.gradients);
        Ok(loss)
    }
}
