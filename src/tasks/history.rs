//! The record of a task's fit.

use std::fmt;

#[cfg(feature = "plot")]
use super::plot::{Line, Panel};
use crate::pc::{Epoch, Warning};

/// How a fit went. That of a loaded model is empty.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct History {
    /// The finished epochs, those before a resume included.
    pub epochs: Vec<Epoch>,
    /// The set that the epochs were measured on: `test`, or `validation` under validation or a patience.
    pub set: &'static str,
    /// The steps taken.
    pub steps: usize,
    /// The training time, without evaluation and callbacks.
    pub train_seconds: f64,
    /// Under a patience, the index of the epoch whose parameters the model has.
    pub kept_epoch: Option<usize>,
    /// Why the model looks like a failure, if it does, and what is most likely to help.
    pub warning: Option<Warning>,
    /// Where the callback stopped the fit, if it did so before the end.
    pub interruption: Option<Interruption>,
}

/// A fit that its callback has stopped. It prints as one line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Interruption {
    /// The steps taken until then.
    pub step: usize,
    /// The step that the checkpoint holds, if there is a checkpoint. Under a patience it is the end of the best epoch.
    pub saved_step: Option<usize>,
}

impl fmt::Display for Interruption {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let step = self.step;
        match self.saved_step {
            None => write!(formatter, "interrupted at step {step}, with nothing saved"),
            Some(saved) if saved == step => write!(formatter, "interrupted and saved at step {step}"),
            Some(saved) => write!(formatter, "interrupted at step {step}, with its best epoch saved at step {saved}"),
        }
    }
}

#[cfg(feature = "plot")]
impl History {
    /// Charts of the held-out result and of each layer's energy, by epoch. Backprop has no energies.
    pub fn panels(&self) -> Vec<Panel> {
        let results = self.epochs.iter().filter_map(|epoch| epoch.held_out);
        let title = if results.clone().any(|metrics| metrics.accuracy.is_some()) { "Accuracy (%)" } else { "Loss" };
        let results = results.map(|metrics| metrics.accuracy.map_or(metrics.loss, |share| 100.0 * share));
        let mut panels = vec![Panel::lines(title, "epoch", vec![Line::counted(self.set, results)])];

        let layers = self.epochs.first().map_or(0, |epoch| epoch.energies.len());
        let energy = |layer: usize| {
            Line::counted(format!("layer {layer}"), self.epochs.iter().map(|epoch| epoch.energies[layer].log10()))
        };
        if layers > 0 {
            panels.push(Panel::lines("Energy (log10)", "epoch", (0..layers).map(energy).collect()));
        }
        panels
    }
}
