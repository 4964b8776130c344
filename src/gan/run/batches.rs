//! Samples with their conditions, and the batches of real ones.

use burn::{data::dataset::Dataset, prelude::*, tensor::backend::AutodiffBackend};

use super::position::Position;
use crate::{
    Result,
    batch::{Augmentation, DenseBreeder, Feed, Item, Minibatch},
    cluster::Cluster,
    compute::host,
    gan::networks::{Rows, select},
};

/// Flat rows of samples or of noise, with their conditions if the run has any.
#[derive(Clone)]
pub(in crate::gan) struct Batch<B: AutodiffBackend> {
    pub values: Rows<B>,
    pub conditions: Option<Rows<B>>,
}

impl<B: AutodiffBackend> Batch<B> {
    pub fn rows(&self) -> usize {
        self.values.dims()[0]
    }

    /// The conditions, repeated as often as needed for so many rows.
    pub fn repeated_conditions(&self, rows: usize) -> Option<Rows<B>> {
        let count = self.rows();
        let repeated =
            |all: Rows<B>| if rows == count { all } else { select(all, 0, (0..rows).map(|row| row % count)) };
        self.conditions.clone().map(repeated)
    }

    /// Other values with this batch's conditions.
    pub fn with_values(&self, values: Rows<B>) -> Self {
        Self { conditions: self.repeated_conditions(values.dims()[0]), values }
    }

    /// So many rows, from `start` on.
    pub fn narrow(&self, start: usize, rows: usize) -> Self {
        let part = |all: &Rows<B>| if rows == self.rows() { all.clone() } else { all.clone().narrow(0, start, rows) };
        Self { values: part(&self.values), conditions: self.conditions.as_ref().map(part) }
    }

    /// The input of a network: the values, and then the conditions.
    pub fn joined(self) -> Rows<B> {
        match self.conditions {
            Some(conditions) => Tensor::cat(vec![self.values, conditions], 1),
            None => self.values,
        }
    }

    /// The input of a discriminator: the samples get any instance noise, and `packing` of them lie side by side in each row.
    pub fn disguised(self, instance_noise: Option<Rows<B>>, packing: usize) -> Rows<B> {
        let pack = |rows: Rows<B>| {
            let [count, width] = rows.dims();
            host::reshape(rows, [count / packing, width * packing])
        };
        let values = instance_noise.into_iter().fold(self.values, Tensor::add);
        Self { values: pack(values), conditions: self.conditions.map(pack) }.joined()
    }
}

/// Shuffled batches of real samples, epoch after epoch.
pub(super) struct RealBatches<'a, B: Backend, I, S: ?Sized> {
    feed: Feed<'a, B, I, S>,
    rows: usize,
}

impl<'a, B: Backend, I: Item, S: Dataset<I> + ?Sized> RealBatches<'a, B, I, S> {
    pub fn new(dataset: &'a S, rows: usize, seed: u64, device: &B::Device) -> Result<Self> {
        let breeder = DenseBreeder::new(rows)?.with_shuffle(seed).with_drop_last(true);
        let breeder = breeder.with_augmentation(Augmentation::new(), seed);
        Ok(Self { feed: Feed::new(breeder, dataset, &Cluster::alone(), device)?, rows })
    }

    /// Returns a function that gives one batch after another. It starts after the batches that a fit has used by
    /// `position`, if that fit takes `per_generation` of them in each generation.
    pub fn starting_at(
        &self,
        position: Position,
        per_generation: usize,
    ) -> Result<impl FnMut() -> Result<Minibatch<B, 2>>> {
        let used = position.done.saturating_mul(per_generation);
        let per_epoch = position.samples / self.rows;
        let mut epoch = position.first_epoch.wrapping_add(used / per_epoch);
        let mut batches = self.feed.batches(epoch, used % per_epoch)?;
        Ok(move || {
            if batches.len() == 0 {
                epoch = epoch.wrapping_add(1);
                batches = self.feed.batches(epoch, 0)?;
            }
            batches.next().expect("an epoch has a batch")
        })
    }
}
