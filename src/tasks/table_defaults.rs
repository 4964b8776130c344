//! The epochs and the weight decay of a dense network on a table.
//!
//! Tables differ far more in their noise than images do. A small one is therefore asked by cross-validation how much
//! decay it needs.

use burn::prelude::Backend;

use super::Rates;
use crate::{
    Result,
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
const FOLDS: usize = 3;
/// Fewer rows cannot tell the decays apart, and more do well without a search.
const SEARCHED_ROWS: std::ops::Range<usize> = 30..2000;
/// The most rows times weights that are searched, which keeps a search to a few seconds.
const SEARCHED_WORK: usize = 100_000_000;

/// Gives the settings of a new trainer's fit, and chooses its decay unless the user `sets_decay`.
pub(super) fn suit<B: Backend>(trainer: &mut Trainer<B>, train: &Examples, sets_decay: bool) -> Result<FitConfig> {
    let rows = train.samples().count();
    // `suit` also adds a decay of its own, which must not reach the trainer.
    let fit = trainer.clone().suit(rows)?;
    let epochs = STEPS.div_ceil(rows.div_ceil(fit.batch_size)).min(MOST_EPOCHS);
    let fit = fit.with_epochs(epochs.max(fit.epochs));
    if sets_decay {
        return Ok(fit);
    }

    let weights: usize = trainer.network_config().sizes().windows(2).map(|sizes| sizes[0] * sizes[1]).sum();
    let is_affordable = SEARCHED_ROWS.contains(&rows) && rows.saturating_mul(weights) <= SEARCHED_WORK;
    let searched = if is_affordable { search(trainer, train, &fit) } else { None };
    raise_decay(trainer, searched.unwrap_or((DECAY_ROWS / rows as f64).min(MOST_UNTRIED_DECAY)))?;
    Ok(fit)
}

/// Sets the decay as a user would. A rule may need its own to stay stable, so that is never lowered.
fn raise_decay<B: Backend>(trainer: &mut Trainer<B>, decay: f64) -> Result<()> {
    let decay = decay.max(trainer.learning()[0].weights.decay);
    Rates::new().with_decay(Some(decay)).apply(trainer)
}

/// The decay with the least held-out loss. It is `None` if training fails, which the fit itself will then report.
fn search<B: Backend>(trainer: &Trainer<B>, train: &Examples, fit: &FitConfig) -> Option<f64> {
    let mut best: Option<(f64, f64)> = None;
    for decay in DECAYS {
        match held_out_loss(trainer, train, fit, decay) {
            Ok(loss) if best.is_none_or(|(_, least)| loss < least) => best = Some((decay, loss)),
            _ => break,
        }
    }
    best.map(|(decay, _)| decay)
}

fn held_out_loss<B: Backend>(trainer: &Trainer<B>, train: &Examples, fit: &FitConfig, decay: f64) -> Result<f64> {
    let mut loss = 0.0;
    for index in 0..FOLDS {
        let (kept, held) = train.divide(Division::Fold { index, count: FOLDS }, 0)?;
        let mut trial = trainer.clone();
        raise_decay(&mut trial, decay)?;
        trial.fit(&kept, None, fit, |_| Ok(()))?;
        loss += trial.network().evaluate(&held)?.loss;
    }
    Ok(loss)
}
