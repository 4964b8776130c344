//! Series of unequal length, bred into padded sequences.

use burn::{data::dataset::Dataset, prelude::*};
use rand::seq::SliceRandom;

use super::{
    DenseBreeder, Entry, Item, Sequence, checks, fetch,
    fill::check_allocation,
    minibatch::{check_entry, matrix},
};
use crate::{
    Error, Result,
    compute::random::{self, Purpose},
    support::error::check_positive,
};

/// A series of frames, perhaps with a class. Any [`Item`] with `[frames, features]` samples serves as well.
#[derive(Clone, Debug)]
pub struct Series {
    values: Vec<f64>,
    shape: [usize; 2],
    class: Option<[usize; 2]>,
}

impl Series {
    /// Frames of `features` values each, laid end to end.
    pub fn new(values: Vec<f64>, features: usize) -> Result<Self> {
        let frames = super::Samples::new(values.clone(), &[features])?.count();
        Ok(Self { values, shape: [frames, features], class: None })
    }

    /// The same series, as class `index` of `count`.
    pub fn with_class(self, index: usize, count: usize) -> Self {
        Self { class: Some([index, count]), ..self }
    }
}

impl Item for Series {
    fn sample(&self) -> Entry<'_> {
        Entry::new(&self.values).with_shape(&self.shape)
    }

    fn target(&self) -> Entry<'_> {
        self.class.map_or(Entry::new::<u8>(&[]), |[index, count]| Entry::class(index, count))
    }
}

/// A batch of series, padded with zeros to the longest.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Padded<B: Backend> {
    /// `[steps, batch, features]`
    pub sequence: Sequence<B>,
    /// Each series' own number of steps.
    pub lengths: Vec<usize>,
    /// `[steps, batch]`: 1 within a series and 0 in its padding.
    pub mask: Tensor<B, 2>,
    /// `[batch, targets]`
    pub targets: Tensor<B, 2>,
    /// Each series' index in the data set.
    pub indices: Vec<usize>,
}

impl<B: Backend> Padded<B> {
    /// The mask of one step as a column, `[batch, 1]`.
    pub fn mask_at(&self, step: usize) -> Result<Tensor<B, 2>> {
        crate::support::error::check_index("step", step, self.sequence.len())?;
        Ok(self.mask.clone().narrow(0, step, 1).transpose())
    }

    /// [`Sequence::check_sums_to_one`], passing over the padding.
    pub fn check_sums_to_one(&self) -> Result<()> {
        let batch = self.lengths.len();
        checks::sums_to_one(self.sequence.values(), &["step", "sample"], |at| at / batch < self.lengths[at % batch])
    }
}

/// Makes [`Padded`] batches from items whose samples are `[frames, features]`.
#[derive(Clone, Copy, Debug)]
pub struct SeriesBreeder {
    batch_size: usize,
    seed: Option<u64>,
    bucketed: bool,
}

impl SeriesBreeder {
    /// A breeder that keeps the data set's order.
    pub fn new(batch_size: usize) -> Result<Self> {
        check_positive("the batch size", batch_size)?;
        Ok(Self { batch_size, seed: None, bucketed: false })
    }

    /// Shuffles anew in every epoch.
    pub fn with_shuffle(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Whether to put series of similar length into one batch, which needs less padding.
    pub fn with_buckets(self, bucketed: bool) -> Self {
        Self { bucketed, ..self }
    }

    /// The batches of one epoch.
    pub fn breed<B: Backend, I: Item>(
        &self,
        dataset: &(impl Dataset<I> + ?Sized),
        epoch: usize,
        device: &B::Device,
    ) -> Result<Vec<Padded<B>>> {
        check_positive("the number of series", dataset.len())?;
        let items = (0..dataset.len()).map(|index| fetch(dataset, index)).collect::<Result<Vec<I>>>()?;
        let (first, target) = (items[0].sample(), items[0].target());
        let &[_, features @ 1..=usize::MAX] = first.shape() else {
            return Err(Error::invalid("the shape of series 0", format!("{:?}", first.shape()), "[frames, features]"));
        };
        let length = |index: usize| items[index].sample().shape().first().copied().unwrap_or(0);
        for (index, item) in items.iter().enumerate() {
            check_entry("series", index, &item.sample(), &[length(index).max(1), features])?;
            check_entry("target", index, &item.target(), target.shape())?;
        }

        let mut breeder = DenseBreeder::new(self.batch_size)?;
        if let Some(seed) = self.seed {
            breeder = breeder.with_shuffle(seed);
        }
        let mut order = breeder.order(items.len(), epoch)?;
        if self.bucketed {
            order.sort_by_key(|&index| length(index));
        }
        let mut batches: Vec<&[usize]> = order.chunks(self.batch_size).collect();
        if let Some(seed) = self.seed.filter(|_| self.bucketed) {
            batches.shuffle(&mut random::generator(seed, Purpose::Buckets, epoch as u64));
        }
        batches.into_iter().map(|indices| pad(&items, indices, features, device)).collect()
    }
}

fn pad<B: Backend>(items: &[impl Item], indices: &[usize], features: usize, device: &B::Device) -> Result<Padded<B>> {
    let lengths: Vec<usize> = indices.iter().map(|&index| items[index].sample().shape()[0]).collect();
    let steps = lengths.iter().copied().max().unwrap_or(0);
    let batch = indices.len();
    let mut values = vec![0.0f64; check_allocation::<B>(&[batch, steps, features])?];
    for (row, &index) in values.chunks_mut(steps * features).zip(indices) {
        items[index].sample().write(row);
    }
    let mask: Vec<f32> =
        (0..steps).flat_map(|step| lengths.iter().map(move |&length| f32::from(step < length))).collect();
    let targets: Vec<Entry<'_>> = indices.iter().map(|&index| items[index].target()).collect();
    let home = crate::compute::home::<B>(device);
    Ok(Padded {
        sequence: Sequence::from_batch_major(Tensor::from_data(
            TensorData::new(values, [batch, steps, features]),
            home,
        )),
        mask: Tensor::from_data(TensorData::new(mask, [steps, batch]), home),
        targets: matrix(&targets, device),
        lengths,
        indices: indices.to_vec(),
    })
}
