//! Loss and accuracy over many batches.

use burn::{prelude::*, tensor::activation::log_sigmoid};
use serde::{Deserialize, Serialize};

use crate::{
    cluster::Cluster,
    compute::{self, Buffer, CallContext, Kernels, Matrix},
    nn::config::{Objective, Output},
};

/// The loss and the accuracy, as means over samples, so that a short batch counts by its size.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Metrics {
    /// The [output loss](Output) of one sample.
    pub loss: f64,
    /// The share of samples whose largest prediction is the target's class. `None` for regression.
    pub accuracy: Option<f64>,
}

/// Accumulates the loss and the number of correct predictions. The sums stay on the device until they are read.
pub(crate) struct Tally<B: Backend> {
    objective: Objective,
    classifies: bool,
    scratch: Buffer<B>,
    /// The summed loss and hits that are still on the device.
    unread: Option<[Matrix<B>; 2]>,
    unread_samples: usize,
    pub sums: Sums,
}

/// The totals that have been read from the device. A checkpoint holds those of an unfinished epoch.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Sums {
    loss: f64,
    hits: f64,
    samples: usize,
}

impl<B: Backend> Tally<B> {
    pub fn new(objective: Objective, classifies: bool) -> Self {
        Self {
            objective,
            classifies,
            scratch: Buffer::default(),
            unread: None,
            unread_samples: 0,
            sums: Sums::default(),
        }
    }

    #[inline(never)]
    pub fn add(&mut self, prediction: &Matrix<B>, target: &Matrix<B>) {
        let kernels = compute::select::<B>(prediction.dtype());
        let loss = self.objective.loss(kernels, &mut self.scratch, target, prediction);
        let hits = if self.classifies { kernels.count_agreements(prediction, target) } else { loss.zeros_like() };
        self.unread = Some(match self.unread.take() {
            Some([losses, earlier_hits]) => [losses + loss, earlier_hits + hits],
            None => [loss, hits],
        });
        self.unread_samples += prediction.dims()[0];
    }

    /// The means over all ranks. All ranks must call this together.
    #[inline(never)]
    pub fn read(&mut self, cluster: &Cluster) -> Metrics {
        let mut read =
            self.unread.take().map_or(vec![0.0; 2], |unread| compute::to_f64s(Tensor::cat(unread.into(), 0)));
        read.push(std::mem::take(&mut self.unread_samples) as f64);
        cluster.sum(&mut read);
        self.sums.loss += read[0];
        self.sums.hits += read[1];
        self.sums.samples += read[2] as usize;
        let Sums { loss, hits, samples } = self.sums;
        Metrics { loss: loss / samples as f64, accuracy: self.classifies.then(|| hits / samples as f64) }
    }
}

impl Objective {
    /// The loss, summed over the batch.
    pub fn loss<B: Backend>(
        &self,
        kernels: &dyn Kernels<B>,
        scratch: &mut Buffer<B>,
        target: &Matrix<B>,
        prediction: &Matrix<B>,
    ) -> Matrix<B> {
        if let Some(custom) = &self.custom_loss {
            let code = custom.code.function::<B>().expect("the loss was checked for its code");
            return code(vec![prediction.clone(), target.clone()], CallContext { seed: 0, tracks: false })
                .expect("a loss returns no error")
                .remove(1);
        }
        let smooth = self.weighing().map_or_else(|| target.clone(), |weighing| weighing.smooth(target.clone()));
        let weighted = match self.weights((&target.device(), target.dtype())) {
            Some(weights) => smooth.clone() * weights,
            None => smooth.clone(),
        };
        match self.output {
            Output::CrossEntropy => kernels.cross_entropy(&weighted, prediction),
            Output::Sigmoid => {
                let absent = (smooth - 1.0) * log_sigmoid(-prediction.clone());
                (absent - weighted * log_sigmoid(prediction.clone())).sum().unsqueeze()
            }
            Output::Squared => {
                kernels.subtract(scratch, target, prediction);
                kernels.sum_squares(scratch.get()) * 0.5
            }
        }
    }
}
