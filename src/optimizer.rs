//! SGD, Adam and AdamW on a parameter with a hand-made gradient.

use burn::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    error::{check_fraction, check_rate},
    kernel::{Adam, Buffer, Descent, Kernels, Moments},
};

/// How a gradient becomes an update.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OptimizerKind {
    /// Gradient descent, with the decay added to the gradient.
    Sgd,
    /// Adam, with the decay added to the gradient.
    Adam,
    /// Adam, with the decay applied to the parameter directly.
    AdamW,
}

crate::names::by_name!(OptimizerKind, "the optimiser");

/// An optimiser's settings. Biases never decay.
#[derive(Config, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct OptimizerConfig {
    /// The update rule.
    pub kind: OptimizerKind,
    /// The learning rate.
    pub rate: f64,
    /// The weight decay.
    #[config(default = 0.0)]
    pub decay: f64,
    /// How slowly Adam's mean gradient forgets.
    #[config(default = 0.9)]
    pub beta_1: f64,
    /// How slowly Adam's mean squared gradient forgets.
    #[config(default = 0.999)]
    pub beta_2: f64,
    /// Added to Adam's denominator. It is small because errors deep in a network are.
    #[config(default = 1e-8)]
    pub epsilon: f64,
}

impl OptimizerConfig {
    /// Settings of this kind that suit standardised data.
    pub fn recommended(kind: OptimizerKind) -> Self {
        match kind {
            OptimizerKind::Sgd => Self::new(kind, 0.05),
            OptimizerKind::Adam => Self::new(kind, 2e-3),
            OptimizerKind::AdamW => Self::new(kind, 2e-3).with_decay(0.1),
        }
    }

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

    /// Whether one kernel can run both: only their rates and decays may differ.
    pub(crate) fn stacks_with(&self, other: &Self) -> bool {
        Self { rate: other.rate, decay: other.decay, ..*self } == *other
    }
}

/// A parameter of every layer in a stack, with its optimiser's state.
#[derive(Clone, Debug, Default)]
pub(crate) struct Parameter<B: Backend> {
    pub value: Buffer<B>,
    pub gradient: Buffer<B>,
    pub moments: Moments<B>,
    /// The updates that the moments have seen.
    pub updates: u64,
}

impl<B: Backend> Parameter<B> {
    /// Steps down `self.gradient`, with one configuration for each layer and all rates times `scale`.
    pub fn descend(&mut self, kernels: &dyn Kernels<B>, configs: &[OptimizerConfig], scale: f64) {
        let shared = configs[0];
        let mut correction = 1.0;
        let adam = (shared.kind != OptimizerKind::Sgd).then(|| {
            self.start_moments(kernels);
            self.updates += 1;
            let unbias = |beta: f64| 1.0 / (1.0 - beta.powf(self.updates as f64));
            correction = unbias(shared.beta_1);
            let OptimizerConfig { beta_1, beta_2, epsilon, .. } = shared;
            Adam { beta_1, beta_2, epsilon, root_correction: unbias(beta_2).sqrt() }
        });
        let decoupled = shared.kind == OptimizerKind::AdamW;
        let per_layer = |number: &dyn Fn(&OptimizerConfig) -> f64| configs.iter().map(number).collect();
        let descent = Descent {
            rate: per_layer(&|config| scale * config.rate * correction),
            penalty: per_layer(&|config| if decoupled { 0.0 } else { config.decay }),
            keep: per_layer(&|config| if decoupled { 1.0 - scale * config.rate * config.decay } else { 1.0 }),
            adam,
        };
        kernels.descend(&mut self.value, &mut self.moments, self.gradient.get(), &descent);
    }

    pub fn reserve(&mut self, kernels: &dyn Kernels<B>, config: &OptimizerConfig) {
        kernels.zero(&mut self.gradient, self.value.get());
        if config.kind != OptimizerKind::Sgd {
            self.start_moments(kernels);
        }
    }

    pub fn start_moments(&mut self, kernels: &dyn Kernels<B>) {
        for moment in [&mut self.moments.first, &mut self.moments.second] {
            if moment.peek().is_none() {
                kernels.zero(moment, self.value.get());
            }
        }
    }

    /// What lasts from one step to the next.
    pub fn lasting(&mut self) -> [&mut Buffer<B>; 3] {
        [&mut self.value, &mut self.moments.first, &mut self.moments.second]
    }
}
