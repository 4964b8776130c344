//! The two choices that hold for a whole network: its direct feedback and its output loss.

use serde::{Deserialize, Serialize};

/// How the output error reaches the hidden layers before the states settle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum DirectFeedback {
    /// One step of the weights' own optimiser on `−aᵀ (f′(z) ⊙ e Ψ) / B`. It learns in one inference step,
    /// through 16 layers, or any number with skips.
    Gated,
    /// `W += direct_rate · aᵀ (e Ψ) / B`. The cheapest, for networks with one or two hidden layers.
    Plain,
    /// No direct feedback and no Ψ: standard predictive coding.
    None,
    /// Ψ is each hidden state's own readout, whose error starts that state's. The errors then settle under
    /// fixed predictions, and the weights move once. It does best in deep networks, at half the cost of `Gated`.
    #[default]
    Primed,
}

crate::support::names::by_name!(DirectFeedback, "the direct feedback");

/// The energy of the output layer.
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
