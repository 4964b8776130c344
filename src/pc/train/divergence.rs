//! Detecting that training has diverged, and restoring the parameters from before that.

use burn::prelude::*;

use super::{advice::advice, checks, engine::Engine, readings};
use crate::{
    Error, Result,
    batch::Minibatch,
    compute::{Buffer, host::detached},
    nn::{
        config::Output,
        model::{BatchPredictor, measure},
    },
    optim::optimizer::Parameter,
    pc::rules::Phase,
};

/// A finite loss has diverged if it exceeds this many times the first loss. A first loss below 1 counts as 1.
const GROWTH_LIMIT: f64 = 20.0;
/// The growth limit of a squared loss, which one batch with an outlier can raise far more.
const SQUARED_GROWTH_LIMIT: f64 = 1e3;
/// Parameters become the fallback only if their loss is at most this many times the first loss.
const GOOD_GROWTH: f64 = 2.0;

/// The parameters and moments of the last good check.
pub(super) struct Fallback<B: Backend> {
    parameters: Vec<Parameter<B>>,
    steps_taken: u64,
}

impl<B: Backend> Fallback<B> {
    pub fn new(engine: &Engine<B>) -> Self {
        let mut fallback = Self { parameters: Vec::new(), steps_taken: 0 };
        fallback.record(engine);
        fallback
    }

    pub fn record(&mut self, engine: &Engine<B>) {
        engine.read_parameters(engine.held(), &mut self.parameters);
        self.steps_taken = engine.counts.steps_taken;
    }

    pub fn restore(self, engine: &mut Engine<B>) -> Result<()> {
        engine.set_parameters(engine.held(), self.parameters);
        engine.counts.steps_taken = self.steps_taken;
        engine.run(&[Phase::Reset(0..engine.net().states.len())])
    }
}

/// Reports a held parameter that is not finite as a divergence.
pub(super) fn check_parameters<B: Backend>(engine: &Engine<B>) -> Result<()> {
    if readings::has_finite_parameters(engine) {
        Ok(())
    } else {
        Err(error(engine, "a parameter is no longer finite".into()))
    }
}

/// Checks the parameters after a step, by their loss on that step's batch. A divergence is an error. Otherwise it
/// returns whether the parameters are good enough to fall back on.
///
/// `network` has all layers, of which `engine` holds the first.
pub(super) fn check_health<B: Backend>(
    engine: &Engine<B>,
    network: &dyn BatchPredictor<B>,
    first_loss: f64,
) -> Result<bool> {
    check_parameters(engine)?;
    let mut target = Buffer::default();
    readings::target(engine, &mut target);
    let batch = Minibatch { inputs: engine.get(engine.net().states[0].z), targets: target.into_tensor() };
    let batch = Some(Ok(batch)).filter(|_| engine.counted_rows() > Some(0));
    let limit = if engine.config().output == Output::Squared { SQUARED_GROWTH_LIMIT } else { GROWTH_LIMIT };
    match measure(network, Box::new(batch.into_iter()), false, engine.cluster())?.loss {
        loss if loss.is_finite() && loss <= limit * first_loss.max(1.0) => {
            Ok(loss <= GOOD_GROWTH * first_loss.max(1.0))
        }
        loss => Err(error(engine, format!("the loss went from {first_loss:.3e} to {loss:.3e}"))),
    }
}

/// Replaces a divergence by an error that names a non-finite value in a batch, if one has caused it.
///
/// Steps on a GPU do not check their batches. `batches` rebuilds those that came after `steps_taken`, so a run that
/// goes well pays nothing for this search.
pub(super) fn trace_to_batch<B: Backend, I: Iterator<Item = Minibatch<B, 2>>>(
    engine: &Engine<B>,
    error: Error,
    steps_taken: u64,
    batches: impl FnOnce() -> I,
) -> Error {
    if engine.kernels().on_host() || !matches!(error, Error::Diverged { .. }) {
        return error;
    }
    let blame = |(step, batch): (u64, Minibatch<B, 2>)| {
        let parts = [("its input", batch.inputs), ("its target", batch.targets)];
        let fault = parts.into_iter().find_map(|(what, values)| checks::finite(what, &detached(values)).err())?;
        Some(Error::Diverged { step, symptom: fault.to_string(), advice: "fix that sample of the data set".into() })
    };
    let since = (steps_taken + 1..=engine.counts.steps_taken).zip(batches());
    since.filter(|(_, batch)| batch.size() > 0).find_map(blame).unwrap_or(error)
}

/// The error of a divergence in the present step, with advice on what to change.
pub(super) fn error<B: Backend>(engine: &Engine<B>, symptom: String) -> Error {
    let advice = advice(engine.config(), engine.settings(), true);
    Error::Diverged { step: engine.counts.steps_taken.max(1), symptom, advice }
}
