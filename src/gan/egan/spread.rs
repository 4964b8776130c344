//! A generation's children, spread over the ranks of a cluster.
//!
//! Every rank holds the whole evolution and draws the same noise. It makes and scores its own
//! children, all ranks learn all scores, and only the survivors travel.

use burn::tensor::backend::AutodiffBackend;

use super::report::{Child, Score};
use crate::{
    Result,
    checkpoint::{self, Stored},
    cluster::Cluster,
    gan::networks::{Individual, Inner, Optimizer},
};

/// The numbers that are sent for each child: its loss, quality, diversity and fitness.
const NUMBERS: usize = 4;
/// The kind of the message that carries a network, and the name of its tensors.
const KIND: &str = "network";

/// Takes the scores of this rank's children, and returns those of all. It also fills in the losses of the other ranks' children.
pub(super) fn share_scores<B: AutodiffBackend>(
    cluster: &Cluster,
    children: &mut [Child<B>],
    local_scores: &[Score],
) -> Vec<Score> {
    let mut numbers = vec![[0.0; NUMBERS]; children.len()];
    let shard = cluster.shard(children.len());
    let local = children[shard.clone()].iter().zip(&mut numbers[shard]);
    for (index, (child, numbers)) in local.enumerate() {
        *numbers = match local_scores.get(index) {
            Some(score) => [child.lineage.loss, score.quality, score.diversity, score.fitness],
            None if child.individual.is_finite() => [child.lineage.loss, 0.0, 0.0, 0.0],
            None => [f64::NAN; NUMBERS],
        };
    }
    cluster.sum(numbers.as_flattened_mut());
    for (child, numbers) in children.iter_mut().zip(&numbers) {
        child.lineage.loss = numbers[0];
    }
    let scores = numbers.into_iter().map(|[_, quality, diversity, fitness]| Score { quality, diversity, fitness });
    scores.collect()
}

/// Takes over rank `owner`'s version of a network, with its optimiser's state.
pub(super) fn fetch<B: AutodiffBackend>(
    cluster: &Cluster,
    owner: usize,
    network: &mut Individual<B>,
    optimizer: &Optimizer<Inner<B>>,
) -> Result<()> {
    let encode = || checkpoint::encode(KIND, |tensors| network.put(tensors, KIND, Some(optimizer)));
    let bytes = cluster.broadcast(owner, encode)?;
    if owner == cluster.rank() {
        return Ok(());
    }
    let mut stored = Stored::decode(&bytes)?;
    let updates: Vec<u64> = stored.state()?;
    network.take(&mut stored.tensors, KIND, &updates, optimizer)
}
