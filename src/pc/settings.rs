//! The rates of each layer.

use burn::prelude::*;

use super::{DirectFeedback, KppcLayerConfig, KppcNetworkConfig, LayerKind, OptimizerConfig, OptimizerKind, Output};
use crate::{Result, error::check_rate};

/// How one layer learns.
#[derive(Config, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct LearningConfig {
    /// The optimiser of W and b.
    pub weights: OptimizerConfig,
    /// The optimiser of Ψ.
    pub feedback: OptimizerConfig,
    /// The step size of the layer's input state, per sample.
    pub inference_rate: f64,
    /// In the last layer, the step size of a free output, if that is not the inference rate.
    pub output_rate: Option<f64>,
    /// The rate of [`DirectFeedback::Plain`]. The other rules ignore it.
    pub direct_rate: f64,
}

impl LearningConfig {
    /// The settings that a [`Trainer`](super::Trainer) starts a layer with. They suit standardised data.
    pub fn recommended(network: &KppcNetworkConfig, layer: usize) -> Self {
        let adam_w = |rate: f64| OptimizerConfig { rate, ..OptimizerConfig::recommended(OptimizerKind::AdamW) };
        let is_readout = layer > 0 && layer + 1 == network.layers.len();
        let convolves = |layer: &KppcLayerConfig| matches!(layer.kind, LayerKind::Convolution(_));
        let skips = network.layers.iter().filter(|layer| layer.skip.is_some()).count();
        let has_skip = network.layers.get(layer).is_some_and(|layer| layer.skip.is_some());
        let (weights, feedback, inference_rate) = match (network.direct, network.output) {
            // A kernel's weights act at every place of the image, so small steps go far.
            (DirectFeedback::Gated, Output::CrossEntropy) if network.layers.iter().any(convolves) => {
                let hidden = if network.layers.get(layer).is_some_and(convolves) { 1e-3 } else { 1.5e-3 };
                (if is_readout { adam_w(2e-2).with_beta_1(0.5) } else { adam_w(hidden) }, adam_w(3e-2), 0.03)
            }
            // Residual layers all push the same sum, so together they outrun the last layer as well.
            (DirectFeedback::Gated, Output::CrossEntropy) if is_readout && skips > 0 => {
                (adam_w(3e-2).with_beta_1(0.5), adam_w(1e-2), 0.03)
            }
            (DirectFeedback::Gated, Output::CrossEntropy) if has_skip && skips > 32 => {
                (adam_w(3e-3 * (32.0 / skips as f64).sqrt()), adam_w(1e-2), 0.03)
            }
            (DirectFeedback::Gated, Output::CrossEntropy) => (adam_w(3e-3), adam_w(1e-2), 0.03),
            // Direct feedback helps only once the last layer has aligned with Ψ. A squared error has no
            // bound, so hidden layers that outrun the last one blow up before that.
            (DirectFeedback::Gated, Output::Squared) if is_readout => {
                (adam_w(1.5e-2).with_beta_1(0.5), adam_w(5e-3), 0.03)
            }
            (DirectFeedback::Gated, Output::Squared) => (adam_w(1.5e-3), adam_w(5e-3), 0.03),
            (DirectFeedback::Plain | DirectFeedback::None, _) => (adam_w(2e-3), adam_w(1e-3), 0.1),
        };
        Self { weights, feedback, inference_rate, output_rate: None, direct_rate: 1e-4 }
    }

    pub(super) fn check(&self, layer: usize) -> Result<()> {
        let owner = format!("layer {layer}");
        self.weights.check("learning", &owner)?;
        self.feedback.check("feedback", &owner)?;
        check_rate(format_args!("the inference rate of layer {layer}"), self.inference_rate)?;
        check_rate(format_args!("the output rate of layer {layer}"), self.output_rate.unwrap_or(0.0))?;
        check_rate(format_args!("the direct rate of layer {layer}"), self.direct_rate)
    }
}
