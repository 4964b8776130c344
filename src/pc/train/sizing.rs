//! Defaults for a data set's size.

use super::FitConfig;

/// The recommended rates were chosen on data sets of at least so many samples.
const LARGE: f64 = 2000.0;
/// A smaller one gets at least so many steps, and so many batches in an epoch.
const LEAST_STEPS: usize = 400;
const LEAST_BATCHES: usize = 8;

/// A small data set gets smaller batches and more epochs, so that there are enough steps.
pub(super) fn fit(samples: usize) -> FitConfig {
    let usual = FitConfig::new();
    let batch = (samples / LEAST_BATCHES).clamp(8, usual.batch_size);
    let epochs = LEAST_STEPS.div_ceil(samples.div_ceil(batch).max(1));
    usual.with_batch_size(batch).with_epochs(epochs.max(usual.epochs))
}

/// The decay that a small data set gets on top, so that those steps do not learn it by heart.
pub(super) fn extra_decay(samples: usize) -> f64 {
    0.5 * (LARGE / samples.max(1) as f64 - 1.0).clamp(0.0, 4.0)
}
