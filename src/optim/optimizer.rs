//! SGD, Adam and AdamW, for gradients that do not come from autodiff.

use burn::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    compute::{Adam, Buffer, Descent, Kernels, Matrix, Moments},
    support::{
        config::config,
        error::{check_fraction, check_rate},
    },
};

/// How a gradient becomes an update.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum OptimizerKind {
    /// Gradient descent, with the decay added to the gradient.
    Sgd,
    /// Adam, with the decay added to the gradient.
    Adam,
    /// Adam, with the decay applied to the parameter directly.
    AdamW,
}

crate::support::names::by_name!(OptimizerKind, "the optimiser");

config! {
    /// An optimiser's settings. Biases never decay.
    #[derive(Copy, Debug, PartialEq)]
    pub struct OptimizerConfig {
        /// The update rule.
        pub kind: OptimizerKind,
        /// The learning rate.
        pub rate: f64,
    } defaults {
        /// The weight decay.
        pub decay: f64 = 0.0,
        /// The decay rate of Adam's first moment, the running mean of the gradient.
        pub beta_1: f64 = 0.9,
        /// The decay rate of Adam's second moment, the running mean of the squared gradient.
        pub beta_2: f64 = 0.999,
        /// Added to Adam's denominator. The default is below Burn's, because the errors of deep layers are small.
        pub epsilon: f64 = 1e-8,
    }
}

impl OptimizerConfig {
    /// The recommended settings of this kind of optimiser, for standardised data.
    pub fn recommended(kind: OptimizerKind) -> Self {
        match kind {
            OptimizerKind::Sgd => Self::new(kind, 0.05),
            OptimizerKind::Adam => Self::new(kind, 2e-3),
            OptimizerKind::AdamW => Self::new(kind, 2e-3).with_decay(0.1),
        }
    }

    /// Checks each setting's range. Errors speak of "the {role} rate of {owner}".
    pub(crate) fn check(&self, role: &str, owner: &str) -> Result<()> {
        check_rate(format_args!("the {role} rate of {owner}"), self.rate)?;
        check_rate(format_args!("the {role} decay of {owner}"), self.decay)?;
        check_fraction(format_args!("the {role} beta_1 of {owner}"), self.beta_1)?;
        check_fraction(format_args!("the {role} beta_2 of {owner}"), self.beta_2)?;
        if !(self.epsilon > 0.0 && (self.epsilon as f32).is_normal()) {
            return Err(Error::invalid(
                format!("the {role} epsilon of {owner}"),
                self.epsilon,
                "finite and at least 1.2e-38",
            ));
        }
        Ok(())
    }

    pub(crate) fn has_moments(&self) -> bool {
        self.kind != OptimizerKind::Sgd
    }

    /// The coefficients of the next update, with the rate times `scale`.
    ///
    /// `updates` counts the updates that Adam's moments have seen, for the bias correction. This call increments it.
    pub(crate) fn descent(&self, scale: f64, updates: &mut u64) -> Descent {
        let Self { rate, decay, beta_1, beta_2, epsilon, .. } = *self;
        *updates += u64::from(self.has_moments());
        let correction = |beta: f64| if self.has_moments() { 1.0 / (1.0 - beta.powf(*updates as f64)) } else { 1.0 };
        let decoupled = self.kind == OptimizerKind::AdamW;
        Descent {
            rate: scale * rate * correction(beta_1),
            penalty: if decoupled { 0.0 } else { decay },
            keep: if decoupled { 1.0 - scale * rate * decay } else { 1.0 },
            adam: self.has_moments().then(|| Adam {
                beta_1,
                beta_2,
                epsilon,
                root_correction: correction(beta_2).sqrt(),
            }),
        }
    }
}

/// A parameter with its optimiser's state.
#[derive(Clone, Debug, Default)]
pub(crate) struct Parameter<B: Backend> {
    pub value: Buffer<B>,
    pub moments: Moments<B>,
    /// The number of updates that the moments have seen, for Adam's bias correction.
    pub updates: u64,
}

impl<B: Backend> Parameter<B> {
    /// Takes one optimiser step on `gradient`, with the rate times `scale`.
    pub fn descend(&mut self, kernels: &dyn Kernels<B>, config: &OptimizerConfig, scale: f64, gradient: &Matrix<B>) {
        for moment in [&mut self.moments.first, &mut self.moments.second] {
            if config.has_moments() && moment.peek().is_none() {
                kernels.zero(moment, self.value.get());
            }
        }
        kernels.descend(&mut self.value, &mut self.moments, gradient, &config.descent(scale, &mut self.updates));
    }
}
