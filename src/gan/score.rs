//! Scoring: how real and how varied a child's samples are.

use burn::{prelude::*, tensor::backend::AutodiffBackend};
use rand::seq::SliceRandom;

use super::{
    Child, Diversity, Evolution,
    evolution::noise_for,
    individual::{Gradients, Rows, accumulate, norm},
    mutation::{Term, as_fake, as_real, mean_loss, sigmoid},
};
use crate::{
    Result,
    genes::unflatten,
    kernel::{self, host::lower},
};

/// The shuffles that the distance score averages over.
const SHUFFLES: usize = 4;
/// A saturated discriminator has no gradient, which must not count as infinite diversity.
const SMALLEST_NORM: f64 = 1e-20;

/// A child's scores.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Score {
    /// `mean σ(d)` over its samples.
    pub quality: f64,
    /// Its [`Diversity`] score.
    pub diversity: f64,
    /// What selection goes by. A child whose fitness is not finite never survives.
    pub fitness: f64,
}

/// What a fitness function of your own sees of a child.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Candidate<B: Backend, const D: usize> {
    /// Its samples.
    pub samples: Tensor<B, D>,
    /// The real samples that all children are scored against.
    pub real: Tensor<B, D>,
    /// The discriminator's logits for its samples.
    pub logits: Tensor<B, 2>,
    /// The built-in scores.
    pub score: Score,
}

impl<B: AutodiffBackend, const D: usize> Evolution<B, D> {
    /// Scores all children on the same noise and real samples. The generators run as they do in
    /// sampling, and no running statistic changes.
    pub fn score(
        &mut self,
        children: &[Child<B>],
        noise: Tensor<B::InnerBackend, 2>,
        real: Tensor<B::InnerBackend, D>,
    ) -> Result<Vec<Score>> {
        let (noise, real_rows) = (self.admit_noise(noise)?, self.admit_real(real.clone())?);
        children.iter().try_for_each(|child| self.check_child(child))?;
        let (rows, threads) = (noise.dims()[1], self.threads());
        let (blur, real_blur, mut generator) = (self.blur(rows), self.blur(real_rows.dims()[1]), self.rng());

        let generate = |child: &Child<B>| child.individual.infer(noise_for(&child.individual, &noise));
        let judged: Vec<(Rows<B>, Rows<B>, f64)> = match self.config.diversity {
            Diversity::Gradient => {
                // The real batch is one more job beside the children's, and its gradient serves them all.
                let mut passes = kernel::map(threads, children.iter().map(Some).chain([None]), &|child| {
                    let samples = child.map_or_else(|| real_rows.clone(), generate);
                    let (blur, term) =
                        if child.is_some() { (&blur, as_fake as Term) } else { (&real_blur, as_real as _) };
                    let (logits, gradients) = self.loss_gradients(self.present(samples.clone(), blur), term);
                    (samples, logits, gradients)
                });
                let (on_real, kernels) =
                    (passes.pop().map(|pass| pass.2).unwrap_or_default(), self.discriminator.kernels());
                kernel::map(threads, passes.into_iter(), &|(samples, logits, mut gradients)| {
                    accumulate(kernels, &mut gradients, &on_real);
                    let norm = norm(kernels, &gradients);
                    (samples, logits, -(if norm < SMALLEST_NORM { SMALLEST_NORM } else { norm }).ln())
                })
            }
            Diversity::Distance => {
                let mut order: Vec<usize> = (0..rows).collect();
                order.shuffle(&mut generator);
                let samples = kernel::map(threads, children.iter(), &generate);
                let logits = self.judge(samples.iter().map(|samples| self.present(samples.clone(), &blur)).collect());
                samples
                    .into_iter()
                    .zip(logits)
                    .map(|(samples, logits)| (samples.clone(), logits, distance(samples, &order)))
                    .collect()
            }
        };

        let score = |(samples, logits, diversity): (Rows<B>, Rows<B>, f64)| {
            let values = kernel::to_f64s(logits.clone());
            let quality = values.iter().copied().map(sigmoid).sum::<f64>() / values.len() as f64;
            let score = Score { quality, diversity, fitness: quality + self.config.diversity_weight * diversity };
            let Some(fitness) = self.fitness.as_ref().filter(|_| score.fitness.is_finite()) else { return score };
            let candidate = Candidate {
                samples: unflatten(lower(samples), &self.shape),
                real: real.clone(),
                logits: lower(logits),
                score,
            };
            Score { fitness: fitness(&candidate), ..score }
        };
        Ok(judged.into_iter().map(score).collect())
    }

    fn loss_gradients(&self, input: Rows<B>, term: Term) -> (Rows<B>, Gradients<B>) {
        let mut logits = None;
        let (gradients, _) = self
            .discriminator
            .prepare(input)
            .value_gradients(&mut |output| mean_loss(logits.insert(output.clone()), term).1);
        (logits.expect("every backward pass asks for its seed"), gradients)
    }

    /// The logits of equally large batches: in one pass if their rows are independent.
    fn judge(&self, batches: Vec<Rows<B>>) -> Vec<Rows<B>> {
        match batches.len() {
            count if count > 1 && self.rows_are_independent => {
                self.discriminator.infer(Tensor::cat(batches, 1)).chunk(count, 1)
            }
            _ => batches.into_iter().map(|batch| self.discriminator.prepare(batch).output()).collect(),
        }
    }
}

/// The mean absolute difference between each row and its next few in a random `order`. These
/// shuffles never pair a row with itself.
fn distance<I: Backend>(samples: Tensor<I, 3>, order: &[usize]) -> f64 {
    let ([_, rows, width], values) = (samples.dims(), kernel::to_f64s(samples));
    let row = |at: usize| &values[order[at % rows] * width..][..width];
    let shifts = SHUFFLES.min(rows - 1);
    let pairs = (1..=shifts).flat_map(|shift| (0..rows).flat_map(move |at| row(at).iter().zip(row(at + shift))));
    pairs.map(|(left, right)| (left - right).abs()).sum::<f64>() / (shifts * rows * width).max(1) as f64
}
