//! The two choices that hold for a whole network: its direct feedback and its output loss.

use burn::prelude::*;
use serde::{Deserialize, Serialize};

use crate::kernel::{Buffer, Kernels, Matrices};

/// How the output error reaches the hidden layers before the states settle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DirectFeedback {
    /// One step of the weights' own optimiser on `−aᵀ (f′(z) ⊙ e Ψ) / B`. It learns at depth in one
    /// inference step.
    #[default]
    Gated,
    /// `W += direct_rate · aᵀ (e Ψ) / B`. The cheapest, for networks with one or two hidden layers.
    Plain,
    /// No direct feedback and no Ψ: standard predictive coding.
    None,
}

crate::names::by_name!(DirectFeedback, "the direct feedback");

/// The energy of the output layer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Output {
    /// `−Σ y log softmax(μ)`, for classification. The network predicts logits.
    #[default]
    CrossEntropy,
    /// `½ ‖y − μ‖²`, for regression.
    Squared,
}

crate::names::by_name!(Output, "the output loss");

impl Output {
    /// The loss's negative gradient by the prediction.
    pub(super) fn error<B: Backend>(
        self,
        kernels: &dyn Kernels<B>,
        out: &mut Buffer<B>,
        target: &Matrices<B>,
        prediction: &Matrices<B>,
    ) {
        match self {
            Self::CrossEntropy => kernels.softmax_error(out, target, prediction),
            Self::Squared => kernels.subtract(out, target, prediction),
        }
    }

    /// The loss, summed over the batch.
    pub(super) fn loss<B: Backend>(
        self,
        kernels: &dyn Kernels<B>,
        scratch: &mut Buffer<B>,
        target: &Matrices<B>,
        prediction: &Matrices<B>,
    ) -> Matrices<B> {
        match self {
            Self::CrossEntropy => kernels.cross_entropy(target, prediction),
            Self::Squared => {
                self.error(kernels, scratch, target, prediction);
                kernels.sum_squares(scratch.get()) * 0.5
            }
        }
    }

    /// The target that has no error.
    pub(super) fn expectation<B: Backend>(self, prediction: &Matrices<B>) -> Matrices<B> {
        match self {
            Self::CrossEntropy => burn::tensor::activation::softmax(prediction.clone(), 2),
            Self::Squared => prediction.clone(),
        }
    }
}
