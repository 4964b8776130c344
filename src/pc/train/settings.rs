//! The settings of a trainer, which can change between two steps.

use serde::{Deserialize, Serialize};

use crate::{
    Error, OptimizerConfig, OptimizerKind, Result,
    compute::plan::Setting,
    nn::{
        config::{KppcNetworkConfig, Part},
        wiring::Parameter,
    },
    pc::config::{InferenceConfig, LagrangianConfig, LearningConfig, Method},
    support::error::{check_rate, check_shape},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Settings {
    /// The rates and optimisers of each layer.
    pub learning: Vec<LearningConfig>,
    pub inference: InferenceConfig,
    /// The schedule's factor on the learning, feedback and direct rates.
    pub rate_scale: f64,
    /// The decay that `suit` has added to every layer under AdamW.
    #[serde(default)]
    pub extra_decay: f64,
}

impl Settings {
    pub fn recommended(network: &KppcNetworkConfig) -> Self {
        let learning = LearningConfig::recommended_for_all(network);
        // The other rules start with one step, as the primed rule does without cuts.
        Self { learning, inference: Method::Primed.inference_for(network), rate_scale: 1.0, extra_decay: 0.0 }
    }

    /// Replaces the extra decay that an earlier call has added by `extra`.
    pub fn set_extra_decay(&mut self, extra: f64) {
        let change = extra - std::mem::replace(&mut self.extra_decay, extra);
        for layer in self.learning.iter_mut().filter(|layer| layer.weights.kind == OptimizerKind::AdamW) {
            layer.weights.decay = (layer.weights.decay + change).max(0.0);
        }
    }

    pub fn check(&self, network: &KppcNetworkConfig) -> Result<()> {
        check_shape("the list of layer settings", &[network.layers.len()], &[self.learning.len()])?;
        for (layer, learning) in self.learning.iter().enumerate() {
            learning.check(layer)?;
        }
        self.inference.check(network.direct, &network.layers)?;
        if self.inference.nudging.is_some() && !network.objective().is_plain() {
            let found = "combined with class weights, label smoothing or a loss of your own";
            return Err(Error::invalid("nudging", found, "used without them, as their error does not shrink with β"));
        }
        check_rate("the rate scale", self.rate_scale)
    }

    /// The optimiser of a parameter. Only W and Ψ decay.
    pub fn optimizer(&self, parameter: &Parameter) -> OptimizerConfig {
        let layer = &self.learning[parameter.layer];
        let optimizer = if parameter.is_readout { layer.feedback } else { layer.weights };
        if matches!(parameter.part, Part::Weight | Part::Feedback) { optimizer } else { optimizer.with_decay(0.0) }
    }

    /// The value of one of a plan's scalars, for a batch of `rows` samples whose output is nudged by `beta`.
    pub fn value(&self, setting: Setting, rows: usize, beta: f64) -> f64 {
        let last = &self.learning[self.learning.len() - 1];
        let lagrangian = self.inference.lagrangian.unwrap_or(LagrangianConfig::new());
        let rate = |state: usize| {
            self.learning
                .get(state)
                .map_or(last.output_rate.unwrap_or(last.inference_rate), |layer| layer.inference_rate)
        };
        match setting {
            Setting::PerSample => 1.0 / (rows as f64 * beta),
            Setting::Mean => 1.0 / rows as f64,
            Setting::Nudge => beta,
            Setting::InferenceRate(state) => rate(state),
            Setting::Spike => self.inference.spike.unwrap_or(0.0),
            Setting::Noise(state) => {
                (2.0 * rate(state) * self.inference.noise * (1.0 - self.inference.momentum)).sqrt()
            }
            Setting::DirectRate(layer) => self.rate_scale * self.learning[layer].direct_rate,
            Setting::Momentum => self.inference.momentum,
            Setting::Penalty => lagrangian.penalty,
            Setting::MultiplierRate => lagrangian.rate,
        }
    }
}
