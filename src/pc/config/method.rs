//! The named ways to train, each a bundle of the single settings.

use serde::{Deserialize, Serialize};

use super::{InferenceConfig, LagrangianConfig, Nudging, Order, WeightUpdates};
use crate::nn::config::{DirectFeedback, KppcNetworkConfig};

/// The weight of the reverse layers' errors in a classifier. It is small, so that the labels decide the states.
const REVERSE_WEIGHT: f64 = 1e-5;

/// A way to train a network. It sets the direct feedback, the settling and the rates together.
///
/// The default is [`Primed`](Self::Primed). Each method has one name, by which it prints and parses.
/// `docs/which-rule.md` compares them.
///
/// ```
/// use backburn::pc::{KppcNetworkConfig, Method};
///
/// let method: Method = "error-based".parse()?;
/// let network = KppcNetworkConfig::from_sizes(&[4, 8, 8, 2]);
/// let trainer = method.trainer::<backburn::DefaultBackend>(network, &Default::default())?;
/// assert_eq!(trainer.inference().steps, 5);
/// # Ok::<(), backburn::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Method {
    /// The default. Each hidden state's error starts from a readout of its own, and then settles for one step.
    #[default]
    Primed,
    /// DKP-PC whose direct feedback is gated by the activation's slope, with one inference step.
    Gated,
    /// DKP-PC whose direct feedback is added to the weights as it is, with one inference step.
    Plain,
    /// Standard predictive coding, with one inference step for each hidden state.
    Pc,
    /// One sweep from the top, which gives backprop's gradient on this crate's kernels.
    Sweep,
    /// The errors settle instead of the states, in five steps.
    ErrorBased,
    /// Spiking precision with forward updates, and one inference step for each hidden state.
    Spiking,
    /// The augmented Lagrangian, with two inference steps for each hidden state.
    Lagrangian,
    /// [`Pc`](Self::Pc), with the weights moving in every inference step.
    Incremental,
    /// [`Pc`](Self::Pc), with the output nudged towards the target or away from it.
    Nudged,
    /// [`Pc`](Self::Pc), with noise on the states.
    MonteCarlo,
    /// [`Pc`](Self::Pc), with each state also predicted from the one above it.
    Bidirectional,
    /// Burn's autodiff, as the control. It is no local rule, so a [`Trainer`](crate::pc::Trainer) does not run it.
    Backprop,
}

crate::support::names::by_name!(Method, "the method");

impl Method {
    /// All methods, the default first.
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

    /// How the output's error reaches the hidden layers before the states settle.
    pub fn direct(self) -> DirectFeedback {
        match self {
            Self::Primed => DirectFeedback::Primed,
            Self::Gated => DirectFeedback::Gated,
            Self::Plain => DirectFeedback::Plain,
            _ => DirectFeedback::None,
        }
    }

    /// The network with this method's direct feedback, and with reverse layers if the method needs them. Only
    /// `primed` keeps its cuts.
    pub fn network(self, config: KppcNetworkConfig) -> KppcNetworkConfig {
        if self == Self::Bidirectional && config.layers.iter().all(|layer| layer.reverse.is_none()) {
            return config.bidirectional(REVERSE_WEIGHT).without_cuts();
        }
        config.with_direct(self.direct()).in_effect().into_owned()
    }

    /// How the states settle in this network. With segments or readout networks, the primed rule takes no settling step.
    pub fn inference_for(self, network: &KppcNetworkConfig) -> InferenceConfig {
        let inference = self.inference(network.layers.len().saturating_sub(1));
        if self == Self::Primed && network.has_own_cuts() { inference.with_steps(0) } else { inference }
    }

    /// How the states settle in a network with this many hidden states, all of them cuts with a matrix.
    pub fn inference(self, hidden_states: usize) -> InferenceConfig {
        let one_step = InferenceConfig::new();
        let standard = one_step.with_steps(hidden_states);
        match self {
            Self::Primed | Self::Gated | Self::Plain | Self::Backprop => one_step,
            Self::Pc | Self::Bidirectional => standard,
            Self::Sweep => one_step.with_order(Order::Sweep).with_updates(WeightUpdates::InSweep),
            Self::ErrorBased => one_step.with_steps(5).with_order(Order::ErrorBased),
            Self::Spiking => standard.with_spike(Some(1.0)).with_updates(WeightUpdates::Forward),
            Self::Lagrangian => one_step.with_steps(2 * hidden_states).with_lagrangian(Some(LagrangianConfig::new())),
            Self::Incremental => standard.with_updates(WeightUpdates::EveryStep),
            Self::Nudged => standard.with_nudging(Some(Nudging::Centered(0.5))),
            Self::MonteCarlo => standard.with_noise(1e-6),
        }
    }

    /// The step size of the states.
    pub fn inference_rate(self) -> f64 {
        match self {
            Self::Primed | Self::Gated | Self::Plain | Self::Backprop => {
                super::LearningConfig::recommended_inference_rate(self.direct())
            }
            Self::Sweep => 1.0,
            Self::ErrorBased | Self::Spiking => 0.001,
            _ => 0.25,
        }
    }
}
