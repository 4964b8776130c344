//! The rates of each layer.

use crate::{
    OptimizerConfig, OptimizerKind, Result,
    nn::config::{DirectFeedback, KppcNetworkConfig},
    support::{config::config, error::check_rate},
};

config! {
    /// How one layer learns.
    #[derive(Copy, Debug, PartialEq)]
    pub struct LearningConfig {
        /// The optimiser of W and b.
        pub weights: OptimizerConfig,
        /// The optimiser of Ψ, or of the readout network.
        pub feedback: OptimizerConfig,
        /// The step size of the layer's input state, per sample.
        pub inference_rate: f64,
        /// The rate of [`DirectFeedback::Plain`]. The other rules ignore it.
        pub direct_rate: f64,
    } defaults {
        /// The step size of an output that is not clamped. Only the last layer's is used, and `None` means its
        /// inference rate.
        pub output_rate: Option<f64> = None,
    }
}

impl LearningConfig {
    /// The settings that a [`Trainer`](crate::pc::Trainer) starts a layer with. They suit standardised data.
    pub fn recommended(network: &KppcNetworkConfig, layer: usize) -> Self {
        Self::recommended_given_skips(network, layer, skip_count(network))
    }

    /// The [recommended](Self::recommended) settings of every layer, in time linear in the depth.
    pub(in crate::pc) fn recommended_for_all(network: &KppcNetworkConfig) -> Vec<Self> {
        let skips = skip_count(network);
        (0..network.layers.len()).map(|layer| Self::recommended_given_skips(network, layer, skips)).collect()
    }

    fn recommended_given_skips(network: &KppcNetworkConfig, layer: usize, skips: usize) -> Self {
        let hidden_states = network.layers.len().saturating_sub(1);
        let config = network.layers.get(layer);
        let weights = if network.direct == DirectFeedback::None {
            // Standard predictive coding has no Ψ to align with, and no direct step to undo.
            adam_w(2e-3)
        } else if layer > 0 && layer == hidden_states {
            // Direct feedback helps only as far as the last layer has aligned with Ψ, so the two learn equally fast.
            let width = config.map_or(1, |config| config.unit.map_widths()[0]) as f64;
            adam_w(2e-2 * (128.0 / width).min(1.0)).with_beta_1(0.5)
        } else {
            // The learning phase undoes part of the direct step. With a large β₂ Adam overshoots in doing so, and with
            // a small ε it scales a faint correction up to a full step. The decay limits the remaining growth of the
            // weights.
            let hidden = adam_w(3e-3).with_beta_2(0.95);
            match network.direct {
                DirectFeedback::Gated => OptimizerConfig {
                    rate: hidden.rate * gated_rate_factor(network, layer, skips),
                    ..hidden.with_epsilon(1e-3).with_decay(0.4)
                },
                DirectFeedback::Plain if layer + 1 < hidden_states => hidden.with_epsilon(1e-2),
                _ => hidden,
            }
        };
        // After a norm, an image's readout sums many activations of the same sign. A step of the usual size on Ψ is
        // then mostly noise.
        let last = config.map(|config| config.last_unit()).filter(|_| network.direct == DirectFeedback::Primed);
        let reads_image = last.is_some_and(|unit| unit.convolves().is_some() && unit.norm.is_some());
        let has_network =
            network.direct == DirectFeedback::Primed && config.is_some_and(|config| !config.readout.is_empty());
        let feedback = if reads_image || has_network { adam_w(2e-3) } else { Self::recommended_feedback() };
        let inference_rate = Self::recommended_inference_rate(network.direct);
        Self { weights, feedback, inference_rate, output_rate: None, direct_rate: 1e-4 }
    }

    pub(in crate::pc) fn recommended_feedback() -> OptimizerConfig {
        adam_w(2e-2)
    }

    pub(in crate::pc) fn recommended_inference_rate(direct: DirectFeedback) -> f64 {
        match direct {
            DirectFeedback::Gated => 0.01,
            DirectFeedback::Plain | DirectFeedback::None => 0.1,
            DirectFeedback::Primed => 0.5,
        }
    }

    pub(in crate::pc) fn check(&self, layer: usize) -> Result<()> {
        let owner = format!("layer {layer}");
        self.weights.check("learning", &owner)?;
        self.feedback.check("feedback", &owner)?;
        check_rate(format_args!("the inference rate of layer {layer}"), self.inference_rate)?;
        check_rate(format_args!("the output rate of layer {layer}"), self.output_rate.unwrap_or(0.0))?;
        check_rate(format_args!("the direct rate of layer {layer}"), self.direct_rate)
    }
}

fn adam_w(rate: f64) -> OptimizerConfig {
    OptimizerConfig::new(OptimizerKind::AdamW, rate).with_decay(0.1)
}

fn skip_count(network: &KppcNetworkConfig) -> usize {
    network.layers.iter().filter(|layer| layer.skip.is_some()).count()
}

/// The factor on a hidden layer's learning rate under the gated rule, in a network with this many skips.
///
/// All hidden layers change the output at once. Their steps add up along skips, and compound without them, so the
/// deeper the network, the smaller each step must be.
fn gated_rate_factor(network: &KppcNetworkConfig, layer: usize, skips: usize) -> f64 {
    let factor = match network.layers.get(layer).and_then(|config| config.skip) {
        Some(_) => (32.0 / skips as f64).sqrt(),
        None if skips > 0 => 1.0,
        None => (8.0 / network.layers.len().saturating_sub(1) as f64).powi(2),
    };
    factor.min(1.0)
}
