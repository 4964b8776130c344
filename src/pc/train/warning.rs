//! Noticing that a fit has ended badly, though it did not diverge.

use burn::data::dataset::Dataset;
use serde::{Deserialize, Serialize};

use crate::{
    Result,
    batch::Item,
    nn::{
        config::KppcNetworkConfig,
        model::{Metrics, baseline_metrics},
    },
};

/// A run is near chance if its [`skill`] is below this.
const NEAR_CHANCE: f64 = 0.1;
/// A run ends far below its best epoch if it has lost more [`skill`] than this.
const FAR_BELOW: f64 = 0.08;
/// A run overfits if its [`skill`] on the training set exceeds that on the held-out set by more than this.
const OVERFITTING: f64 = 0.2;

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
    /// Judges a run that you have trained yourself, from each epoch's `results` on `dataset`. The advice is only
    /// general.
    pub fn judge<I: Item>(
        network: &KppcNetworkConfig,
        dataset: &(impl Dataset<I> + ?Sized),
        results: &[Metrics],
    ) -> Result<Option<Self>> {
        network.check_layout()?;
        Ok(Self::against(results, baseline_metrics(network, dataset)?, || "check the data and the rates".into()))
    }

    /// Whether an epoch did far better on the training set than on the held-out set.
    pub(super) fn is_overfitting(train: &Metrics, held_out: &Metrics, constant: &Metrics) -> bool {
        skill(train, constant) - skill(held_out, constant) > OVERFITTING
    }

    /// Judges the results of each epoch against those of the best constant prediction.
    pub(super) fn against(results: &[Metrics], constant: Metrics, advice: impl FnOnce() -> String) -> Option<Self> {
        let skill = |metrics: &Metrics| skill(metrics, &constant);
        let show = |metrics: &Metrics| {
            metrics
                .accuracy
                .map_or(format!("a loss of {:.4}", metrics.loss), |accuracy| format!("{:.1}%", 100.0 * accuracy))
        };
        let last = results.last()?;
        let (epoch, best) = (1..).zip(results).max_by(|left, right| skill(left.1).total_cmp(&skill(right.1)))?;
        // On a few samples, an early epoch may be more accurate by luck. Its loss is then the higher one.
        let has_fallen = skill(best) - skill(last) > FAR_BELOW && last.loss > best.loss;
        let symptom = if has_fallen && skill(best) >= NEAR_CHANCE {
            format!("the run ends at {}, far below the {} of its epoch {epoch}", show(last), show(best))
        } else if skill(last) < NEAR_CHANCE {
            format!("the run ends at {}, near the result of a constant guess, {}", show(last), show(&constant))
        } else {
            return None;
        };
        Some(Self { symptom, advice: advice() })
    }
}

/// A score that is 0 for the best constant prediction, and 1 for a perfect one.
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
