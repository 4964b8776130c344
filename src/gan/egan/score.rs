//! Scoring: how real and how varied a child's samples are.

use std::sync::Arc;

use burn::{prelude::*, tensor::backend::AutodiffBackend};
use rand::seq::SliceRandom;

use super::{
    config::Diversity,
    discriminator::{DiscriminatorState, Evaluation},
    noise::{NoiseSource, noise_for},
    report::{Child, Score},
};
use crate::{
    compute::{
        self, Threads,
        host::{self, lower},
    },
    gan::{
        networks::{Inner, Rows, accumulate, norm},
        terms::{as_fake, as_real, sigmoid},
    },
    nn::parameters::unflatten,
};

/// The number of shuffles that the distance score averages over.
const SHUFFLES: usize = 4;
/// The least norm of a gradient. A saturated discriminator has no gradient, which must not count as infinite diversity.
const SMALLEST_NORM: f64 = 1e-20;

/// What a fitness function of your own sees of a child.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Candidate<B: Backend, const D: usize> {
    /// The child's samples.
    pub samples: Tensor<B, D>,
    /// The real samples that all children are scored against.
    pub real: Tensor<B, D>,
    /// The discriminator's logits for the child's samples.
    pub logits: Tensor<B, 2>,
    /// The built-in scores.
    pub score: Score,
}

type Fitness<B, const D: usize> = dyn Fn(&Candidate<Inner<B>, D>) -> f64 + Send + Sync;

#[derive(Clone)]
pub(super) struct Scoring<B: AutodiffBackend, const D: usize> {
    pub diversity: Diversity,
    /// γ, the weight of the diversity score.
    pub weight: f64,
    pub fitness: Option<Arc<Fitness<B, D>>>,
}

/// A child's samples, with all that is measured on them.
struct Measured<B: AutodiffBackend> {
    samples: Rows<B>,
    logits: Rows<B>,
    diversity: f64,
}

impl<B: AutodiffBackend, const D: usize> Scoring<B, D> {
    /// Scores all children on the same noise and the same real samples.
    pub fn score(
        &self,
        children: &[Child<B>],
        noise: Rows<B>,
        real: Tensor<Inner<B>, D>,
        discriminator: &DiscriminatorState<B>,
        source: &mut NoiseSource<B>,
        threads: Threads,
    ) -> Vec<Score> {
        let rows = noise.dims()[1];
        let real_rows = real.dims()[0];
        let shape = real.dims()[1..].to_vec();
        let width = shape.iter().product();
        let noise_on_fake = source.instance_noise(rows, width);
        let noise_on_real = source.instance_noise(real_rows, width);
        let mut rng = source.rng();

        let generate = |child: &Child<B>| child.individual.infer(noise_for(&child.individual, &noise));
        let measured: Vec<Measured<B>> = match self.diversity {
            Diversity::Gradient => {
                let flat_real = host::reshape(real.clone(), [1, real_rows, width]);
                // The real batch is one more job after the children's, and its gradient serves them all.
                let mut passes = threads.map(children.iter().map(Some).chain([None]), &|child| match child {
                    Some(child) => {
                        let samples = generate(child);
                        (samples.clone(), discriminator.evaluate(discriminator.input(samples, &noise_on_fake), as_fake))
                    }
                    None => {
                        let input = discriminator.input(flat_real.clone(), &noise_on_real);
                        (flat_real.clone(), discriminator.evaluate(input, as_real))
                    }
                });
                let (_, on_real) = passes.pop().expect("the real batch is the last job");
                let kernels = discriminator.network.kernels();
                threads.map(passes.into_iter(), &|(samples, Evaluation { logits, mut gradients, .. })| {
                    accumulate(kernels, &mut gradients, &on_real.gradients);
                    let norm = norm(kernels, &gradients);
                    // `max` would hide a NaN, which must make the child invalid.
                    let diversity = -(if norm < SMALLEST_NORM { SMALLEST_NORM } else { norm }).ln();
                    Measured { samples, logits, diversity }
                })
            }
            Diversity::Distance => {
                let mut order: Vec<usize> = (0..rows).collect();
                order.shuffle(&mut rng);
                let samples = threads.map(children.iter(), &generate);
                let inputs = samples.iter().map(|samples| discriminator.input(samples.clone(), &noise_on_fake));
                let logits = discriminator.logits(inputs.collect());
                let measure = |(samples, logits): (Rows<B>, Rows<B>)| Measured {
                    diversity: distance(samples.clone(), &order),
                    samples,
                    logits,
                };
                samples.into_iter().zip(logits).map(measure).collect()
            }
        };

        let score = |Measured { samples, logits, diversity }: Measured<B>| {
            let values = compute::to_f64s(logits.clone());
            let quality = values.iter().copied().map(sigmoid).sum::<f64>() / values.len() as f64;
            let mut score = Score { quality, diversity, fitness: quality + self.weight * diversity };
            if let Some(fitness) = &self.fitness
                && score.fitness.is_finite()
            {
                let samples = unflatten(lower(samples), &shape);
                score.fitness = fitness(&Candidate { samples, real: real.clone(), logits: lower(logits), score });
            }
            score
        };
        measured.into_iter().map(score).collect()
    }
}

/// The mean absolute difference between each row and its next few in a random `order`. These
/// shuffles never pair a row with itself.
fn distance<I: Backend>(samples: Tensor<I, 3>, order: &[usize]) -> f64 {
    let [_, rows, width] = samples.dims();
    let values = compute::to_f64s(samples);
    let row = |at: usize| &values[order[at % rows] * width..][..width];
    let shifts = SHUFFLES.min(rows - 1);
    let pairs = (1..=shifts).flat_map(|shift| (0..rows).flat_map(move |at| row(at).iter().zip(row(at + shift))));
    pairs.map(|(left, right)| (left - right).abs()).sum::<f64>() / (shifts * rows * width).max(1) as f64
}
