//! Choosing between the two schedules of a step: all layers side by side, or the wavefront.

use burn::prelude::*;

use super::{Trainer, memory::wavefront_pays, step, trainer::Rule};
use crate::{Error, pc::rules::Wavefront};

/// The schedule of a step.
impl<B: Backend> Trainer<B> {
    /// Chooses the schedule of [`step`](Self::step) and [`fit`](Self::fit). Both schedules learn the same.
    ///
    /// Under the **wavefront**, a layer learns and gives up its memory as soon as its error is final, so memory does
    /// not grow with depth. The hidden [states](Self::state) and [errors](Self::error) can then not be read after the
    /// step. With all layers **side by side**, they can.
    ///
    /// With `None`, the default, `step` runs side by side, and `fit` takes the wavefront where that saves much memory.
    /// With `Some(true)`, both take it wherever the rule allows: [`fit_plan`](Self::fit_plan) says whether it does.
    /// The choice is not saved with the run.
    pub fn set_wavefront(&mut self, wavefront: Option<bool>) {
        self.wavefront = wavefront;
    }

    /// The schedule that [`fit`](Self::fit) takes for batches of this size, and the stages of its step, as text for
    /// people to read.
    pub fn fit_plan(&self, batch_size: usize) -> String {
        let wavefront = self.fit_wavefront(batch_size);
        let schedule = match wavefront {
            Ok(_) => "a wavefront, in which each layer learns and is freed as soon as its error is final".into(),
            Err(reason) => format!("all layers side by side, as {reason}"),
        };
        format!("schedule: {schedule}\n{}", step::list(&self.engine, wavefront.ok()))
    }

    /// The wavefront of `step`, if it takes one.
    pub(super) fn step_wavefront(&self) -> Option<Wavefront> {
        if self.wavefront == Some(true) && !self.is_split() { self.allowed_wavefront().ok() } else { None }
    }

    /// The wavefront of a fit on batches of this many rows, or why it takes none.
    pub(super) fn fit_wavefront(&self, rows: usize) -> Result<Wavefront, &'static str> {
        let wavefront = self.allowed_wavefront()?;
        match self.wavefront {
            _ if self.is_split() => Ok(wavefront.within(self.engine.held())),
            Some(false) => Err("`set_wavefront` says so"),
            None if !wavefront_pays::<B>(self.network_config(), rows, self.engine.kernels().on_host()) => {
                Err("a wavefront would not pay at this size on this device")
            }
            _ => Ok(wavefront),
        }
    }

    /// Refuses settings under which a layer of a pipeline would need an error from a later rank.
    pub(super) fn check_pipeline(&self) -> crate::Result<()> {
        let steps = self.inference().steps;
        if self.is_split() && steps > 0 {
            let requirement = "0 in a pipeline, since each would carry an error back to an earlier rank";
            return Err(Error::invalid("the number of inference steps", steps, requirement));
        }
        match self.allowed_wavefront() {
            Err(reason) if self.is_split() => Err(Error::other(format!(
                "In a pipeline each layer must learn before the output is known. This run cannot, as {reason}."
            ))),
            _ => Ok(()),
        }
    }

    fn allowed_wavefront(&self) -> Result<Wavefront, &'static str> {
        if !matches!(self.rule, Rule::BuiltIn) {
            return Err("a rule of your own may read every state");
        }
        Wavefront::new(self.engine.net(), self.engine.planner().options(), &self.inference())
    }
}
