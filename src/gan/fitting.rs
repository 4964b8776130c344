//! What both kinds of evolution need to go through a data set.

use burn::{data::dataset::Dataset, prelude::*};
use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    batch::{self, Augmentation, DenseBreeder, Feed, Item, Minibatch},
    cluster::Cluster,
    support::error::{check_positive, check_shape},
};

/// The share of a fit after which the instance noise has fallen to its last value.
const BLURRED_SHARE: f64 = 0.5;

/// All that it takes to go on with a fit. The order of the samples follows from the seed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Position {
    pub done: usize,
    pub total: usize,
    samples: usize,
    first_epoch: usize,
    /// The generations since a child of an E-GAN was last valid.
    pub barren: usize,
}

impl Position {
    /// The start of a fit of `total` generations, which follows so many earlier ones.
    pub fn start(total: usize, samples: usize, earlier: u64) -> Result<Self> {
        check_positive("the number of generations", total)?;
        Ok(Self { done: 0, total, samples, first_epoch: earlier as usize, barren: 0 })
    }

    pub fn resume(last: Option<Self>, samples: usize) -> Result<Self> {
        let position = last.ok_or(Error::NotReady { what: "the fit".into(), remedy: "call `fit`" })?;
        batch::check_same_length(position.samples, samples).map(|()| position)
    }
}

pub(super) fn instance_noise([first, last]: [f64; 2], step: usize, total: usize) -> f64 {
    let left = (1.0 - step as f64 / (BLURRED_SHARE * total as f64)).max(0.0);
    last + (first - last) * left * left
}

/// Shuffled batches of real samples, epoch after epoch.
pub(super) struct Reals<'a, B: Backend, I, S: ?Sized> {
    feed: Feed<'a, B, I, S>,
    rows: usize,
}

pub(super) fn check_samples<I: Item>(dataset: &(impl Dataset<I> + ?Sized), width: usize) -> Result<()> {
    check_positive("the number of samples", dataset.len())?;
    check_shape("a flattened real sample", &[width], &[batch::fetch(dataset, 0)?.sample().width()])
}

impl<'a, B: Backend, I: Item, S: Dataset<I> + ?Sized> Reals<'a, B, I, S> {
    pub fn new(dataset: &'a S, rows: usize, seed: u64, device: &B::Device) -> Result<Self> {
        let breeder = DenseBreeder::new(rows)?.with_shuffle(seed).with_drop_last(true);
        let breeder = breeder.with_augmentation(Augmentation::new(), seed);
        Ok(Self { feed: Feed::new(breeder, dataset, &Cluster::alone(), device)?, rows })
    }

    /// Gives one batch after another, from where a fit stands that takes so many in each generation.
    pub fn from(&self, at: Position, each: usize) -> Result<impl FnMut() -> Result<Minibatch<B, 2>>> {
        let (used, per_epoch) = (at.done.saturating_mul(each), at.samples / self.rows);
        let mut epoch = at.first_epoch.wrapping_add(used / per_epoch);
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
