//! The discriminator's training.

use burn::{prelude::*, tensor::backend::AutodiffBackend};

use rand::RngExt;

use super::{
    Evolution,
    evolution::noise_for,
    individual::{Individual, Rows, accumulate, norm},
    mutation::{Term, as_fake, as_real, mean_loss},
};
use crate::{Error, Result, kernel};

impl<B: AutodiffBackend, const D: usize> Evolution<B, D> {
    /// One step on these real samples against as many generated ones, which all members share in.
    /// Returns the loss before it. If that is not finite, it is an error and nothing changes.
    pub fn train_discriminator(&mut self, real: Tensor<B::InnerBackend, D>) -> Result<f64> {
        let real = self.admit_real(real)?;
        let (rows, threads) = (real.dims()[1], self.threads());
        let noise = kernel::host::lift(self.noise(rows)?);
        let [real_blur, fake_blur] = [self.blur(rows), self.blur(rows)];
        let first = self.rng().random_range(0..self.parents.len());
        let (real, fake) = (self.present(real, &real_blur), self.present(self.pooled(&noise, first), &fake_blur));

        let pass = |discriminator: &Individual<B>, (input, term): (Rows<B>, Term)| {
            let mut loss = f64::NAN;
            let (gradients, statistics) = discriminator.prepare(input).value_gradients(&mut |logits| {
                let (value, gradient) = mean_loss(logits, term);
                loss = value;
                gradient
            });
            (loss, gradients, statistics)
        };
        let batches = [(real, as_real as Term), (fake, as_fake)];
        let mut next = self.discriminator.clone();
        let passes: Vec<_> = if self.rows_are_independent {
            kernel::map(threads, batches.into_iter(), &|batch| pass(&next, batch))
                .into_iter()
                .map(|pass| (pass.0, pass.1))
                .collect()
        } else {
            let in_turn = |batch| {
                let (loss, gradients, statistics) = pass(&next, batch);
                next.keep_statistics(statistics);
                (loss, gradients)
            };
            batches.map(in_turn).into()
        };

        let kernels = next.kernels();
        let total = passes.into_iter().reduce(|(loss, mut gradients), other| {
            accumulate(kernels, &mut gradients, &other.1);
            (loss + other.0, gradients)
        });
        let (loss, gradients) = total.expect("there are two passes");
        let size = norm(kernels, &gradients);
        if !(loss + size).is_finite() {
            return Err(Error::Diverged {
                step: self.generations + 1,
                symptom: format!("the discriminator's loss is {loss}, and its gradient's norm {size}"),
                advice: "standardise the samples, or lower the rates".into(),
            });
        }
        self.discriminator = next;
        self.discriminator.descend(&self.discriminator_optimizer, self.rate_scale, gradients);
        Ok(loss)
    }

    /// The members' samples, from equal shares of the noise. Member `first` has the first share, so that
    /// the odd rows go to all alike.
    fn pooled(&self, noise: &Rows<B>, first: usize) -> Rows<B> {
        let (rows, size) = (noise.dims()[1], self.parents.len());
        let shares = (0..size)
            .map(|share| (share, share * rows / size..(share + 1) * rows / size))
            .filter(|(_, rows)| !rows.is_empty());
        let mut parts = kernel::map(self.threads(), shares, &|(share, rows)| {
            let member = &self.parents[(share + first) % size].individual;
            let generate = |noise: &Rows<B>| member.prepare(noise_for(member, noise)).output();
            let own = |all: Rows<B>| all.narrow(1, rows.start, rows.len());
            // Batch norm over a member's few rows would give other samples than it learns to make.
            if member.architecture.mlp.is_some() { generate(&own(noise.clone())) } else { own(generate(noise)) }
        });
        if parts.len() == 1 { parts.remove(0) } else { Tensor::cat(parts, 1) }
    }
}
