//! The settings that a plan depends on.

use crate::nn::wiring::Parameter;

/// The settings that decide which operations a plan has, rather than only its numbers.
#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::pc) struct PlanOptions {
    /// For each parameter, whether it learns, and whether its optimiser has moments.
    pub learns: Vec<bool>,
    pub has_moments: Vec<bool>,
    pub has_momentum: bool,
    pub has_multipliers: bool,
    pub has_noise: bool,
    pub has_spike: bool,
    /// Whether other ranks hold the rest of the batch.
    pub is_spread: bool,
    /// Whether every gradient is kept to be looked at.
    pub keeps_gradients: bool,
}

impl PlanOptions {
    /// Whether a parameter goes down a gradient.
    pub fn descends(&self, parameter: &Parameter) -> bool {
        self.learns[parameter.number] && !parameter.part.is_statistic()
    }
}
