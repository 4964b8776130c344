//! Loss and accuracy over many batches.

use burn::{data::dataset::Dataset, prelude::*};
use serde::{Deserialize, Serialize};

use super::{KppcNetwork, Output};
use crate::kernel::host::lift;
use crate::{
    Error, Result,
    batch::{self, DenseBreeder, Item},
    cluster::Cluster,
    error::check_shape,
    kernel::{self, Buffer, Matrices},
};

/// Rows in a batch when nothing is learned from it.
const EVALUATION_BATCH: usize = 500;

/// Means over samples, so a short batch counts by its size.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Metrics {
    /// The [output loss](Output) of one sample.
    pub loss: f64,
    /// The share of samples whose largest prediction is the target's class. `None` for regression.
    pub accuracy: Option<f64>,
}

/// Sums of the loss and of the hits. They stay on the device until they are read.
pub(super) struct Tally<B: Backend> {
    output: Output,
    classifies: bool,
    scratch: Buffer<B>,
    unread: Option<[Matrices<B>; 2]>,
    unread_samples: usize,
    pub sums: Sums,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Sums {
    loss: f64,
    hits: f64,
    samples: usize,
}

impl<B: Backend> Tally<B> {
    pub fn new(output: Output, classifies: bool) -> Self {
        Self { output, classifies, scratch: Buffer::default(), unread: None, unread_samples: 0, sums: Sums::default() }
    }

    /// Accuracy is counted if the output or the data set's targets speak of classes.
    pub fn for_dataset<I: Item>(output: Output, dataset: &(impl Dataset<I> + ?Sized)) -> Result<Self> {
        crate::error::check_positive("the number of samples", dataset.len())?;
        let labelled = batch::fetch(dataset, 0)?.target().class_index().is_some();
        Ok(Self::new(output, labelled || output == Output::CrossEntropy))
    }

    pub fn add(&mut self, prediction: &Matrices<B>, target: &Matrices<B>) {
        let kernels = kernel::select::<B>(prediction.dtype());
        let loss = self.output.loss(kernels, &mut self.scratch, target, prediction);
        let hits = if self.classifies { kernels.count_agreements(prediction, target) } else { loss.zeros_like() };
        self.unread = Some(match self.unread.take() {
            Some([losses, earlier_hits]) => [losses + loss, earlier_hits + hits],
            None => [loss, hits],
        });
        self.unread_samples += prediction.dims()[1];
    }

    /// The means over all ranks, which must ask together.
    pub fn read(&mut self, cluster: &Cluster) -> Metrics {
        let mut read = self.unread.take().map_or(vec![0.0; 2], |unread| kernel::to_f64s(Tensor::cat(unread.into(), 0)));
        read.push(std::mem::take(&mut self.unread_samples) as f64);
        cluster.sum(&mut read);
        self.sums.loss += read[0];
        self.sums.hits += read[1];
        self.sums.samples += read[2] as usize;
        let Sums { loss, hits, samples } = self.sums;
        Metrics { loss: loss / samples as f64, accuracy: self.classifies.then(|| hits / samples as f64) }
    }
}

impl<B: Backend> KppcNetwork<B> {
    /// The loss and accuracy of [`forward`](Self::forward) on a data set.
    pub fn evaluate<I: Item>(&self, dataset: &(impl Dataset<I> + ?Sized)) -> Result<Metrics> {
        self.check_shapes()?;
        let device = self.device();
        let mut tally = Tally::<B>::for_dataset(self.config.output, dataset)?;
        self.config.check_fits(&batch::fetch(dataset, 0)?)?;
        for batch in DenseBreeder::new(EVALUATION_BATCH)?.batches::<B, I, _>(dataset, 0, &device)? {
            let batch = batch?;
            tally.add(&self.infer(batch.inputs), &lift(batch.targets));
        }
        match tally.read(&Cluster::alone()) {
            metrics if metrics.loss.is_finite() => Ok(metrics),
            metrics => Err(Error::invalid(
                "the loss",
                metrics.loss,
                "finite: look for NaN or huge values in the data and the weights",
            )),
        }
    }
}

impl super::KppcNetworkConfig {
    pub(super) fn check_fits(&self, item: &impl Item) -> Result<()> {
        check_shape("a flattened sample", &[self.layers[0].d_input], &[item.sample().width()])?;
        check_shape("a target", &[self.d_target()], &[item.target().width()])
    }
}
