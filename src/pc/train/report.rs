//! The settings of a fit, and its record.

use burn::data::dataset::Dataset;
use serde::{Deserialize, Serialize};

use crate::{
    Result, Schedule,
    batch::{Augmentation, Item},
    nn::{
        config::KppcNetworkConfig,
        model::{Metrics, Sums, survey},
    },
    support::config::config,
};

/// A run is near chance if it has covered less than this share of the way from a constant's result to a perfect one.
const NEAR_CHANCE: f64 = 0.1;
/// It is far below its best epoch if it has lost more than this share of that way.
const FAR_BELOW: f64 = 0.08;

/// It overfits if it has come further on the training set than on the held-out one, by more than this share.
const OVERFITTING: f64 = 0.2;

/// Fewer samples than this give batch norm no usable statistics.
const FEW_SAMPLES: usize = 16;

config! {
    /// Settings of [`Trainer::fit`](super::Trainer::fit).
    #[derive(Copy, Debug, PartialEq)]
    pub struct FitConfig {} defaults {
        /// Passes over the training set.
        pub epochs: usize = 20,
        /// Rows in a batch. The last of an epoch may have fewer. Under batch norm it is left out if it has only a few.
        pub batch_size: usize = 64,
        /// Decides the order of the samples and their augmentation, which are new in every epoch.
        pub seed: u64 = 0,
        /// The factor on the learning, feedback and direct rates.
        pub schedule: Schedule = Schedule::new(),
        /// Steps from one check for divergence to the next. Every epoch also ends with one.
        pub check_interval: usize = 100,
        /// Flips and crops of the training images.
        pub augmentation: Augmentation = Augmentation::new(),
    }
}

/// The results of one epoch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Epoch {
    /// On the training batches, each before it was learned from.
    pub train: Metrics,
    /// On the held-out set, after the epoch.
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
    /// The steps taken.
    pub steps: usize,
    /// The steps of the whole fit.
    pub total_steps: usize,
    /// The training time, without evaluation and callbacks.
    pub train_seconds: f64,
    /// Whether the finished fit looks like a failure, though it did not diverge.
    #[serde(default)]
    pub warning: Option<Warning>,
    pub(super) first_loss: Option<f64>,
    /// Of the unfinished epoch.
    pub(super) sums: Sums,
}

impl Report {
    /// The index of the first epoch with the lowest held-out loss, if there is a held-out set.
    pub fn best_epoch(&self) -> Option<usize> {
        let losses = self.epochs.iter().enumerate().filter_map(|(index, epoch)| Some((index, epoch.held_out?.loss)));
        losses.min_by(|left, right| left.1.total_cmp(&right.1)).map(|(index, _)| index)
    }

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

/// A fit that has ended near chance, or far below its best epoch. It prints as one line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Warning {
    /// What was seen.
    pub symptom: String,
    /// What is most likely to help.
    pub advice: String,
}

impl Warning {
    /// Judges a run of your own by each epoch's results on a data set. Its advice is only general.
    pub fn judge<I: Item>(
        network: &KppcNetworkConfig,
        dataset: &(impl Dataset<I> + ?Sized),
        results: &[Metrics],
    ) -> Result<Option<Self>> {
        network.check_layout()?;
        Ok(Self::against(results, survey(network, dataset)?, || "check the data and the rates".into()))
    }

    /// Whether the last epoch did far better on the training set than on the held-out one.
    pub(super) fn is_overfitting(epochs: &[Epoch], constant: Metrics) -> bool {
        let gap = |epoch: &Epoch| Some(skill(&epoch.train, &constant) - skill(&epoch.held_out?, &constant));
        epochs.last().and_then(gap).is_some_and(|gap| gap > OVERFITTING)
    }

    /// Judges the results of each epoch against those of the best constant prediction.
    pub(super) fn against(results: &[Metrics], constant: Metrics, advice: impl FnOnce() -> String) -> Option<Self> {
        let skill = |metrics: &Metrics| skill(metrics, &constant);
        let show = |metrics: &Metrics| {
            metrics
                .accuracy
                .map_or(format!("a loss of {:.4}", metrics.loss), |accuracy| format!("{:.1}%", 100.0 * accuracy))
        };
        let (last, (epoch, best)) =
            (results.last()?, (1..).zip(results).max_by(|left, right| skill(left.1).total_cmp(&skill(right.1)))?);
        let symptom = if skill(best) - skill(last) > FAR_BELOW && skill(best) >= NEAR_CHANCE {
            format!("the run ends at {}, far below the {} of its epoch {epoch}", show(last), show(best))
        } else if skill(last) < NEAR_CHANCE {
            format!("the run ends at {}, near the result of a constant guess, {}", show(last), show(&constant))
        } else {
            return None;
        };
        Some(Self { symptom, advice: advice() })
    }
}

/// The share of the way from the best constant prediction's result to a perfect one.
fn skill(metrics: &Metrics, constant: &Metrics) -> f64 {
    match metrics.accuracy.zip(constant.accuracy) {
        Some((accuracy, chance)) => (accuracy - chance) / (1.0 - chance),
        None => 1.0 - metrics.loss / constant.loss,
    }
}

impl std::fmt::Display for Warning {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}; {}", self.symptom, self.advice)
    }
}

/// All that it takes to go on with a fit. The order of the samples follows from the seed.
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
    /// The start of a fit.
    ///
    /// Batch norm's statistics of a handful of samples are mostly noise, which the step and the running statistics would
    /// both take in. So a network that `measures_batches` leaves out such a last batch, which has other samples in every epoch.
    pub fn new(config: FitConfig, samples: usize, measures_batches: bool) -> Self {
        let last = samples % config.batch_size;
        let is_too_short = last == 1 || 2 * last < config.batch_size && last < FEW_SAMPLES;
        let drops_last = measures_batches && samples > config.batch_size && is_too_short;
        let mut position = Self { config, samples, drops_last, report: Report::new(0) };
        position.report.total_steps = position.steps_in_epoch().saturating_mul(config.epochs);
        position
    }

    pub fn steps_in_epoch(&self) -> usize {
        if self.drops_last {
            self.samples / self.config.batch_size
        } else {
            self.samples.div_ceil(self.config.batch_size)
        }
    }
}
