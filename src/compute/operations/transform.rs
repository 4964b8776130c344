//! Operations on each sample by itself, which may mix its values: pooling, norms, dropout and the like.

use burn::prelude::Backend;

use super::{draws::Dropout, pooling::PoolShape, shrinking::Shrinking};
use crate::compute::Matrix;

/// An operation on each sample by itself. Each variant lists `[inputs] → [outputs]`, where `?` marks an optional one.
/// An input of one fixed row, such as a bias, is broadcast over the samples.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Transform {
    /// Adaptive average pooling: `[images] → [grids]`.
    Shrink(Shrinking),
    /// The transpose of `Shrink`: `[grids] → [images]`.
    Spread(Shrinking),
    /// `[images, bias?] → [pooled, switches?]`. A switch says which cell of a window was the largest.
    Pool(PoolShape),
    /// The transpose of `Pool`: `[error, switches?] → [error before pooling]`.
    Unpool(PoolShape),
    /// Dropout: `[values] → [kept values, scaled up]`. It is its own transpose.
    Drop(Dropout),
    /// One pass of a norm. [`NormPass`] lists the operands.
    Norm(NormShape, NormPass),
    /// The error of a weighted cross-entropy: `[targets, probabilities, class weights?] → [errors]`
    Weigh(Weighing),
    /// An error times its precision: `[e, ln π] → [π e]`. There is one π, or one for each column.
    Precise,
    /// The negative gradient of the energy by `ln π`: `[e, ln π] → [½ (1 − π e²)]`.
    Slack,
    /// `[values] → [standard normal noise in their shape]`. The number tells a program's draws apart.
    Normal(u64),
}

impl Transform {
    /// The most inputs that any transform has.
    pub const MAX_INPUTS: usize = 7;
}

/// The error of a cross-entropy whose targets are smoothed to y and then weighed to `w y`: `w y − m p`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Weighing {
    pub smoothing: f64,
    /// Whether the columns are the classes of one choice, and `m = Σ w y`. Otherwise each is a choice between two, and
    /// `m = w y + 1 − y`.
    pub is_exclusive: bool,
}

impl Weighing {
    /// What label smoothing adds to each target in a row of this width.
    pub fn floor(&self, columns: usize) -> f64 {
        self.smoothing / if self.is_exclusive { columns as f64 } else { 2.0 }
    }

    pub fn smooth<B: Backend>(&self, targets: Matrix<B>) -> Matrix<B> {
        let floor = self.floor(targets.dims()[1]);
        targets * (1.0 - self.smoothing) + floor
    }
}

/// The layout of a sample for a norm. Each group of neighbouring channels has one mean and one variance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct NormShape {
    pub channels: usize,
    pub pixels: usize,
    pub groups: usize,
    pub epsilon: f64,
}

/// The passes of a norm and of its gradient, with `x̂ = (x − mean) / √(variance + ε)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum NormPass {
    /// `[x] → [mean, variance]` of each group.
    Measure,
    /// `[mean, variance, centre] → [variance + (mean − centre)²]`
    Recentre,
    /// `[x, mean, variance, gain, bias?] → [gain · x̂ + bias]`
    Apply,
    /// `[x, mean, variance, e] → [Σ e, Σ e x̂]` of each channel.
    Project,
    /// `[x, mean, variance, e, gain, Σ e?, Σ e x̂?] → [the gradient by x]`. Without the sums, the statistics are constants.
    Back,
}
