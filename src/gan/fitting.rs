//! What both schemes need to go through a data set: the position in a fit, and the batches of real samples.

use burn::{data::dataset::Dataset, prelude::*};
use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    batch::{self, Augmentation, DenseBreeder, Feed, Item, Minibatch},
    cluster::Cluster,
    support::error::{check_positive, check_shape},
};

/// The share of a fit after which the instance noise has fallen to its last value.
const FADING_SHARE: f64 = 0.5;

/// How far a fit has come, which is all that it takes to go on with it. The order of the samples follows from the seed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Position {
    /// The number of generations that the fit has run.
    pub done: usize,
    pub total: usize,
    /// The size of the data set, which must be the same when the fit goes on.
    samples: usize,
    /// The number of the first shuffle, so that a second fit does not repeat the order of the first.
    first_epoch: usize,
    /// The number of generations since an E-GAN last had a valid child.
    #[serde(rename = "barren")]
    pub without_valid_child: usize,
}

impl Position {
    /// The start of a fit of `total` generations, in a run that has had `earlier` generations before.
    pub fn start(total: usize, samples: usize, earlier: u64) -> Result<Self> {
        check_positive("the number of generations", total)?;
        Ok(Self { done: 0, total, samples, first_epoch: earlier as usize, without_valid_child: 0 })
    }

    pub fn resume(last: Option<Self>, samples: usize) -> Result<Self> {
        let position = last.ok_or(Error::NotReady { what: "the fit".into(), remedy: "call `fit`" })?;
        batch::check_same_length(position.samples, samples).map(|()| position)
    }
}

/// The deviation of the instance noise in generation `step` of `total`. It falls from `first` to `last` along a parabola.
pub(super) fn instance_noise(first: f64, last: f64, step: usize, total: usize) -> f64 {
    let left = (1.0 - step as f64 / (FADING_SHARE * total as f64)).max(0.0);
    last + (first - last) * left * left
}

/// Checks that the data set is not empty, and that its samples have `width` values.
pub(super) fn check_samples<I: Item>(dataset: &(impl Dataset<I> + ?Sized), width: usize) -> Result<()> {
    check_positive("the number of samples", dataset.len())?;
    check_shape("a flattened real sample", &[width], &[batch::fetch(dataset, 0)?.sample().width()])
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
