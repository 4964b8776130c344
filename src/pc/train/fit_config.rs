//! The settings of a fit, and their defaults for small data sets.

use crate::{Schedule, batch::Augmentation, support::config::config};

/// The recommended rates were chosen on data sets of at least this many samples.
const LARGE: f64 = 2000.0;
/// A fit on a smaller data set gets at least this many steps.
const LEAST_STEPS: usize = 400;
/// A fit on a smaller data set gets at least this many batches in an epoch, unless they would be tiny.
const LEAST_BATCHES: usize = 8;

config! {
    /// Settings of [`Trainer::fit`](super::Trainer::fit).
    #[derive(Copy, Debug, PartialEq)]
    pub struct FitConfig {} defaults {
        /// The number of passes over the training set.
        pub epochs: usize = 20,
        /// The number of samples in a batch. An epoch's last batch may have fewer, and under batch norm it is left out
        /// if it has only a few.
        pub batch_size: usize = 64,
        /// The seed of the samples' order and augmentation, which are new in every epoch.
        pub seed: u64 = 0,
        /// The factor on the learning, feedback and direct rates.
        pub schedule: Schedule = Schedule::new(),
        /// The number of steps between two checks for divergence. Every epoch also ends with a check.
        pub check_interval: usize = 100,
        /// Flips and crops of the training images.
        pub augmentation: Augmentation = Augmentation::new(),
        /// The share of the fit's steps, from 0 to 1, in which only the readouts and the last layer learn. It keeps
        /// readouts that are still random from wrecking pretrained layers.
        pub readouts_first: f64 = 0.0,
    }
}

/// The settings for a training set of this size. A small one gets smaller batches and more epochs, so that there are
/// enough steps.
pub(super) fn for_samples(samples: usize) -> FitConfig {
    let usual = FitConfig::new();
    let batch = (samples / LEAST_BATCHES).clamp(8, usual.batch_size);
    let epochs = LEAST_STEPS.div_ceil(samples.div_ceil(batch).max(1));
    usual.with_batch_size(batch).with_epochs(epochs.max(usual.epochs))
}

/// The additional weight decay for a small training set, which keeps those extra steps from overfitting it.
pub(super) fn extra_decay(samples: usize) -> f64 {
    0.5 * (LARGE / samples.max(1) as f64 - 1.0).clamp(0.0, 4.0)
}
