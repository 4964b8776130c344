//! Telling why a fit ended badly, from what a task knows and a trainer does not: the data and its columns.

use super::{History, Rates, settings::Settings};
use crate::{
    Result,
    batch::{Examples, Samples},
    data::{Role, Split},
    pc::{KppcNetworkConfig, Metrics, Warning},
};

/// Advice names at most so many columns.
const NAMED_COLUMNS: usize = 5;

/// The warning about a finished fit, if it deserves one. `watched` is the set that its epochs were measured on.
pub(super) fn warning(
    settings: &Settings,
    network: &KppcNetworkConfig,
    data: &Split,
    watched: &Examples,
    history: &History,
) -> Result<Option<Warning>> {
    // Under a patience, the epochs after the kept one are no part of the model.
    let epochs = &history.epochs[..history.kept_epoch.map_or(history.epochs.len(), |kept| kept + 1)];
    let held_out: Vec<Metrics> = epochs.iter().filter_map(|epoch| epoch.held_out).collect();
    let Some(mut warning) = Warning::judge(network, watched, &held_out)? else { return Ok(None) };

    let on_train: Vec<Metrics> = history.epochs.iter().map(|epoch| epoch.train).collect();
    let learns_training_set = Warning::judge(network, &data.train, &on_train)?.is_none();
    let best = (0..held_out.len()).min_by(|&left, &right| held_out[left].loss.total_cmp(&held_out[right].loss));
    let was_better_earlier = Warning::judge(network, watched, &held_out[..=best.unwrap_or(0)])?.is_none();
    let trains_by_defaults = settings.rates == Rates::new()
        && settings.method.is_none()
        && settings.direct.is_none()
        && settings.architecture.is_none();
    let left_out = left_out_columns(data);

    if are_all_alike(data.train.samples()) {
        warning.advice =
            "all training samples are the same, so no setting can help: check that the files hold the right values"
                .into();
    } else if learns_training_set && was_better_earlier {
        warning.advice =
            "it learns the training set by heart, so stop at the best epoch with a patience (`--patience 5`)".into();
    } else if !left_out.is_empty() && (learns_training_set || trains_by_defaults) {
        warning.advice = format!(
            "the columns that it learns from say little about the label. If one that was left out does ({}), keep it as numeric or categorical (`--numeric`, `--categorical`)",
            left_out.join(", ")
        );
    } else if learns_training_set {
        warning.advice = "what it learns from the training set does not hold for other samples, so it needs more samples or other features".into();
    } else if let Some(by_trainer) = &history.warning {
        warning.advice.clone_from(&by_trainer.advice);
    }
    Ok(Some(warning))
}

fn are_all_alike(samples: &Samples) -> bool {
    let mut rows = samples.iter().map(|sample| sample.to_vec());
    let first = rows.next();
    rows.all(|row| Some(row) == first)
}

fn left_out_columns(data: &Split) -> Vec<String> {
    let columns = data.schema.iter().flat_map(|schema| schema.having(Role::Ignored));
    columns.take(NAMED_COLUMNS).map(|(position, column)| format!("{:?}", column.title(position))).collect()
}
