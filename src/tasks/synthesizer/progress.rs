//! What a synthesizer's fit reports as it runs, and its record afterwards.

use crate::{Result, tasks::history::Interruption};

/// What the callback of a [`Synthesizer`](super::Synthesizer)'s fit sees: with notes before the training starts, and then
/// after every generation.
#[derive(Debug)]
#[non_exhaustive]
pub struct SynthesizerProgress<'a> {
    /// The number of generations so far, those before a resume included.
    pub generations: usize,
    /// The number of generations in the whole fit.
    pub total_generations: usize,
    /// The discriminators' loss in the last generation, or under likelihood the mean negative log-likelihood of a row's
    /// levels. It is `None` before the training starts.
    pub loss: Option<f64>,
    /// New lines for people to read: what the columns were taken for, and what is trained.
    pub notes: &'a [String],
    pub(super) is_stopped: bool,
}

impl SynthesizerProgress<'_> {
    /// Ends the fit on all ranks, once a generation is whole. The checkpoint is saved, and
    /// [`SynthesizerHistory::interruption`] says where.
    pub fn stop(&mut self) {
        self.is_stopped = true;
    }
}

pub(super) type OnProgress<'a> = dyn FnMut(&mut SynthesizerProgress<'_>) -> Result<()> + 'a;

/// How a synthesizer's fit went. That of a loaded one has only its number of generations.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SynthesizerHistory {
    /// The number of generations, those before a resume included.
    pub generations: usize,
    /// The time of the generations since the start or the last resume, with their saves and callbacks.
    pub train_seconds: f64,
    /// For an E-GAN, the mutation that won each of those generations, or `none valid`.
    pub winners: Vec<String>,
    /// Where the callback stopped the fit, if it did so before the end. Its steps are generations.
    pub interruption: Option<Interruption>,
}
