//! Sampling from the best member, or from the mixture of all.

use burn::{prelude::*, tensor::backend::AutodiffBackend};
use rand::{RngExt, distr::weighted::WeightedIndex};

use super::{Evolution, evolution::noise_for, individual::Rows};
use crate::{
    Error, Result,
    genes::unflatten,
    kernel::{
        self,
        host::{lift, lower},
    },
    random::{self, Purpose},
};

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

    pub(super) fn member_samples(&self, member: usize, noise: &Rows<B>) -> Rows<B> {
        let individual = &self.parents[member].individual;
        individual.infer(noise_for(individual, noise))
    }
}
