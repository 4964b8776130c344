//! The course of a fit, which classification and regression share.

use std::{path::Path, sync::OnceLock};

use burn::prelude::Backend;

use super::{
    History, advice, backprop, local,
    monitor::{Monitor, OnProgress},
    score::{Outcomes, Scores},
    settings::Settings,
    setup::{Setup, standardized},
};
use crate::{
    Error, Result,
    batch::Examples,
    checkpoint::DataInfo,
    data::{Loader, Split},
    nn::model::BatchPredictor,
    pc::{KppcNetwork, Trainer},
};

/// A network with all that is known about its data and its training.
#[derive(Clone, Debug)]
pub(super) struct Fitted<B: Backend> {
    /// The network. That of a pipeline is gathered from its trainer only if it is asked for.
    pub network: OnceLock<KppcNetwork<B>>,
    pub info: DataInfo,
    pub history: History,
    /// The name and the standardised examples of the set that the fit is scored on. A loaded model has none.
    pub held_out: Option<(&'static str, Examples)>,
    /// The trainer as a local fit left it.
    pub trainer: Option<Trainer<B>>,
}

impl<B: Backend> Fitted<B> {
    /// A network without a trainer or a history.
    pub fn of_network(network: KppcNetwork<B>, info: DataInfo, held_out: Option<(&'static str, Examples)>) -> Self {
        Self { network: network.into(), info, history: History::default(), held_out, trainer: None }
    }

    pub fn network(&self) -> &KppcNetwork<B> {
        self.network.get_or_init(|| self.split().expect("only a pipeline leaves no network").network())
    }

    /// The trainer of a pipeline, unless its layers have been gathered.
    pub fn split(&self) -> Option<&Trainer<B>> {
        self.trainer.as_ref().filter(|_| self.network.get().is_none())
    }

    /// What predicts without gathering any layer.
    pub fn predictor(&self) -> &dyn BatchPredictor<B> {
        match self.split() {
            Some(trainer) => trainer,
            None => self.network(),
        }
    }
}

/// `first_notes` go to the callback before those of the fit itself.
#[inline(never)]
pub(super) fn fit<B: Backend>(
    settings: &Settings,
    data: &Split,
    device: &B::Device,
    first_notes: Vec<String>,
    on_progress: &mut OnProgress<'_>,
) -> Result<Fitted<B>> {
    let mut setup = settings.cluster.agree(Setup::<B>::new(settings, data, device))?;
    if setup.backprop.is_some() {
        backprop::check(setup.trainer.network_config())?;
    }
    let (train, watched) = setup.sets()?;
    let set = if setup.patience.is_some() { "validation" } else { settings.scored_set() };
    let mut monitor = Monitor::new(&setup.fit, train.samples().count(), set, setup.patience, on_progress);
    settings.cluster.agree(monitor.note(&[first_notes, setup.summary(settings)?].concat()))?;

    let sets = (&train, &watched);
    let network = match setup.backprop {
        Some(optimizer) => Some(backprop::fit(setup.trainer.network(), sets, &setup.fit, optimizer, &mut monitor)?),
        None => local::fit(settings, &mut setup, sets, &mut monitor)?,
    };
    if monitor.history.interruption.is_none() {
        monitor.history.warning =
            advice::warning(settings, setup.trainer.network_config(), &setup.data, &watched, &monitor.history)?;
        let notes = closing_notes(&monitor.history);
        monitor.note(&notes)?;
    }
    Ok(Fitted {
        network: network.map(OnceLock::from).unwrap_or_default(),
        info: setup.info,
        history: monitor.history,
        held_out: Some((settings.scored_set(), setup.data.test)),
        trainer: setup.backprop.is_none().then_some(setup.trainer),
    })
}

fn closing_notes(history: &History) -> Vec<String> {
    let epochs = history.epochs.len();
    let kept = history.kept_epoch.map(|kept| format!("keeping epoch {} of {epochs}, which is the best", kept + 1));
    kept.into_iter().chain(history.warning.as_ref().map(|warning| format!("warning: {warning}"))).collect()
}

/// The file is read again for each fold, so that its fills, categories and scaling come from its own training rows.
#[inline(never)]
pub(super) fn cross_validate<B: Backend>(
    settings: &Settings,
    loader: &Loader,
    path: &Path,
    folds: usize,
    device: &B::Device,
    on_progress: &mut OnProgress<'_>,
) -> Result<Scores> {
    if settings.checkpoint.is_some() || settings.validates {
        return Err(Error::other(
            "Cross-validation holds out samples of its own, and keeps no model. Run it without validation and without a checkpoint.",
        ));
    }
    if folds < 2 {
        return Err(Error::invalid("the number of folds", folds, "at least 2"));
    }
    let mut runs = Vec::new();
    for fold in 0..folds {
        let data = loader.clone().with_fold(fold, folds).load(path)?;
        let mut notes = Vec::new();
        if fold == 0 {
            notes.extend(data.schema.iter().map(ToString::to_string).chain(data.notes.iter().cloned()));
        }
        notes.push(format!("fold {} of {folds}", fold + 1));
        let fitted = fit::<B>(settings, &data, device, notes, on_progress)?;
        if let Some(interruption) = fitted.history.interruption {
            return Err(Error::other(format!("Fold {} of {folds} was {interruption}.", fold + 1)));
        }
        let outcomes = Outcomes::new(fitted.predictor(), &fitted.info, &standardized(&data.test, &fitted.info)?)?;
        runs.push((outcomes, fitted.history));
    }
    Scores::new(settings.scored_set(), runs)
}
