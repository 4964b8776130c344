//! The rates of each layer, and the settings of the settling loop.

use burn::prelude::*;

use super::{DirectFeedback, OptimizerConfig, OptimizerKind, Output};
use crate::{Result, error::check_rate};

/// How one layer learns.
#[derive(Config, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct LearningConfig {
    /// The optimiser of W and b.
    pub weights: OptimizerConfig,
    /// The optimiser of Ψ.
    pub feedback: OptimizerConfig,
    /// The step size of the layer's input state, per sample. A free output takes the last layer's.
    pub inference_rate: f64,
    /// The rate of [`DirectFeedback::Plain`]. The other rules ignore it.
    pub direct_rate: f64,
}

impl LearningConfig {
    /// The settings that a [`Trainer`](super::Trainer) starts with. They suit standardised data.
    pub fn recommended(direct: DirectFeedback, output: Output) -> Self {
        let adam_w = OptimizerConfig::recommended(OptimizerKind::AdamW);
        let (rate, feedback_rate, inference_rate) = match (direct, output) {
            (DirectFeedback::Gated, Output::CrossEntropy) => (2e-3, 1e-2, 0.03),
            (DirectFeedback::Gated, Output::Squared) => (2e-3, 1e-2, 0.03),
            (DirectFeedback::Plain | DirectFeedback::None, _) => (2e-3, 1e-3, 0.1),
        };
        Self {
            weights: OptimizerConfig { rate, ..adam_w },
            feedback: OptimizerConfig { rate: feedback_rate, ..adam_w },
            inference_rate,
            direct_rate: 1e-4,
        }
    }

    pub(super) fn check(&self, layer: usize) -> Result<()> {
        self.weights.check("learning", layer)?;
        self.feedback.check("feedback", layer)?;
        check_rate(format_args!("the inference rate of layer {layer}"), self.inference_rate)?;
        check_rate(format_args!("the direct rate of layer {layer}"), self.direct_rate)
    }
}

/// How the states settle.
#[derive(Config, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct InferenceConfig {
    /// T, the number of state updates in a training step.
    #[config(default = 1)]
    pub steps: usize,
}
