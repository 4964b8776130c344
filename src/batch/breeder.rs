//! Breeders: from a data set to its batches, all at once or as they are needed.

use std::{convert::identity, ops::Deref, sync::Arc};

use burn::{
    data::{dataloader::batcher::Batcher, dataset::Dataset},
    prelude::*,
};
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::{
    Augmentation, Item, Minibatch,
    augmentation::Augmenter,
    epoch::{Epoch, fetch, make},
    minibatch::BatchFormat,
    prefetch::Prefetcher,
};
use crate::{
    Error, Result,
    compute::random::{self, Purpose},
    support::error::check_positive,
};

/// The number of batches that a stream makes ahead of its reader.
const AHEAD: usize = 2;

/// Makes `[size, features]` batches, flattening samples of any shape.
pub type DenseBreeder = Breeder<2>;

/// Makes `[size, channels, height, width]` batches. A `[height, width]` sample has one channel.
pub type ImageBreeder = Breeder<4>;

/// Turns any Burn `Dataset` of [`Item`]s into batches: a [`DenseBreeder`] or an [`ImageBreeder`].
///
/// The order depends on the seed and the epoch alone, never on the number of threads.
#[derive(Clone, Copy, Debug)]
pub struct Breeder<const D: usize> {
    batch_size: usize,
    seed: Option<u64>,
    drop_last: bool,
    /// The augmentation and its seed.
    augmentation: Option<(Augmentation, u64)>,
}

impl<const D: usize> Breeder<D> {
    /// A breeder that keeps the data set's order and its short last batch.
    pub fn new(batch_size: usize) -> Result<Self> {
        check_positive("the batch size", batch_size)?;
        Ok(Self { batch_size, seed: None, drop_last: false, augmentation: None })
    }

    /// Shuffles anew in every epoch.
    pub fn with_shuffle(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Whether to leave out a last batch that is short.
    pub fn with_drop_last(self, drop_last: bool) -> Self {
        Self { drop_last, ..self }
    }

    /// Makes training batches: items are [`augmented`](Item::augmented), then cropped and flipped. What happens to
    /// one depends on `seed`, the epoch and its index alone.
    pub fn with_augmentation(self, augmentation: Augmentation, seed: u64) -> Self {
        Self { augmentation: Some((augmentation, seed)), ..self }
    }

    /// The number of batches in an epoch over `samples` samples.
    pub fn batch_count(&self, samples: usize) -> usize {
        if self.drop_last { samples / self.batch_size } else { samples.div_ceil(self.batch_size) }
    }

    /// All batches of epoch 0, made in parallel. Together they are one more copy of the data.
    pub fn breed<B: Backend, I: Item>(
        &self,
        dataset: &(impl Dataset<I> + ?Sized),
        device: &B::Device,
    ) -> Result<Vec<Minibatch<B, D>>> {
        let format = self.format(dataset, 0)?;
        let order = self.order(dataset.len(), 0)?;
        let batches: Vec<_> = order
            .par_chunks(self.batch_size)
            .map(|indices| make::<B, I, D>(dataset, &format, indices, None, device))
            .collect();
        batches.into_iter().map(|batch| Ok(batch?.upload(device))).collect()
    }

    /// The batches of one epoch, each made when it is asked for.
    pub fn batches<B: Backend, I: Item, S: Dataset<I> + ?Sized>(
        &self,
        dataset: &S,
        epoch: usize,
        device: &B::Device,
    ) -> Result<impl ExactSizeIterator<Item = Result<Minibatch<B, D>>> + Send> {
        Ok(self.epoch(dataset, epoch, device)?.uploaded(identity))
    }

    /// The batches of one epoch, made two ahead on a thread of their own. The reader's thread puts them on the device.
    pub fn stream<B: Backend, I: Item + 'static, S: Dataset<I> + ?Sized + 'static>(
        &self,
        dataset: Arc<S>,
        epoch: usize,
        device: &B::Device,
    ) -> Result<impl ExactSizeIterator<Item = Result<Minibatch<B, D>>> + Send + use<B, I, S, D>> {
        Ok(self.epoch(dataset, epoch, device)?.uploaded(|source| Prefetcher::new(source, AHEAD)))
    }

    fn epoch<B: Backend, I: Item, H: Deref<Target: Dataset<I>>>(
        &self,
        dataset: H,
        epoch: usize,
        device: &B::Device,
    ) -> Result<Epoch<B, I, H, D>> {
        let format = self.format(&*dataset, epoch)?;
        let order = self.order(dataset.len(), epoch)?;
        let span = |start: usize| start..order.len().min(start.saturating_add(self.batch_size));
        let spans = (0..order.len()).step_by(self.batch_size).map(span).collect();
        Ok(Epoch::new(dataset, format, order, spans, device))
    }

    pub(super) fn format<I: Item>(&self, dataset: &(impl Dataset<I> + ?Sized), epoch: usize) -> Result<BatchFormat<D>> {
        check_positive("the number of samples", dataset.len())?;
        let first = fetch(dataset, 0)?;
        let mut format = BatchFormat::new(&first)?;
        format.augmenter = self.augmenter(epoch, first.sample().shape())?;
        Ok(format)
    }

    pub(super) fn augmenter(&self, epoch: usize, shape: &[usize]) -> Result<Option<Augmenter>> {
        self.augmentation.map(|(config, seed)| Augmenter::new(config, seed, epoch, shape)).transpose()
    }

    pub(super) fn batch_size(&self) -> usize {
        self.batch_size
    }

    /// The indices of the samples in the order in which this epoch takes them.
    pub(crate) fn order(&self, samples: usize, epoch: usize) -> Result<Vec<usize>> {
        if self.batch_count(samples) == 0 {
            let requirement = format!("at most the number of samples, {samples}, if the last batch is dropped");
            return Err(Error::invalid("the batch size", self.batch_size, requirement));
        }
        let mut order: Vec<usize> = (0..samples).collect();
        if let Some(seed) = self.seed {
            order.shuffle(&mut random::generator(seed, Purpose::Shuffle, epoch as u64));
        }
        order.truncate(self.batch_count(samples).saturating_mul(self.batch_size));
        Ok(order)
    }
}

/// In a `DataLoader`, the loader sets the size and the order, and errors index into the batch.
impl<B: Backend, I: Item, const D: usize> Batcher<B, I, Result<Minibatch<B, D>>> for Breeder<D> {
    fn batch(&self, items: Vec<I>, device: &B::Device) -> Result<Minibatch<B, D>> {
        check_positive("the number of samples", items.len())?;
        if self.augmentation.is_some() {
            return Err(Error::other(
                "a breeder cannot augment in a `DataLoader`, which tells it neither the epoch nor the index; use its `batches` or `stream` instead",
            ));
        }
        Ok(BatchFormat::<D>::new(&items[0])?
            .batch::<B>(&items, &Vec::from_iter(0..items.len()), None, device)?
            .upload(device))
    }
}
