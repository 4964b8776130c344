//! One epoch's batches: made on the host, and put on the device by the thread that reads them.

use std::{
    collections::VecDeque,
    marker::PhantomData,
    ops::{Deref, Range},
    sync::mpsc::{Receiver, Sender, channel},
};

use burn::{data::dataset::Dataset, prelude::*};

use super::{
    Item, Minibatch,
    minibatch::{BatchFormat, HostBatch},
};
use crate::{
    Error, Result,
    compute::{self, host},
};

/// The item at `index`, which must be below the length of the data set.
pub(crate) fn fetch<I>(dataset: &(impl Dataset<I> + ?Sized), index: usize) -> Result<I> {
    dataset.get(index).ok_or_else(|| {
        Error::other(format!("item {index} is missing, although the data set says that it has {} items", dataset.len()))
    })
}

/// The batch of the items at `indices`, in the memory of `spare` if that is free.
pub(super) fn make<B: Backend, I: Item, const D: usize>(
    dataset: &(impl Dataset<I> + ?Sized),
    format: &BatchFormat<D>,
    indices: &[usize],
    spare: Option<Minibatch<B, D>>,
    device: &B::Device,
) -> Result<HostBatch> {
    let item = |&index: &usize| {
        let item = fetch(dataset, index)?;
        Ok(format.augmenter.and_then(|augmenter| item.augmented(augmenter.draw(index))).unwrap_or(item))
    };
    let items = indices.iter().map(item).collect::<Result<Vec<I>>>()?;
    format.batch(&items, indices, spare, device)
}

/// Makes one batch of the items in each span of `order`.
pub(super) struct Epoch<B: Backend, I, H, const D: usize> {
    dataset: H,
    format: BatchFormat<D>,
    order: Vec<usize>,
    spans: std::vec::IntoIter<Range<usize>>,
    /// Earlier batches. Once the reader has let go of one, its memory serves the next.
    spares: Option<Receiver<Minibatch<B, D>>>,
    device: B::Device,
    item: PhantomData<fn() -> I>,
}

impl<B: Backend, I, H, const D: usize> Epoch<B, I, H, D> {
    pub fn new(
        dataset: H,
        format: BatchFormat<D>,
        order: Vec<usize>,
        spans: Vec<Range<usize>>,
        device: &B::Device,
    ) -> Self {
        Self {
            dataset,
            format,
            order,
            spans: spans.into_iter(),
            spares: None,
            device: device.clone(),
            item: PhantomData,
        }
    }

    /// The batches on the device. `run` may move their making to another thread.
    pub fn uploaded<S>(self, run: impl FnOnce(Self) -> S) -> Uploads<S, B, D> {
        let ((sender, spares), device) = (channel(), self.device.clone());
        Uploads { source: run(Self { spares: Some(spares), ..self }), recent: VecDeque::new(), spares: sender, device }
    }
}

impl<B: Backend, I: Item, H: Deref<Target: Dataset<I>>, const D: usize> Iterator for Epoch<B, I, H, D> {
    type Item = Result<HostBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.nth(0)
    }

    fn nth(&mut self, skipped: usize) -> Option<Self::Item> {
        let indices = &self.order[self.spans.nth(skipped)?];
        let spare = self.spares.as_ref().and_then(|spares| spares.try_recv().ok());
        Some(make(&*self.dataset, &self.format, indices, spare, &self.device))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.spans.size_hint()
    }
}

impl<B: Backend, I: Item, H: Deref<Target: Dataset<I>>, const D: usize> ExactSizeIterator for Epoch<B, I, H, D> {}

/// Puts batches on the device as they are read. On a GPU each thread has its own stream, and CubeCL would let a later
/// upload of another thread overwrite a batch that the reader's stream has yet to use.
pub(super) struct Uploads<S, B: Backend, const D: usize> {
    source: S,
    /// The last batches, if their memory is the host's.
    recent: VecDeque<Minibatch<B, D>>,
    spares: Sender<Minibatch<B, D>>,
    device: B::Device,
}

impl<S: Iterator<Item = Result<HostBatch>>, B: Backend, const D: usize> Iterator for Uploads<S, B, D> {
    type Item = Result<Minibatch<B, D>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.nth(0)
    }

    fn nth(&mut self, skipped: usize) -> Option<Self::Item> {
        // The reader usually still holds one batch while it asks for the next.
        for spare in self.recent.drain(..self.recent.len().saturating_sub(1)) {
            // A source that has ended needs none.
            drop(self.spares.send(spare));
        }
        let batch = self.source.nth(skipped)?.map(|batch| batch.upload(&self.device));
        if host::holds::<B>(compute::home::<B>(&self.device).1) {
            self.recent.extend(batch.as_ref().ok().cloned());
        }
        Some(batch)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.source.size_hint()
    }
}

impl<S: ExactSizeIterator<Item = Result<HostBatch>>, B: Backend, const D: usize> ExactSizeIterator
    for Uploads<S, B, D>
{
}
