//! The activation functions, by name.

use serde::{Deserialize, Serialize};

/// The slope of [`Activation::LeakyRelu`] below zero.
pub(in crate::compute) const LEAK: f64 = 0.01;

/// An elementwise function with a hand-written derivative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Activation {
    /// `z`
    Linear,
    /// `max(z, 0)`
    Relu,
    /// `z` above zero, `0.01 z` elsewhere.
    LeakyRelu,
    /// `z Φ(z)`, by the error function.
    Gelu,
    /// `1 / (1 + exp(−z))`
    Sigmoid,
    /// `½ z / (1 + |z|) + ½`
    ElliottSigmoid,
    /// `tanh(z)`
    Tanh,
    /// `z` clamped to `[−1, 1]`.
    HardTanh,
    /// `z / (1 + exp(−z))`, also called swish.
    Silu,
    /// `z tanh(softplus(z))`
    Mish,
    /// `z` above zero, `exp(z) − 1` elsewhere.
    Elu,
    /// `ln(1 + exp(z))`
    Softplus,
}

impl Activation {
    /// Every activation.
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;
}

crate::support::names::by_name!(Activation, "the activation");

/// An activation `function`, and the activation whose `derivative` is used as its slope. They are usually the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Nonlinearity {
    pub function: Activation,
    pub derivative: Activation,
}

impl Nonlinearity {
    pub const IDENTITY: Self = Self { function: Activation::Linear, derivative: Activation::Linear };
}
