//! The two choices that hold for a whole network: its direct feedback and its output loss.

use serde::{Deserialize, Serialize};

/// How the output error reaches the hidden layers before the states settle. The default is [`Primed`](Self::Primed).
///
/// Below, `e` is the output error, `Ψ` a hidden layer's feedback matrix, `a` its input activation, `z` the state that
/// it predicts, and `B` the batch size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum DirectFeedback {
    /// DKP-PC with a gated signal: the weights' optimiser takes one step on `−aᵀ (f′(z) ⊙ e Ψ) / B`. With one inference
    /// step it trains 16 layers, or any number with skips.
    Gated,
    /// DKP-PC with the plain step `W += direct_rate · aᵀ (e Ψ) / B`. It is the cheapest rule, and suits networks with
    /// one or two hidden layers.
    Plain,
    /// No direct feedback and no Ψ: standard predictive coding.
    None,
    /// The default. Ψ is a linear readout that predicts the target from a hidden state, and the readout's error gives
    /// that state its first error. The errors then settle under fixed predictions, and the weights move once. It does
    /// best in deep networks, at half the cost of `Gated`.
    #[default]
    Primed,
}

crate::support::names::by_name!(DirectFeedback, "the direct feedback");

/// The loss between the network's prediction μ and the target y, which is the energy of the output layer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Output {
    /// `−Σ y log softmax(μ)`, for classification. The network predicts logits.
    #[default]
    CrossEntropy,
    /// `½ ‖y − μ‖²`, for regression.
    Squared,
    /// `−Σ y log σ(μ) + (1 − y) log(1 − σ(μ))`, for several labels at once. The network predicts logits.
    Sigmoid,
}

crate::support::names::by_name!(Output, "the output loss");
