//! Noticing that training has diverged, and going back to where it had not.

use burn::prelude::*;

use super::{
    DirectFeedback, LearningConfig, OptimizerConfig, Output, Trainer, metrics::Tally, optimizer::Parameter,
    stack::Stack,
};
use crate::kernel::host::lower;
use crate::{
    Error, Result,
    kernel::{self, Buffer},
};

/// A loss this many times the first one (or 1, if that is more) has diverged, though it is finite.
const GROWTH_LIMIT: f64 = 20.0;
/// The same for a squared loss, which one batch with an outlier can raise far more.
const SQUARED_GROWTH_LIMIT: f64 = 1e3;
/// Only parameters whose loss is within this factor are worth going back to.
const GOOD_GROWTH: f64 = 2.0;

/// The parameters and moments of the last good check.
pub(super) struct Fallback<B: Backend> {
    parameters: Vec<Parameter<B>>,
    steps_taken: u64,
}

impl<B: Backend> Fallback<B> {
    pub fn new(trainer: &mut Trainer<B>) -> Self {
        let count = trainer.stacks.iter().flat_map(Stack::parameters).count();
        let mut fallback = Self { parameters: vec![Parameter::default(); count], steps_taken: 0 };
        fallback.record(trainer);
        fallback
    }

    pub fn record(&mut self, trainer: &mut Trainer<B>) {
        let kernels = trainer.kernels();
        for (kept, live) in self.parameters.iter_mut().zip(trainer.stacks.iter_mut().flat_map(Stack::parameters_mut)) {
            kept.updates = live.updates;
            for (kept, live) in kept.lasting().into_iter().zip(live.lasting()) {
                match live.peek() {
                    Some(values) => kernels.copy(kept, values),
                    None => *kept = Buffer::default(),
                }
            }
        }
        self.steps_taken = trainer.steps_taken;
    }

    pub fn restore(self, trainer: &mut Trainer<B>) {
        for (kept, live) in self.parameters.into_iter().zip(trainer.stacks.iter_mut().flat_map(Stack::parameters_mut)) {
            *live = kept;
        }
        trainer.stacks.iter_mut().for_each(|stack| stack.version += 1);
        trainer.steps_taken = self.steps_taken;
        trainer.start_batch();
    }
}

impl<B: Backend> Trainer<B> {
    /// Judges the parameters as they are after a step, by their loss on that step's batch, and says
    /// whether they are good enough to fall back on.
    pub(super) fn check_health(&self, first_loss: f64) -> Result<bool> {
        let kernels = self.kernels();
        let sizes =
            self.stacks.iter().flat_map(Stack::parameters).map(|parameter| kernels.sum_squares(parameter.value.get()));
        if kernel::to_f64s(Tensor::cat(sizes.collect(), 0)).iter().any(|size| !size.is_finite()) {
            return Err(self.diverged("a parameter is no longer finite".into()));
        }
        let states = &self.activity.states;
        let mut tally = Tally::new(self.config.output, false);
        tally.add(&self.network().infer(lower(states[0].z.get().clone())), self.activity.target());
        let limit = if self.config.output == Output::Squared { SQUARED_GROWTH_LIMIT } else { GROWTH_LIMIT };
        match tally.read(&self.cluster).loss {
            loss if loss.is_finite() && loss <= limit * first_loss.max(1.0) => {
                Ok(loss <= GOOD_GROWTH * first_loss.max(1.0))
            }
            loss => Err(self.diverged(format!("the loss went from {first_loss:.3e} to {loss:.3e}"))),
        }
    }

    /// Blames the rate that lies furthest above its recommended value.
    pub(super) fn diverged(&self, symptom: String) -> Error {
        let direct = self.config.direct;
        let usual_rate = |own: OptimizerConfig, usual: OptimizerConfig| {
            if own.kind == usual.kind { usual.rate } else { OptimizerConfig::recommended(own.kind).rate }
        };
        let suspects = self.learning.iter().enumerate().flat_map(|(layer, own)| {
            let usual = LearningConfig::recommended(&self.config, layer);
            let has_feedback = self.config.feedback_shape(layer).is_some();
            [
                (true, "learning rate", own.weights.rate, usual_rate(own.weights, usual.weights)),
                (own.weights.decay > 0.0, "decay", own.weights.decay, usual.weights.decay),
                (layer > 0 && self.inference.steps > 0, "inference rate", own.inference_rate, usual.inference_rate),
                (has_feedback, "feedback rate", own.feedback.rate, usual_rate(own.feedback, usual.feedback)),
                (has_feedback && direct == DirectFeedback::Plain, "direct rate", own.direct_rate, usual.direct_rate),
            ]
            .into_iter()
            .filter(|&(applies, _, rate, usual)| applies && rate > usual)
            .map(move |(_, name, rate, usual)| {
                (rate / usual, format!("lower the {name}, which is {rate} in layer {layer} where {usual} is usual"))
            })
        });
        let advice = suspects.reduce(|worst, next| if next.0 > worst.0 { next } else { worst }).map_or_else(
            || "standardise the inputs and targets, or lower the learning rate".into(),
            |(_, advice)| advice,
        );
        Error::Diverged { step: self.steps_taken.max(1), symptom, advice }
    }
}
