//! What to change after a run has diverged or ended badly.

use super::settings::Settings;
use crate::{
    OptimizerConfig,
    nn::config::{DirectFeedback, KppcLayerConfig, KppcNetworkConfig},
    pc::config::LearningConfig,
};

/// A rate is blamed as too high only if it is more than this many times the recommended one.
const TOO_HIGH: f64 = 1.5;
/// A learning rate is blamed as too low only if the recommended one is more than this many times as large.
const TOO_LOW: f64 = 10.0;
/// In a deeper network without skips, the input fades before it reaches the output.
const DEEPEST_CHAIN: usize = 65;

/// Names the rate that lies furthest from its recommended value, or else the likeliest other cause.
pub(super) fn advice(config: &KppcNetworkConfig, settings: &Settings, has_diverged: bool) -> String {
    if let Some(advice) = blame_a_rate(config, settings, has_diverged) {
        return advice;
    }
    let extends_energy = config.layers.iter().any(KppcLayerConfig::extends_energy);
    let may_prime = !extends_energy && settings.inference.check(DirectFeedback::Primed, &[]).is_ok();
    let advice = if config.layers.len() > DEEPEST_CHAIN && config.layers.iter().all(|layer| layer.skip.is_none()) {
        "give so many layers skips, as `KppcNetworkConfig::residual` does"
    } else if has_diverged && extends_energy {
        "keep the inference rate below 1 / π for the largest precision π"
    } else if config.direct != DirectFeedback::Primed && config.layers.len() > 2 && may_prime {
        "if the data is standardised, choose the method `primed`, which holds in deep networks"
    } else if has_diverged {
        "standardise the inputs, and the targets of a squared output"
    } else {
        "the rates are the usual ones, so look at the inputs: they may be blank or not standardised, \
         or lack what the labels depend on"
    };
    advice.into()
}

/// Advice on the rate or decay that lies furthest from its recommended value, if any is far from it.
///
/// A learning rate that is too low cannot cause a divergence, so it is blamed only in a run that has not diverged.
fn blame_a_rate(config: &KppcNetworkConfig, settings: &Settings, has_diverged: bool) -> Option<String> {
    let usual_rate = |set: OptimizerConfig, usual: OptimizerConfig| {
        if set.kind == usual.kind { usual.rate } else { OptimizerConfig::recommended(set.kind).rate }
    };
    let mut worst: Option<(f64, String)> = None;
    for (layer, (set, usual)) in settings.learning.iter().zip(LearningConfig::recommended_for_all(config)).enumerate() {
        let has_feedback = config.feedback_shape(layer).is_some() || !config.layers[layer].readout.is_empty();
        // Whether the layer uses the setting, its name, its value and its recommended value.
        let suspects = [
            (true, "learning rate", set.weights.rate, usual_rate(set.weights, usual.weights)),
            (set.weights.decay > 0.0, "decay", set.weights.decay, usual.weights.decay + settings.extra_decay),
            (layer > 0 && settings.inference.steps > 0, "inference rate", set.inference_rate, usual.inference_rate),
            (has_feedback, "feedback rate", set.feedback.rate, usual_rate(set.feedback, usual.feedback)),
            (has_feedback && config.direct == DirectFeedback::Plain, "direct rate", set.direct_rate, usual.direct_rate),
        ];
        for (is_used, name, value, usual) in suspects {
            let is_too_high = value > TOO_HIGH * usual;
            let is_too_low = !has_diverged && name == "learning rate" && TOO_LOW * value < usual;
            let distance = (value / usual).ln().abs();
            if is_used && (is_too_high || is_too_low) && worst.as_ref().is_none_or(|(most, _)| distance > *most) {
                let verb = if is_too_high { "lower" } else { "raise" };
                let advice = format!("{verb} the {name}, which is {value} in layer {layer} where {usual} is usual");
                worst = Some((distance, advice));
            }
        }
    }
    worst.map(|(_, advice)| advice)
}
