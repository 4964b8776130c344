//! Noticing that training has diverged, and going back to where it had not.

use burn::prelude::*;

use super::{admission, engine::Engine, readings};
use crate::{
    Error, OptimizerConfig, Result,
    batch::Minibatch,
    compute::{
        self, Buffer,
        host::{lift, lower},
    },
    nn::config::{DirectFeedback, KppcLayerConfig, Output},
    optim::optimizer::Parameter,
    pc::{config::LearningConfig, rules::Phase},
};

/// A loss this many times the first one (or 1, if that is more) has diverged, though it is finite.
const GROWTH_LIMIT: f64 = 20.0;
/// The same for a squared loss, which one batch with an outlier can raise far more.
const SQUARED_GROWTH_LIMIT: f64 = 1e3;
/// Only parameters whose loss is within this factor are worth going back to.
const GOOD_GROWTH: f64 = 2.0;
/// A rate is blamed only if it is more than this many times the usual one.
const NOTABLY: f64 = 1.5;

/// Through more layers without skips, the input fades before it reaches the output.
const DEEPEST_CHAIN: usize = 65;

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
        engine.read_parameters(&mut self.parameters);
        self.steps_taken = engine.counts.steps_taken;
    }

    pub fn restore(self, engine: &mut Engine<B>) -> Result<()> {
        engine.set_parameters(self.parameters);
        engine.counts.steps_taken = self.steps_taken;
        engine.run(&[Phase::Reset(0..engine.net().states.len())])
    }
}

/// Judges the parameters as they are after a step, by their loss on that step's batch, and says
/// whether they are good enough to fall back on.
pub(super) fn check_health<B: Backend>(engine: &Engine<B>, first_loss: f64) -> Result<bool> {
    let network = engine.network();
    let sizes = network.parts().into_iter().map(|(_, value)| engine.kernels().sum_squares(&value));
    if compute::to_f64s(Tensor::cat(sizes.collect(), 0)).iter().any(|size| !size.is_finite()) {
        return Err(error(engine, "a parameter is no longer finite".into()));
    }
    let mut target = Buffer::default();
    readings::target(engine, &mut target);
    let batch = Minibatch { inputs: lower(engine.get(engine.net().states[0].z)), targets: lower(target.into_tensor()) };
    let batch = Some(Ok(batch)).filter(|_| engine.counted_rows() > Some(0));
    let limit = if engine.config().output == Output::Squared { SQUARED_GROWTH_LIMIT } else { GROWTH_LIMIT };
    match network.measure(&mut batch.into_iter(), false, engine.cluster())?.loss {
        loss if loss.is_finite() && loss <= limit * first_loss.max(1.0) => {
            Ok(loss <= GOOD_GROWTH * first_loss.max(1.0))
        }
        loss => Err(error(engine, format!("the loss went from {first_loss:.3e} to {loss:.3e}"))),
    }
}

/// Where steps cannot look at their batches, a divergence may come from a NaN in one of them. `batches` makes those
/// after `steps_taken` again, so that a run which goes well pays nothing for this.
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
        let fault = parts.into_iter().find_map(|(what, values)| admission::finite(what, &lift(values)).err())?;
        Some(Error::Diverged { step, symptom: fault.to_string(), advice: "mend that sample of the data set".into() })
    };
    let since = (steps_taken + 1..=engine.counts.steps_taken).zip(batches());
    since.filter(|(_, batch)| batch.size() > 0).find_map(blame).unwrap_or(error)
}

pub(super) fn error<B: Backend>(engine: &Engine<B>, symptom: String) -> Error {
    Error::Diverged { step: engine.counts.steps_taken.max(1), symptom, advice: advice(engine, true) }
}

/// Blames the rate that lies furthest from its recommended value, or else the rule. Only a run that has not diverged
/// can have had a rate that is too low.
pub(super) fn advice<B: Backend>(engine: &Engine<B>, has_diverged: bool) -> String {
    let (config, settings) = (engine.config(), engine.settings());
    let usual_rate = |own: OptimizerConfig, usual: OptimizerConfig| {
        if own.kind == usual.kind { usual.rate } else { OptimizerConfig::recommended(own.kind).rate }
    };
    let suspects = settings.learning.iter().enumerate().flat_map(|(layer, own)| {
        let usual = LearningConfig::recommended(config, layer);
        let has_feedback = config.feedback_shape(layer).is_some();
        [
            (true, "learning rate", own.weights.rate, usual_rate(own.weights, usual.weights)),
            (own.weights.decay > 0.0, "decay", own.weights.decay, usual.weights.decay + settings.extra_decay),
            (layer > 0 && settings.inference.steps > 0, "inference rate", own.inference_rate, usual.inference_rate),
            (has_feedback, "feedback rate", own.feedback.rate, usual_rate(own.feedback, usual.feedback)),
            (has_feedback && config.direct == DirectFeedback::Plain, "direct rate", own.direct_rate, usual.direct_rate),
        ]
        .into_iter()
        .filter(|&(applies, name, rate, usual)| {
            applies && (rate > NOTABLY * usual || !has_diverged && name == "learning rate" && 10.0 * rate < usual)
        })
        .map(move |(_, name, rate, usual)| {
            let way = if rate > usual { "lower" } else { "raise" };
            (
                (rate / usual).ln().abs(),
                format!("{way} the {name}, which is {rate} in layer {layer} where {usual} is usual"),
            )
        })
    });
    let may_prime = settings.inference.check(DirectFeedback::Primed, &[]).is_ok()
        && !config.layers.iter().any(KppcLayerConfig::extends_energy);
    match suspects.reduce(|worst, next| if next.0 > worst.0 { next } else { worst }) {
        Some((_, advice)) => advice,
        None if config.layers.len() > DEEPEST_CHAIN && config.layers.iter().all(|layer| layer.skip.is_none()) => {
            "give so many layers skips, as `KppcNetworkConfig::residual` does".into()
        }
        None if has_diverged && config.layers.iter().any(KppcLayerConfig::extends_energy) => {
            "keep the inference rate below 1 / π for the largest precision π".into()
        }
        None if config.direct != DirectFeedback::Primed && config.layers.len() > 2 && may_prime => {
            "if the data is standardised, choose the method `primed`, which holds in deep networks".into()
        }
        None if has_diverged => "standardise the inputs, and the targets of a squared output".into(),
        None => "the rates are the usual ones, so look at the inputs: they may be blank or not standardised, or lack what the labels depend on".into(),
    }
}
