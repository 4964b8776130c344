//! The settings that a plan depends on.

use crate::nn::wiring::Parameter;

/// The settings that decide which operations a plan has, rather than only its numbers.
#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::pc) struct PlanOptions {
    /// Whether each parameter learns.
    pub learns: Vec<bool>,
    /// Whether each parameter's optimiser has moments, as Adam does.
    pub has_moments: Vec<bool>,
    /// Whether the states settle with momentum.
    pub has_momentum: bool,
    /// Whether the hidden errors have Lagrange multipliers.
    pub has_multipliers: bool,
    /// Whether settling adds noise to the states.
    pub has_noise: bool,
    /// Whether a state's first step has its own size, as under spiking precision.
    pub has_spike: bool,
    /// Whether other ranks hold the rest of the batch.
    pub is_spread: bool,
    /// Whether every gradient outlasts its plan, so that diagnostics can read it.
    pub keeps_gradients: bool,
    /// Whether only the readouts and the last layer take steps. Running statistics still move.
    pub holds_hidden: bool,
}

impl PlanOptions {
    /// Whether an optimiser updates this parameter. It does not if the parameter is frozen, held or a running statistic.
    pub fn descends(&self, parameter: &Parameter) -> bool {
        let is_held = self.holds_hidden && parameter.is_hidden && !parameter.is_readout;
        self.learns[parameter.number] && !parameter.part.is_statistic() && !is_held
    }
}
