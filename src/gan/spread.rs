//! A generation's children, spread over the ranks of a cluster.
//!
//! Every rank holds the whole evolution and draws the same noise. It makes and scores its own
//! children, all ranks learn all scores, and only the survivors travel.

use burn::{prelude::*, tensor::backend::AutodiffBackend};

use super::{Child, Evolution, Lineage, Score, Selection, individual::Individual};
use crate::{
    Result,
    checkpoint::{self, Stored},
};

/// A child's loss, quality, diversity and fitness.
const NUMBERS: usize = 4;
const KIND: &str = "network";

/// How each child was made, its scores, and each member's survivor.
type Brood = (Vec<Lineage>, Vec<Score>, Vec<Option<usize>>);

impl<B: AutodiffBackend, const D: usize> Evolution<B, D> {
    /// Varies, scores and selects.
    pub(super) fn breed(&mut self, real: Tensor<B::InnerBackend, D>) -> Result<Brood> {
        // Siblings share passes, so a rank takes neighbours.
        let (count, size) = (self.parents.len() * self.ways_to_vary().len(), self.cluster.size());
        let own = self.cluster.shard(count);
        let noise = self.noise(self.config.batch_size)?;
        let mut children = self.vary_some(noise, &|child| own.contains(&child))?;
        let mut scores = Vec::new();
        if self.config.selection != Selection::None {
            let noise = self.noise(real.dims()[0])?;
            scores = self.score(&children[own], noise, real)?;
        }
        if size > 1 {
            scores = self.pool_scores(&mut children, &scores);
        }
        let lineages = children.iter().map(|child| child.lineage.clone()).collect();
        let survivors = self.select(children, &scores)?;
        for (member, child) in survivors.iter().enumerate().filter(|_| size > 1) {
            let Some(child) = child else { continue };
            self.parents[member].individual =
                self.fetch(&self.parents[member].individual, self.cluster.owner(*child, count), false)?;
        }
        Ok((lineages, scores, survivors))
    }

    /// Fills in the other ranks' losses, and returns all scores.
    fn pool_scores(&self, children: &mut [Child<B>], own: &[Score]) -> Vec<Score> {
        let mut numbers = vec![[0.0; NUMBERS]; children.len()];
        let shard = self.cluster.shard(children.len());
        let mine = children[shard.clone()].iter().zip(&mut numbers[shard]);
        for (index, (child, numbers)) in mine.enumerate() {
            *numbers = match own.get(index) {
                Some(score) => [child.lineage.loss, score.quality, score.diversity, score.fitness],
                None if child.individual.is_finite() => [child.lineage.loss, 0.0, 0.0, 0.0],
                None => [f64::NAN; NUMBERS],
            };
        }
        self.cluster.sum(numbers.as_flattened_mut());
        children.iter_mut().zip(&numbers).for_each(|(child, numbers)| child.lineage.loss = numbers[0]);
        let scores = numbers.into_iter().map(|[_, quality, diversity, fitness]| Score { quality, diversity, fitness });
        scores.filter(|_| self.config.selection != Selection::None).collect()
    }

    /// Rank `owner`'s version of a network, with its optimiser's state.
    pub(super) fn fetch(&self, network: &Individual<B>, owner: usize, is_discriminator: bool) -> Result<Individual<B>> {
        let optimizer = if is_discriminator { &self.discriminator_optimizer } else { &self.generator_optimizer };
        let encode = || checkpoint::encode(KIND, |tensors| network.put(tensors, KIND, Some(optimizer)));
        let (bytes, mut network) = (self.cluster.broadcast(owner, encode)?, network.clone());
        if owner != self.cluster.rank() {
            let mut stored = Stored::decode(&bytes)?;
            let updates: Vec<u64> = stored.state()?;
            network.take(&mut stored.tensors, KIND, &updates, optimizer)?;
        }
        Ok(network)
    }
}
