//! What sets one rule apart from another.

use std::ops::Range;

use super::{PlanOptions, energy};
use crate::{
    compute::{
        Slot,
        plan::{Draft, Sum},
    },
    nn::wiring::Net,
};

/// The defaults are standard predictive coding.
pub(super) trait Rule {
    /// Brings the output's error to these hidden layers, before the states settle.
    fn direct(&self, _plan: &mut Draft<'_>, _net: &Net, _style: &PlanOptions, _layers: Range<usize>) {}

    /// Moves a state by a settling step.
    fn advance(&self, plan: &mut Draft<'_>, net: &Net, _style: &PlanOptions, state: usize, step: Sum) {
        energy::advance(plan, net, state, step);
    }

    /// `out ← ∇Ψ` of a hidden layer.
    fn feedback_gradient(&self, _plan: &mut Draft<'_>, _net: &Net, _layer: usize, _out: Slot) {}
}

pub(super) struct Standard;

impl Rule for Standard {}
