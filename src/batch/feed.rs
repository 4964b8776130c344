//! The batches of a fit: this rank's shard of each, cut on the device if the data set fits there.

use std::{marker::PhantomData, ops::Range};

use burn::{data::dataset::Dataset, prelude::*};

use super::{DenseBreeder, Item, Minibatch, breeder::Epoch, fetch};
use crate::{Error, Result, cluster::Cluster, kernel};

/// The samples that are read twice, to see whether they change.
const PROBES: usize = 256;

/// Each shard, and whether it is empty. One row then stands in, since every rank must take the step.
pub(crate) type Batches<'a, B> = Box<dyn ExactSizeIterator<Item = Result<(Minibatch<B, 2>, bool)>> + Send + 'a>;

pub(crate) struct Feed<'a, B: Backend, I, S: ?Sized> {
    breeder: DenseBreeder,
    dataset: &'a S,
    cluster: Cluster,
    device: B::Device,
    /// All samples, as one batch.
    resident: Option<Minibatch<B, 2>>,
    item: PhantomData<fn() -> I>,
}

impl<'a, B: Backend, I: Item, S: Dataset<I> + ?Sized> Feed<'a, B, I, S> {
    pub fn new(breeder: DenseBreeder, dataset: &'a S, cluster: &Cluster, device: &B::Device) -> Result<Self> {
        let (first, dtype) = (fetch(dataset, 0)?, kernel::home::<B>(device).1);
        let row_bytes = (first.sample().width() + first.target().width()) * dtype.size();
        let fits = (dataset.len() as u64).saturating_mul(row_bytes as u64)
            <= kernel::select::<B>(dtype).resident_bytes(device);
        let keep = fits && is_fixed(dataset)?;
        let resident = if keep { DenseBreeder::new(dataset.len())?.breed(dataset, device)?.pop() } else { None };
        Ok(Self { breeder, dataset, cluster: cluster.clone(), device: device.clone(), resident, item: PhantomData })
    }

    /// The batches of an epoch, after the first `skipped`. Their order is the same wherever the data lies.
    pub fn batches(&self, epoch: usize, skipped: usize) -> Result<Batches<'_, B>> {
        let order = self.breeder.order(self.dataset.len(), epoch)?;
        let (mut own, mut spans, mut empty) = (Vec::new(), Vec::new(), Vec::new());
        for batch in order.chunks(self.breeder.batch_size()).skip(skipped) {
            let (shard, start) = (self.cluster.shard(batch.len()), own.len());
            empty.push(shard.is_empty());
            own.extend(if shard.is_empty() { &batch[..1] } else { &batch[shard] });
            spans.push(start..own.len());
        }
        let Some(resident) = self.resident.as_ref().filter(|_| !own.is_empty()) else {
            let batches = Epoch::<B, I, _, 2>::new(self.dataset, own, spans, 0, &self.device)?;
            return Ok(Box::new(batches.zip(empty).map(|(batch, empty)| Ok((batch?, empty)))));
        };
        Ok(cut(resident, &own, spans, empty))
    }
}

/// The batches that are these spans of `order`, from samples that lie on the device.
#[inline(never)]
fn cut<'a, B: Backend>(
    all: &'a Minibatch<B, 2>,
    order: &[usize],
    spans: Vec<Range<usize>>,
    empty: Vec<bool>,
) -> Batches<'a, B> {
    let indices = TensorData::new(order.iter().map(|&index| index as i64).collect(), [order.len()]);
    let order = Tensor::<B, 1, Int>::from_data(indices, &all.inputs.device());
    Box::new(spans.into_iter().zip(empty).map(move |(span, empty)| {
        let rows = order.clone().slice(span.clone());
        let pick = |all: &Tensor<B, 2>| match all.dims()[1] {
            0 => Tensor::empty([span.len(), 0], &all.device()),
            _ => all.clone().select(0, rows.clone()),
        };
        Ok((Minibatch { inputs: pick(&all.inputs), targets: pick(&all.targets) }, empty))
    }))
}

/// A data set that augments its samples gives other ones each time, and must be asked in every epoch.
fn is_fixed<I: Item>(dataset: &(impl Dataset<I> + ?Sized)) -> Result<bool> {
    for index in (0..dataset.len()).cycle().take(PROBES) {
        if fetch(dataset, index)?.sample().to_vec() != fetch(dataset, index)?.sample().to_vec() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// A fit can go on only with the data set that it began with.
pub(crate) fn check_same_length(then: usize, now: usize) -> Result<()> {
    if then == now {
        Ok(())
    } else {
        Err(Error::invalid("the number of samples", now, format!("{then}, as when the fit began")))
    }
}

/// What ranks compare to see that they hold the same data.
pub(crate) fn first_samples<I: Item>(dataset: &(impl Dataset<I> + ?Sized)) -> Vec<Vec<f64>> {
    let count = if is_fixed(dataset).unwrap_or(false) { 16 } else { 0 };
    (0..count).map_while(|index| dataset.get(index)).map(|item| item.sample().to_vec()).collect()
}
