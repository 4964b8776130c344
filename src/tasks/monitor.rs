//! Following a fit: its record, its best epoch, and what its callback is told.

use super::History;
use crate::{
    Result,
    pc::{Epoch, FitConfig},
};

/// A long run of quick epochs has a note for only so many of them.
const NOTED_EPOCHS: usize = 25;

/// What the callback of a task's fit sees: before the first step, every 100 steps, after every epoch and at the end.
#[derive(Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The steps taken.
    pub steps: usize,
    /// The steps of the whole fit, unless it runs out of patience.
    pub total_steps: usize,
    /// The mean loss of this epoch's batches so far. It is `None` before the first step and at the end.
    pub loss: Option<f64>,
    /// The epoch, if one has just ended.
    pub epoch: Option<&'a Epoch>,
    /// New lines for people to read: what is trained and how, an epoch's results, or a warning.
    pub notes: &'a [String],
    is_stopped: bool,
}

impl Progress<'_> {
    /// Ends the fit on all ranks. The checkpoint is saved, and the model's [`History::interruption`] says where.
    pub fn stop(&mut self) {
        self.is_stopped = true;
    }
}

pub(super) type OnProgress<'a> = dyn FnMut(&mut Progress<'_>) -> Result<()> + 'a;

pub(super) struct Monitor<'a, 'f> {
    pub history: History,
    pub total_steps: usize,
    total_epochs: usize,
    patience: Option<usize>,
    is_stopped: bool,
    on_progress: &'a mut OnProgress<'f>,
}

impl<'a, 'f> Monitor<'a, 'f> {
    /// For a fit on so many samples, which is measured on the set of this name.
    pub fn new(
        fit: &FitConfig,
        samples: usize,
        set: &'static str,
        patience: Option<usize>,
        on_progress: &'a mut OnProgress<'f>,
    ) -> Self {
        Self {
            history: History { set, ..History::default() },
            total_steps: samples.div_ceil(fit.batch_size.max(1)).saturating_mul(fit.epochs),
            total_epochs: fit.epochs,
            patience,
            is_stopped: false,
            on_progress,
        }
    }

    /// Records the end of an epoch.
    pub fn add_epoch(&mut self, epoch: Epoch) {
        let loss = |epoch: &Epoch| epoch.held_out.map(|metrics| metrics.loss);
        let history = &mut self.history;
        if self.patience.is_some() && history.kept_epoch.is_none_or(|kept| loss(&epoch) < loss(&history.epochs[kept])) {
            history.kept_epoch = Some(history.epochs.len());
        }
        history.epochs.push(epoch);
    }

    /// The epochs that have ended since the best one. Without a patience, the last one counts as the best.
    pub fn epochs_waited(&self) -> usize {
        self.history.kept_epoch.map_or(0, |kept| self.history.epochs.len() - 1 - kept)
    }

    /// Whether the fit has neither taken all its steps nor run out of patience.
    pub fn is_unfinished(&self) -> bool {
        let is_patient = self.patience.is_none_or(|patience| self.epochs_waited() < patience);
        is_patient && self.history.steps < self.total_steps
    }

    /// Tells the callback of the latest steps, and returns whether the fit goes on.
    pub fn report(&mut self, loss: f64, has_ended_epoch: bool) -> Result<bool> {
        let notes: Vec<String> = self.epoch_note().filter(|_| has_ended_epoch).into_iter().collect();
        self.call(Some(loss), has_ended_epoch, &notes)?;
        Ok(!self.is_stopped && self.is_unfinished())
    }

    /// Hands lines for people to the callback.
    pub fn note(&mut self, notes: &[String]) -> Result<()> {
        self.call(None, false, notes)
    }

    fn call(&mut self, loss: Option<f64>, has_ended_epoch: bool, notes: &[String]) -> Result<()> {
        let mut progress = Progress {
            steps: self.history.steps,
            total_steps: self.total_steps,
            loss,
            epoch: self.history.epochs.last().filter(|_| has_ended_epoch),
            notes,
            is_stopped: self.is_stopped,
        };
        (self.on_progress)(&mut progress)?;
        self.is_stopped = progress.is_stopped;
        Ok(())
    }

    fn epoch_note(&self) -> Option<String> {
        let (epoch, number) = (self.history.epochs.last()?, self.history.epochs.len());
        let takes_seconds = epoch.train_seconds > number as f64;
        let is_due = number.is_multiple_of(self.total_epochs.div_ceil(NOTED_EPOCHS)) || !self.is_unfinished();
        let metrics = epoch.held_out.filter(|_| is_due || takes_seconds)?;
        let accuracy = metrics.accuracy.map_or(String::new(), |share| format!("  accuracy {:.2}%", 100.0 * share));
        let set = self.history.set;
        Some(format!("epoch {number:>3}  {set} loss {:.4}{accuracy}  {:.2} s", metrics.loss, epoch.train_seconds))
    }
}
