//! Scoring: how real and how varied a child's samples are.

use std::sync::Arc;

use burn::{prelude::*, tensor::backend::AutodiffBackend};
use rand::seq::SliceRandom;

use super::{
    config::{Diversity, EvolutionConfig},
    logits::{self, Evaluation},
    noise::{NoiseSource, input_of},
    report::{Child, Score},
};
use crate::{
    compute::{self, Threads},
    gan::{
        networks::{Inner, Prepared, Rows, accumulate, norm},
        run::{Batch, DiscriminatorState},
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
    diversity: Diversity,
    /// γ, the weight of the diversity score.
    weight: f64,
    packing: usize,
    /// The shape of one sample.
    shape: Vec<usize>,
    pub fitness: Option<Arc<Fitness<B, D>>>,
}

/// A child's samples, with all that is measured on them.
struct Measured<B: AutodiffBackend> {
    samples: Rows<B>,
    logits: Rows<B>,
    diversity: f64,
}

impl<B: AutodiffBackend, const D: usize> Scoring<B, D> {
    pub fn new(config: &EvolutionConfig, shape: &[usize]) -> Self {
        let EvolutionConfig { diversity, diversity_weight: weight, packing, .. } = *config;
        Self { diversity, weight, packing, shape: shape.to_vec(), fitness: None }
    }

    /// Scores all children on the same noise and the same real samples.
    pub fn score(
        &self,
        children: &[Child<B>],
        noise: &Batch<B>,
        real: &Batch<B>,
        discriminator: &DiscriminatorState<B>,
        source: &mut NoiseSource<B>,
        threads: Threads,
    ) -> Vec<Score> {
        let (rows, [real_rows, width]) = (noise.rows(), real.values.dims());
        let noise_on_fake = source.instance_noise(rows, width);
        let noise_on_real = source.instance_noise(real_rows, width);
        let mut rng = source.rng();

        let generate = |child: &Child<B>| Prepared::infer(&child.individual, input_of(&child.individual, noise));
        let disguise =
            |samples: &Rows<B>| noise.with_values(samples.clone()).disguised(noise_on_fake.clone(), self.packing);
        let network = &discriminator.network;
        let measured: Vec<Measured<B>> = match self.diversity {
            Diversity::Gradient => {
                // The real batch is one more job after the children's, and its gradient serves them all.
                let mut passes = threads.map(children.iter().map(Some).chain([None]), &|child| match child {
                    Some(child) => {
                        let samples = generate(child);
                        let evaluation = logits::evaluate(network, disguise(&samples), as_fake);
                        (samples, evaluation)
                    }
                    None => {
                        let input = real.clone().disguised(noise_on_real.clone(), self.packing);
                        (real.values.clone(), logits::evaluate(network, input, as_real))
                    }
                });
                let (_, on_real) = passes.pop().expect("the real batch is the last job");
                let kernels = network.kernels();
                threads.map(passes.into_iter(), &|(samples, Evaluation { logits, mut update, .. })| {
                    accumulate(kernels, &mut update.gradients, &on_real.update.gradients);
                    let norm = norm(kernels, &update.gradients);
                    // `max` would hide a NaN, which must make the child invalid.
                    let diversity = -(if norm < SMALLEST_NORM { SMALLEST_NORM } else { norm }).ln();
                    Measured { samples, logits, diversity }
                })
            }
            Diversity::Distance => {
                let mut order: Vec<usize> = (0..rows).collect();
                order.shuffle(&mut rng);
                let samples = threads.map(children.iter(), &generate);
                let logits = logits::of_batches(discriminator, samples.iter().map(disguise).collect());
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
                let [samples, real] = [samples, real.values.clone()].map(|rows| unflatten(rows, &self.shape));
                score.fitness = fitness(&Candidate { samples, real, logits, score });
            }
            score
        };
        measured.into_iter().map(score).collect()
    }
}

/// The mean absolute difference between each row and its next few in a random `order`. These
/// shuffles never pair a row with itself.
fn distance<I: Backend>(samples: Tensor<I, 2>, order: &[usize]) -> f64 {
    let [rows, width] = samples.dims();
    let values = compute::to_f64s(samples);
    let row = |at: usize| &values[order[at % rows] * width..][..width];
    let shifts = SHUFFLES.min(rows - 1);
    let pairs = (1..=shifts).flat_map(|shift| (0..rows).flat_map(move |at| row(at).iter().zip(row(at + shift))));
    pairs.map(|(left, right)| (left - right).abs()).sum::<f64>() / (shifts * rows * width).max(1) as f64
}
