//! Sampling from the best member or from the mixture of all, and evolving the mixture's weights.

use burn::{prelude::*, tensor::backend::AutodiffBackend};
use rand::{RngExt, distr::weighted::WeightedIndex};
use rand_distr::StandardNormal;

use super::{Evolution, evolution::noise_for, individual::Rows, metrics::Similarity};
use crate::{
    Error, Result,
    genes::unflatten,
    kernel::{
        self,
        host::{lift, lower},
    },
    random::{self, Purpose},
};

/// The deviation of a mutation of the weights, as a share of the even weight.
const WEIGHT_MUTATION: f64 = 0.04;
/// No member's share falls below this part of the even one, so that it can come back.
const SMALLEST_SHARE: f64 = 1e-3;
/// The samples of each member by which two mixtures are compared.
const PROBE_ROWS: usize = 32;

impl<B: AutodiffBackend, const D: usize> Evolution<B, D> {
    /// The index of the member that was fittest at the last selection.
    pub fn best(&self) -> usize {
        let fitness = |member: usize| self.parents[member].fitness.unwrap_or(f64::NEG_INFINITY);
        (0..self.parents.len()).rev().max_by(|&left, &right| fitness(left).total_cmp(&fitness(right))).unwrap_or(0)
    }

    /// Each member's share of the mixture.
    pub fn mixture_weights(&self) -> Vec<f64> {
        self.parents.iter().map(|parent| parent.weight).collect()
    }

    /// Samples of the [best](Self::best) member, in inference mode. They depend on `seed`, and drawing
    /// them does not change the run.
    pub fn sample(&self, count: usize, seed: u64) -> Result<Tensor<B::InnerBackend, D>> {
        self.sample_with(
            count,
            seed,
            &(0..self.parents.len()).map(|member| f64::from(member == self.best())).collect::<Vec<_>>(),
        )
    }

    /// Like [`sample`](Self::sample), but each row comes from a member drawn by the mixture's weights.
    pub fn sample_mixture(&self, count: usize, seed: u64) -> Result<Tensor<B::InnerBackend, D>> {
        self.sample_with(count, seed, &self.mixture_weights())
    }

    fn sample_with(&self, count: usize, seed: u64, weights: &[f64]) -> Result<Tensor<B::InnerBackend, D>> {
        self.check_count(count)?;
        let mut generator = random::generator(seed, Purpose::Samples, 0);
        let choice = WeightedIndex::new(weights).expect("the weights are positive and finite");
        let mut rows: Vec<(usize, usize)> = (0..count).map(|row| (generator.sample(&choice), row)).collect();
        rows.sort_unstable();
        let part = |rows: &[(usize, usize)]| {
            self.member_samples(rows[0].0, &lift(self.noise.draw(rows.len(), &mut generator, &self.device)))
        };
        let grouped = lower(Tensor::cat(rows.chunk_by(|left, right| left.0 == right.0).map(part).collect(), 1));

        // Back into the order of drawing, so that any first few rows are a fair sample too.
        let mut places = vec![0i64; count];
        (0..).zip(&rows).for_each(|(place, &(_, row))| places[row] = place);
        let samples = grouped.select(0, Tensor::from_data(TensorData::new(places, [count]), &self.device));
        if kernel::to_f64s(samples.clone()).iter().all(|value| value.is_finite()) {
            return Ok(unflatten(samples, &self.shape));
        }
        Err(Error::invalid("a generated sample", "NaN or infinite", "finite: the generator has diverged"))
    }

    fn member_samples(&self, member: usize, noise: &Rows<B>) -> Rows<B> {
        let individual = &self.parents[member].individual;
        individual.infer(noise_for(individual, noise))
    }

    /// Mutates the mixture's weights, and keeps the mutant if its MMD to the real samples is lower.
    pub fn evolve_mixture(&mut self, real: Tensor<B::InnerBackend, D>) -> Result<()> {
        let (real, size) = (kernel::to_f64s(self.admit_real(real)?), self.parents.len());
        let real = &real[..real.len().min(PROBE_ROWS * self.width())];
        let noise = lift(self.noise(PROBE_ROWS * size)?).chunk(size, 1);
        let samples: Vec<Vec<f64>> = noise
            .iter()
            .enumerate()
            .map(|(member, noise)| kernel::to_f64s(self.member_samples(member, noise)))
            .collect();

        // The squared MMD of weights w is wᵀ K w − 2 wᵀ k, plus a constant.
        let similarity = Similarity::for_reference(real, self.width());
        let between = |left: usize, right: usize| {
            if left == right {
                similarity.within(&samples[left])
            } else {
                similarity.between(&samples[left], &samples[right])
            }
        };
        let gram: Vec<Vec<f64>> =
            (0..size).map(|left| (0..=left).map(|right| between(left, right)).collect()).collect();
        let to_real: Vec<f64> = samples.iter().map(|samples| similarity.between(samples, real)).collect();
        let distance = |weights: &[f64]| -> f64 {
            let row = |left: usize| {
                (0..size).map(|right| weights[right] * gram[left.max(right)][left.min(right)]).sum::<f64>()
            };
            (0..size).map(|member| weights[member] * (row(member) - 2.0 * to_real[member])).sum()
        };

        let (weights, mut generator, even) = (self.mixture_weights(), self.generator(), 1.0 / size as f64);
        let mutate = |weight: &f64| {
            (weight + even * WEIGHT_MUTATION * generator.sample::<f64, _>(StandardNormal)).max(even * SMALLEST_SHARE)
        };
        let mutant: Vec<f64> = weights.iter().map(mutate).collect();
        let mutant: Vec<f64> = mutant.iter().map(|weight| weight / mutant.iter().sum::<f64>()).collect();
        if distance(&mutant) < distance(&weights) {
            self.parents.iter_mut().zip(mutant).for_each(|(parent, weight)| parent.weight = weight);
        }
        Ok(())
    }
}
