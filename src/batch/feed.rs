//! The batches of a fit: this rank's shard of each, cut on the device if the data set fits there.

use std::{any::TypeId, marker::PhantomData, ops::Range};

use burn::{data::dataset::Dataset, prelude::*};

use super::{
    DenseBreeder, Draw, Examples, Item, Minibatch,
    augmentation::{Augmenter, vector},
    epoch::Epoch,
    fetch,
};
use crate::{Error, Result, cluster::Cluster, compute};

/// The number of samples that ranks compare, to see that they hold the same data.
const COMPARED: usize = 16;
/// The number of samples that are read twice, to see whether a data set changes from one reading to the next.
const PROBES: usize = 256;

/// This rank's shards of an epoch's batches. A shard may have no rows, since every rank must take every step.
pub(crate) type Batches<'a, B> = Box<dyn ExactSizeIterator<Item = Result<Minibatch<B, 2>>> + Send + 'a>;

pub(crate) struct Feed<'a, B: Backend, I, S: ?Sized> {
    breeder: DenseBreeder,
    dataset: &'a S,
    cluster: Cluster,
    device: B::Device,
    /// The shape of a sample.
    shape: Vec<usize>,
    /// The widths of a sample and of a target.
    widths: [usize; 2],
    /// All samples as one batch on the device, if they are kept there.
    resident: Option<Minibatch<B, 2>>,
    item: PhantomData<fn() -> I>,
}

impl<'a, B: Backend, I: Item, S: Dataset<I> + ?Sized> Feed<'a, B, I, S> {
    pub fn new(breeder: DenseBreeder, dataset: &'a S, cluster: &Cluster, device: &B::Device) -> Result<Self> {
        let capacity = compute::select::<B>(compute::home::<B>(device).1).resident_bytes(device);
        Self::with_capacity(capacity, breeder, dataset, cluster.clone(), device.clone())
    }

    /// Keeps the data set on the device if it takes at most `capacity` bytes.
    fn with_capacity(
        capacity: u64,
        breeder: DenseBreeder,
        dataset: &'a S,
        cluster: Cluster,
        device: B::Device,
    ) -> Result<Self> {
        let first = fetch(dataset, 0)?;
        let (_, dtype) = compute::home::<B>(&device);
        let widths = [first.sample().width(), first.target().width()];
        let fits = (dataset.len() as u64).saturating_mul(((widths[0] + widths[1]) * dtype.size()) as u64) <= capacity;
        let keep = fits && never_changes::<I, S>(&first);
        let resident = if keep { DenseBreeder::new(dataset.len())?.breed(dataset, &device)?.pop() } else { None };
        let shape = first.sample().shape().to_vec();
        Ok(Self { breeder, dataset, cluster, device, shape, widths, resident, item: PhantomData })
    }

    /// The batches of an epoch, after the first `skipped`. They are the same wherever the data lies.
    pub fn batches(&self, epoch: usize, skipped: usize) -> Result<Batches<'_, B>> {
        let order = self.breeder.order(self.dataset.len(), epoch)?;
        let batches = order.chunks(self.breeder.batch_size()).skip(skipped);
        let count = batches.len();
        let mut indices = Vec::new();
        let mut spans = Vec::new();
        // Only the last batch can be smaller than the others, so no shard with rows follows one without.
        for shard in batches.map(|batch| &batch[self.cluster.shard(batch.len())]).filter(|shard| !shard.is_empty()) {
            spans.push(indices.len()..indices.len() + shard.len());
            indices.extend(shard);
        }
        let mut shards: Batches<'_, B> = match self.resident.as_ref().filter(|_| !indices.is_empty()) {
            Some(resident) => cut(resident, &indices, spans, self.breeder.augmenter(epoch, &self.shape)?),
            None => {
                let format = self.breeder.format(self.dataset, epoch)?;
                Box::new(
                    Epoch::<B, I, _, 2>::new(self.dataset, format, indices, spans, &self.device)
                        .uploaded(std::convert::identity),
                )
            }
        };
        let empty = move || {
            let [inputs, targets] = self.widths.map(|width| Tensor::empty([0, width], &self.device));
            Ok(Minibatch { inputs, targets })
        };
        Ok(Box::new((0..count).map(move |_| shards.next().unwrap_or_else(empty))))
    }
}

/// Whether one copy of the data set serves every epoch. Reading it cannot prove that, since it may change later or
/// seldom. So this is true only of [`Examples`] without a hook.
fn never_changes<I: Item, S: ?Sized>(first: &I) -> bool {
    typeid::of::<S>() == TypeId::of::<Examples>() && first.augmented(Draw { epoch: 0, index: 0, seed: 0 }).is_none()
}

/// The batches that are these spans of `order`, from samples that lie on the device.
#[inline(never)]
fn cut<'a, B: Backend>(
    all: &'a Minibatch<B, 2>,
    order: &[usize],
    spans: Vec<Range<usize>>,
    augmenter: Option<Augmenter>,
) -> Batches<'a, B> {
    let device = all.inputs.device();
    let gather = augmenter.and_then(|augmenter| augmenter.on_device::<B>(order, &device));
    let order = vector::<B>(order.iter().copied(), &device);
    Box::new(spans.into_iter().map(move |span| {
        let rows = order.clone().slice(span.clone());
        let pick = |all: &Tensor<B, 2>| match all.dims()[1] {
            0 => Tensor::empty([span.len(), 0], &device),
            _ => all.clone().select(0, rows.clone()),
        };
        let mut inputs = pick(&all.inputs);
        if let Some(gather) = &gather {
            inputs = gather.apply(span.clone(), inputs);
        }
        Ok(Minibatch { inputs, targets: pick(&all.targets) })
    }))
}

/// An error unless a resumed fit has as many samples `now` as it began with.
pub(crate) fn check_same_length(then: usize, now: usize) -> Result<()> {
    if then == now {
        Ok(())
    } else {
        Err(Error::invalid("the number of samples", now, format!("{then}, as when the fit began")))
    }
}

/// The samples that ranks compare to see that they hold the same data. There are none if each reading gives other values.
pub(crate) fn first_samples<I: Item>(dataset: &(impl Dataset<I> + ?Sized)) -> Vec<Vec<f64>> {
    let read = |index: usize| dataset.get(index).map(|item| item.sample().to_vec());
    let repeats = (0..dataset.len()).cycle().take(PROBES).all(|index| read(index) == read(index));
    (0..if repeats { COMPARED } else { 0 }).map_while(read).collect()
}

#[cfg(all(test, any(feature = "ndarray", feature = "flex", feature = "_gpu")))]
mod tests {
    use burn::data::dataset::transform::SamplerDataset;

    use super::*;
    use crate::{
        DefaultBackend as B,
        batch::{Augmentation, Example, Samples},
    };

    fn images() -> Examples {
        let samples = Samples::new((1..=23 * 40).map(|value| value as f32).collect(), &[2, 4, 5]).unwrap();
        Examples::labeled(samples, (0..23).map(|index| index % 3).collect(), 0..3).unwrap()
    }

    fn feed<S: Dataset<Example>>(capacity: u64, dataset: &S, augmentation: Augmentation) -> Feed<'_, B, Example, S> {
        let breeder = DenseBreeder::new(5).unwrap().with_shuffle(1).with_augmentation(augmentation, 2);
        Feed::with_capacity(capacity, breeder, dataset, Cluster::alone(), Default::default()).unwrap()
    }

    #[test]
    fn the_device_makes_the_batches_of_the_host() {
        let images = images();
        for (flip, padding) in [(false, 0), (true, 0), (true, 3)] {
            let augmentation = Augmentation::new().with_flip(flip).with_padding(padding);
            let [host, device] = [0, u64::MAX].map(|capacity| {
                let feed = feed(capacity, &images, augmentation);
                assert_eq!(feed.resident.is_some(), capacity > 0);
                let batches = [(0, 0), (3, 2)].map(|(epoch, skipped)| feed.batches(epoch, skipped).unwrap());
                let tensors = batches.into_iter().flatten().map(Result::unwrap);
                tensors.map(|batch| [batch.inputs, batch.targets].map(compute::to_f64s)).collect::<Vec<_>>()
            });
            assert_eq!(host.len(), 5 + 3);
            assert_eq!(device, host, "{augmentation:?}");
        }
    }

    #[test]
    fn a_data_set_that_may_change_is_not_kept_on_the_device() {
        let late = images().with_hook(|sample, draw| sample[0] += f64::from(draw.epoch > 5));
        assert!(feed(u64::MAX, &late, Augmentation::new()).resident.is_none());
        // Its items are those of the crate's own data set, and here they even repeat.
        let sampled = SamplerDataset::new(images().select(&[0]).unwrap(), 9);
        assert!(feed(u64::MAX, &sampled, Augmentation::new()).resident.is_none());
    }
}
