//! The record of a fit, and its position for resuming.

use serde::{Deserialize, Serialize};

use super::{FitConfig, Warning};
use crate::nn::model::{Metrics, Sums};

/// Fewer samples than this give batch norm no usable statistics.
const FEW_SAMPLES: usize = 16;

/// The results of one epoch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Epoch {
    /// The metrics on the training batches, each measured before the network learned from it.
    pub train: Metrics,
    /// The metrics on the held-out set after the epoch.
    pub held_out: Option<Metrics>,
    /// Each layer's energy after settling, on the epoch's last batch.
    pub energies: Vec<f64>,
    /// The training time up to here, without evaluation and callbacks.
    pub train_seconds: f64,
}

/// The record of a fit, as far as it has come.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The finished epochs.
    pub epochs: Vec<Epoch>,
    /// The number of steps taken so far.
    pub steps: usize,
    /// The number of steps in the whole fit.
    pub total_steps: usize,
    /// The training time, without evaluation and callbacks.
    pub train_seconds: f64,
    /// A warning if the finished fit looks like a failure, though it did not diverge.
    #[serde(default)]
    pub warning: Option<Warning>,
    /// The loss of the first batch, against which divergence is measured.
    pub(super) first_loss: Option<f64>,
    /// The summed loss and hits of the unfinished epoch.
    pub(super) sums: Sums,
}

impl Report {
    pub(super) fn new(total_steps: usize) -> Self {
        Self {
            epochs: Vec::new(),
            steps: 0,
            total_steps,
            train_seconds: 0.0,
            warning: None,
            first_loss: None,
            sums: Sums::default(),
        }
    }
}

/// Everything that is needed to continue a fit. The order of the samples follows from the seed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Position {
    pub config: FitConfig,
    pub samples: usize,
    /// Whether each epoch leaves out its short last batch.
    #[serde(default)]
    pub drops_last: bool,
    pub report: Report,
}

impl Position {
    /// The position at the start of a fit.
    ///
    /// Batch norm's statistics of a handful of samples are mostly noise, which would enter both the step and the
    /// running statistics. So a network that `measures_batches` leaves out such a short last batch. Shuffling puts
    /// other samples into that batch in every epoch.
    pub fn new(config: FitConfig, samples: usize, measures_batches: bool) -> Self {
        let last = samples % config.batch_size;
        let is_too_short = last == 1 || 2 * last < config.batch_size && last < FEW_SAMPLES;
        let drops_last = measures_batches && samples > config.batch_size && is_too_short;
        let mut position = Self { config, samples, drops_last, report: Report::new(0) };
        position.report.total_steps = position.steps_in_epoch().saturating_mul(config.epochs);
        position
    }

    /// The number of rows in a full batch.
    pub fn rows(&self) -> usize {
        self.config.batch_size.min(self.samples)
    }

    /// Whether the next step is one of those in which the hidden layers wait for their readouts.
    pub fn holds_hidden(&self) -> bool {
        (self.report.steps as f64) < (self.config.readouts_first * self.report.total_steps as f64).round()
    }

    pub fn steps_in_epoch(&self) -> usize {
        if self.drops_last {
            self.samples / self.config.batch_size
        } else {
            self.samples.div_ceil(self.config.batch_size)
        }
    }
}
