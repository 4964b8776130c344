//! Scoring: how real and how varied a child's samples are.

use std::sync::Arc;

use burn::{prelude::*, tensor::backend::AutodiffBackend};
use rand::seq::SliceRandom;

use super::{
    Child, Diversity, Score,
    critic::{Critic, Judgement},
    draws::{Draws, noise_for},
};
use crate::{
    compute::Threads,
    compute::{
        self,
        host::{self, lower},
    },
    gan::{
        networks::{Inner, Rows, accumulate, norm},
        terms::{Term, as_fake, as_real, sigmoid},
    },
    nn::parameters::unflatten,
};

/// The shuffles that the distance score averages over.
const SHUFFLES: usize = 4;
/// A saturated discriminator has no gradient, which must not count as infinite diversity.
const SMALLEST_NORM: f64 = 1e-20;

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

type Fitness<B, const D: usize> = dyn Fn(&Candidate<Inner<B>, D>) -> f64 + Send + Sync;

#[derive(Clone)]
pub(super) struct Scoring<B: AutodiffBackend, const D: usize> {
    pub diversity: Diversity,
    /// γ
    pub weight: f64,
    pub fitness: Option<Arc<Fitness<B, D>>>,
}

impl<B: AutodiffBackend, const D: usize> Scoring<B, D> {
    pub fn score(
        &self,
        children: &[Child<B>],
        noise: Rows<B>,
        real: Tensor<Inner<B>, D>,
        critic: &Critic<B>,
        draws: &mut Draws<B>,
        threads: Threads,
    ) -> Vec<Score> {
        let (rows, real_count, shape) = (noise.dims()[1], real.dims()[0], real.dims()[1..].to_vec());
        let width = shape.iter().product();
        let real_rows = host::reshape(real.clone(), [1, real_count, width]);
        let (blur, real_blur, mut generator) = (draws.blur(rows, width), draws.blur(real_count, width), draws.rng());

        let generate = |child: &Child<B>| child.individual.infer(noise_for(&child.individual, &noise));
        let judged: Vec<(Rows<B>, Rows<B>, f64)> = match self.diversity {
            Diversity::Gradient => {
                // The real batch is one more job beside the children's, and its gradient serves them all.
                let mut passes = threads.map(children.iter().map(Some).chain([None]), &|child| {
                    let samples = child.map_or_else(|| real_rows.clone(), generate);
                    let (blur, term) =
                        if child.is_some() { (&blur, as_fake as Term) } else { (&real_blur, as_real as _) };
                    let Judgement { logits, gradients, .. } = critic.judge(critic.present(samples.clone(), blur), term);
                    (samples, logits, gradients)
                });
                let (on_real, kernels) =
                    (passes.pop().map(|pass| pass.2).unwrap_or_default(), critic.network.kernels());
                threads.map(passes.into_iter(), &|(samples, logits, mut gradients)| {
                    accumulate(kernels, &mut gradients, &on_real);
                    let norm = norm(kernels, &gradients);
                    (samples, logits, -(if norm < SMALLEST_NORM { SMALLEST_NORM } else { norm }).ln())
                })
            }
            Diversity::Distance => {
                let mut order: Vec<usize> = (0..rows).collect();
                order.shuffle(&mut generator);
                let samples = threads.map(children.iter(), &generate);
                let logits =
                    critic.logits(samples.iter().map(|samples| critic.present(samples.clone(), &blur)).collect());
                samples
                    .into_iter()
                    .zip(logits)
                    .map(|(samples, logits)| (samples.clone(), logits, distance(samples, &order)))
                    .collect()
            }
        };

        let score = |(samples, logits, diversity): (Rows<B>, Rows<B>, f64)| {
            let values = compute::to_f64s(logits.clone());
            let quality = values.iter().copied().map(sigmoid).sum::<f64>() / values.len() as f64;
            let score = Score { quality, diversity, fitness: quality + self.weight * diversity };
            let Some(fitness) = self.fitness.as_ref().filter(|_| score.fitness.is_finite()) else { return score };
            let candidate = Candidate {
                samples: unflatten(lower(samples), &shape),
                real: real.clone(),
                logits: lower(logits),
                score,
            };
            Score { fitness: fitness(&candidate), ..score }
        };
        judged.into_iter().map(score).collect()
    }
}

/// The mean absolute difference between each row and its next few in a random `order`. These
/// shuffles never pair a row with itself.
fn distance<I: Backend>(samples: Tensor<I, 3>, order: &[usize]) -> f64 {
    let ([_, rows, width], values) = (samples.dims(), compute::to_f64s(samples));
    let row = |at: usize| &values[order[at % rows] * width..][..width];
    let shifts = SHUFFLES.min(rows - 1);
    let pairs = (1..=shifts).flat_map(|shift| (0..rows).flat_map(move |at| row(at).iter().zip(row(at + shift))));
    pairs.map(|(left, right)| (left - right).abs()).sum::<f64>() / (shifts * rows * width).max(1) as f64
}
