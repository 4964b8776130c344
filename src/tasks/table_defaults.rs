//! The epochs and the weight decay of a dense network on a table.
//!
//! Tables differ far more in their noise than images do. A small one is therefore asked by cross-validation how much
//! decay it needs.

use burn::prelude::Backend;

use super::Rates;
use crate::{
    OptimizerKind, Result,
    batch::{Division, Examples},
    pc::{FitConfig, Trainer},
};

/// A fit takes at least so many steps, unless that would be more than [`MOST_EPOCHS`].
const STEPS: usize = 3000;
const MOST_EPOCHS: usize = 50;
/// Without a search, the decay is this divided by the number of rows, up to [`MOST_UNTRIED_DECAY`].
const DECAY_ROWS: f64 = 2000.0;
const MOST_UNTRIED_DECAY: f64 = 2.5;
/// The decays that a search tries, in this order, until the held-out loss stops falling.
const DECAYS: [f64; 4] = [10.0, 2.5, 0.5, 0.1];
/// The decay may take at most this share of a weight in one step.
const MOST_SHRINKAGE: f64 = 0.25;
const FOLDS: usize = 3;
/// Fewer rows cannot tell the decays apart, and more do well without a search.
const SEARCHED_ROWS: std::ops::Range<usize> = 30..2000;
/// The most rows times weights that are searched, which keeps a search to a few seconds.
const SEARCHED_WORK: usize = 100_000_000;

/// The settings of a fit on so many rows.
pub(super) fn fit<B: Backend>(trainer: &Trainer<B>, rows: usize) -> Result<FitConfig> {
    // `suit` also adds a decay of its own, which must not reach the trainer.
    let fit = trainer.clone().suit(rows)?;
    let epochs = STEPS.div_ceil(rows.div_ceil(fit.batch_size)).min(MOST_EPOCHS);
    Ok(fit.with_epochs(epochs.max(fit.epochs)))
}

/// Chooses the decay of a new trainer, whose rates and fit are as the user wants them.
pub(super) fn choose_decay<B: Backend>(trainer: &mut Trainer<B>, train: &Examples, fit: &FitConfig) -> Result<()> {
    // Other optimisers add the decay to the gradient, where these values would be far too strong.
    if trainer.learning()[0].weights.kind != OptimizerKind::AdamW {
        return Ok(());
    }
    let rows = train.samples().count();
    let weights: usize = trainer.network_config().sizes().windows(2).map(|sizes| sizes[0] * sizes[1]).sum();
    let is_affordable = SEARCHED_ROWS.contains(&rows) && rows.saturating_mul(weights) <= SEARCHED_WORK;
    let trial_fit = fit.with_epochs(fit.epochs.min(MOST_EPOCHS));
    let searched = if is_affordable { search(trainer, train, &trial_fit) } else { None };
    let untried = || allowed(trainer, (DECAY_ROWS / rows as f64).min(MOST_UNTRIED_DECAY));
    let decay = searched.unwrap_or_else(untried);
    set_decay(trainer, decay)
}

/// The nearest decay that is safe at the trainer's rates. A rule may need its own to stay stable, so that is the least.
fn allowed<B: Backend>(trainer: &Trainer<B>, decay: f64) -> f64 {
    let highest_rate = trainer.learning().iter().map(|layer| layer.weights.rate).fold(0.0, f64::max);
    // Rounded, the decay prints as a short number.
    let most = (10.0 * MOST_SHRINKAGE / highest_rate).floor() / 10.0;
    decay.min(most).max(trainer.learning()[0].weights.decay)
}

/// Sets the decay as a user would, so that the printed one gives the same run.
fn set_decay<B: Backend>(trainer: &mut Trainer<B>, decay: f64) -> Result<()> {
    Rates::new().with_decay(Some(decay)).apply(trainer)
}

/// The decay with the least held-out loss. It is `None` if training fails with all, which the fit itself will report.
fn search<B: Backend>(trainer: &Trainer<B>, train: &Examples, fit: &FitConfig) -> Option<f64> {
    let mut decays = DECAYS.map(|decay| allowed(trainer, decay)).to_vec();
    decays.dedup();
    let mut best: Option<(f64, f64)> = None;
    for decay in decays {
        match held_out_loss(trainer, train, fit, decay) {
            Ok(loss) if best.is_none_or(|(_, least)| loss < least) => best = Some((decay, loss)),
            _ if best.is_some() => break,
            _ => {}
        }
    }
    best.map(|(decay, _)| decay)
}

fn held_out_loss<B: Backend>(trainer: &Trainer<B>, train: &Examples, fit: &FitConfig, decay: f64) -> Result<f64> {
    let mut loss = 0.0;
    for index in 0..FOLDS {
        let (kept, held) = train.divide(Division::Fold { index, count: FOLDS }, 0)?;
        let mut trial = trainer.clone();
        set_decay(&mut trial, decay)?;
        trial.fit(&kept, None, fit, |_| Ok(()))?;
        loss += trial.evaluate(&held)?.loss;
    }
    Ok(loss)
}
