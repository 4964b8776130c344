//! One batch of samples and targets, and how items become one.

use burn::{
    prelude::*,
    tensor::{DType, Element},
};
use rayon::prelude::*;

use super::{Entry, Item, augmentation::Augmenter};
use crate::{
    Error, Result,
    compute::{self, host},
    support::error::{check_positive, check_shape, size_of_shape},
};

/// The fewest values that are worth waking a thread for.
const GRAIN: usize = 1 << 16;

/// Samples and their targets, one row for each.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Minibatch<B: Backend, const D: usize> {
    /// `[size, features]` or `[size, channels, height, width]`.
    pub inputs: Tensor<B, D>,
    /// `[size, targets]`. Classes are one-hot, and unlabelled items have no columns.
    pub targets: Tensor<B, 2>,
}

impl<B: Backend, const D: usize> Minibatch<B, D> {
    /// A batch of your own making, with one target for each input.
    pub fn new(inputs: Tensor<B, D>, targets: Tensor<B, 2>) -> Result<Self> {
        check_shape("the batch of targets", &[inputs.dims()[0], targets.dims()[1]], &targets.dims())?;
        Ok(Self { inputs, targets })
    }

    /// The number of samples. The last batch of an epoch may have fewer than the others.
    pub fn size(&self) -> usize {
        self.inputs.dims()[0]
    }
}

/// The inputs and the targets of a batch that is not on its device yet.
pub(super) struct HostBatch([TensorData; 2]);

impl HostBatch {
    pub fn upload<B: Backend, const D: usize>(self, device: &B::Device) -> Minibatch<B, D> {
        let ([inputs, targets], home) = (self.0, compute::home::<B>(device));
        Minibatch { inputs: Tensor::from_data(inputs, home), targets: Tensor::from_data(targets, home) }
    }
}

/// The shapes that every item must have, taken from the first item, and how items are augmented.
#[derive(Clone, Debug)]
pub(super) struct BatchFormat<const D: usize> {
    sample: Vec<usize>,
    target: Vec<usize>,
    /// The shape of a batch of one sample.
    dims: [usize; D],
    pub augmenter: Option<Augmenter>,
}

impl<const D: usize> BatchFormat<D> {
    pub fn new(first: &impl Item) -> Result<Self> {
        const { assert!(D == 2 || D == 4, "a breeder makes dense batches (2) or image batches (4)") };
        let sample = first.sample().shape().to_vec();
        let target = first.target().shape().to_vec();
        check_positive("the size of sample 0", first.sample().width())?;
        let mut dims = [1; D];
        match sample.len() {
            _ if D == 2 => dims[1] = first.sample().width(),
            rank @ (2 | 3) => dims[D - rank..].copy_from_slice(&sample),
            _ => {
                return Err(Error::invalid(
                    "the shape of image 0",
                    format!("{sample:?}"),
                    "[channels, height, width] or [height, width]",
                ));
            }
        }
        Ok(Self { sample, target, dims, augmenter: None })
    }

    /// Makes the batch of `items`, whose indices are `indices`, in a spare batch's memory if that is free.
    pub fn batch<B: Backend>(
        &self,
        items: &[impl Item],
        indices: &[usize],
        spare: Option<Minibatch<B, D>>,
        device: &B::Device,
    ) -> Result<HostBatch> {
        let (samples, targets): (Vec<Entry<'_>>, Vec<Entry<'_>>) =
            items.iter().map(|item| (item.sample(), item.target())).unzip();
        for ((sample, target), index) in samples.iter().zip(&targets).zip(indices) {
            check_entry("sample", *index, sample, &self.sample)?;
            check_entry("target", *index, target, &self.target)?;
        }
        let mut dims = self.dims;
        dims[0] = items.len();
        let (spare_inputs, spare_targets) = spare.map(|spare| (spare.inputs, spare.targets)).unzip();
        let crops = self.augmenter.as_ref().map(|augmenter| (augmenter, indices));
        Ok(HostBatch([
            data(&samples, dims, crops, spare_inputs, device),
            data(&targets, [items.len(), targets[0].width()], None, spare_targets, device),
        ]))
    }
}

/// An error unless the entry has this shape, as many values as the shape needs, and a class that exists.
pub(super) fn check_entry(what: &str, index: usize, entry: &Entry<'_>, shape: &[usize]) -> Result<()> {
    check_shape(format_args!("{what} {index}"), shape, entry.shape())?;
    if size_of_shape(shape) != entry.width() {
        return Err(Error::shape(format!("the data of {what} {index}"), shape, &[entry.width()]));
    }
    match entry.class_index() {
        Some(class) if class >= entry.width() => {
            Err(Error::invalid(format!("the class of {what} {index}"), class, format!("below {}", entry.width())))
        }
        _ => Ok(()),
    }
}

/// An augmenter, and each entry's index in its data set.
type Crops<'a> = Option<(&'a Augmenter, &'a [usize])>;

/// Equally wide entries as the rows of one tensor.
#[inline(never)]
pub(super) fn matrix<B: Backend>(entries: &[Entry<'_>], device: &B::Device) -> Tensor<B, 2> {
    let dims = [entries.len(), entries[0].width()];
    Tensor::from_data(data::<B, 2>(entries, dims, None, None, device), compute::home::<B>(device))
}

#[inline(never)]
fn data<B: Backend, const D: usize>(
    entries: &[Entry<'_>],
    dims: [usize; D],
    crops: Crops<'_>,
    spare: Option<Tensor<B, D>>,
    device: &B::Device,
) -> TensorData {
    let length = dims.iter().product();
    match compute::home::<B>(device).1 {
        DType::F64 => TensorData::new(filled(vec![0.0f64; length], entries, crops), dims),
        _ => TensorData::new(filled(host::reuse(spare, length), entries, crops), dims),
    }
}

fn filled<E: Element>(mut values: Vec<E>, entries: &[Entry<'_>], crops: Crops<'_>) -> Vec<E> {
    let width = entries[0].width().max(1);
    let write = |(index, row): (usize, &mut [E])| {
        if let Some(upcoming) = entries.get(index + 2) {
            upcoming.prefetch();
        }
        entries[index].write(row);
        if let Some((augmenter, indices)) = crops {
            augmenter.apply(indices[index], row);
        }
    };
    // Handing work to the pool costs far more from a thread outside it.
    let grain = if rayon::current_thread_index().is_some() { GRAIN } else { 8 * GRAIN };
    if values.len() < 2 * grain {
        values.chunks_mut(width).enumerate().for_each(write);
    } else {
        values.par_chunks_mut(width).enumerate().with_min_len(GRAIN.div_ceil(width)).for_each(write);
    }
    values
}
