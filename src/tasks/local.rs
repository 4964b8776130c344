//! A task's fit by local rules, with its checkpoints.

use burn::prelude::Backend;

use super::{Interruption, monitor::Monitor, settings::Settings, setup::Setup};
use crate::{
    Result,
    batch::Examples,
    checkpoint::{self, DataInfo},
    pc::{self, KppcNetwork, Report, Trainer},
};

/// Trains or resumes, and returns the network of the last step or, under a patience, that of the best epoch.
///
/// In a pipeline it returns none, and leaves the trainer at that step.
pub(super) fn fit<B: Backend>(
    settings: &Settings,
    setup: &mut Setup<B>,
    (train, watched): (&Examples, &Examples),
    monitor: &mut Monitor<'_, '_>,
) -> Result<Option<KppcNetwork<B>>> {
    let Setup { trainer, fit, patience, info, .. } = setup;
    let is_resumed = trainer.fit_config().is_some();
    if !is_resumed {
        claim_checkpoint(settings, monitor)?;
    }
    // Under a patience, a resumed trainer is at its best epoch so far.
    let mut best = patience.map(|_| Best::of(trainer));
    let mut saved_step = is_resumed.then_some(trainer.steps_taken() as usize);

    let on_progress = |progress: &mut pc::Progress<'_, B>| {
        record(monitor, progress.report);
        if progress.finished.is_some() && monitor.epochs_waited() == 0 {
            // The earlier best is freed before the new one is copied.
            best = best.take().map(drop).map(|()| Best::of(progress.trainer));
            saved_step = save(settings, progress.trainer, info)?;
        }
        if !settings.cluster.agree(monitor.report(progress.running.loss, progress.finished.is_some()))? {
            progress.stop();
        }
        Ok(())
    };
    let report = if is_resumed {
        trainer.resume(train, Some(watched), on_progress)?
    } else {
        trainer.fit(train, Some(watched), fit, on_progress)?
    };
    record(monitor, &report);
    monitor.history.warning = report.warning;

    let best = best.filter(|_| monitor.history.kept_epoch.is_some());
    if monitor.is_unfinished() {
        // Once there is a best epoch, the checkpoint must stay at it.
        if best.is_none() {
            saved_step = save(settings, trainer, info)?;
        }
        monitor.history.interruption = Some(Interruption { step: report.steps, saved_step });
    }
    Ok(match best {
        Some(Best::Network(network)) => Some(network),
        Some(Best::Split(best)) => {
            *trainer = *best;
            None
        }
        None => (!trainer.is_split()).then(|| trainer.network()),
    })
}

/// The parameters of the best epoch so far.
enum Best<B: Backend> {
    Network(KppcNetwork<B>),
    /// A copy of a pipeline's trainer, whose layers stay on their ranks.
    Split(Box<Trainer<B>>),
}

impl<B: Backend> Best<B> {
    fn of(trainer: &Trainer<B>) -> Self {
        if trainer.is_split() { Self::Split(trainer.clone().into()) } else { Self::Network(trainer.network()) }
    }
}

fn record(monitor: &mut Monitor<'_, '_>, report: &Report) {
    monitor.total_steps = report.total_steps;
    monitor.history.steps = report.steps;
    monitor.history.train_seconds = report.train_seconds;
    for epoch in &report.epochs[monitor.history.epochs.len()..] {
        monitor.add_epoch(epoch.clone());
    }
}

/// Fails before training if the checkpoint could not be written, and moves a run that is already there out of the way.
fn claim_checkpoint(settings: &Settings, monitor: &mut Monitor<'_, '_>) -> Result<()> {
    let Some(path) = &settings.checkpoint else { return Ok(()) };
    let previous = match settings.cluster.rank() {
        0 => checkpoint::check_output(path, &[]).and_then(|()| checkpoint::keep_previous(path)),
        _ => Ok(None),
    };
    settings.cluster.agree(previous.and_then(|copy| match copy {
        Some(copy) => monitor.note(&[format!("starting afresh; the earlier run is now in {}", copy.display())]),
        None => Ok(()),
    }))
}

/// Writes the checkpoint on the first rank, and returns its step. Without a checkpoint it returns `None`.
fn save<B: Backend>(settings: &Settings, trainer: &Trainer<B>, info: &DataInfo) -> Result<Option<usize>> {
    let Some(path) = &settings.checkpoint else { return Ok(None) };
    settings.cluster.agree(if settings.cluster.rank() == 0 { trainer.save(path, info) } else { Ok(()) })?;
    Ok(Some(trainer.steps_taken() as usize))
}
