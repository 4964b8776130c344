//! The three operations in which the rules differ.

use std::ops::Range;

use super::{PlanOptions, energy};
use crate::{
    compute::{
        Slot,
        plan::{Draft, Sum},
    },
    nn::wiring::{Net, Parameter},
};

/// A parameter, and the slot that holds its gradient.
pub(super) type Gradient = (Parameter, Slot);

/// A direct-feedback rule. The default methods are those of standard predictive coding.
pub(super) trait Rule {
    /// Brings the output's error to these hidden layers, before the states settle.
    fn direct(&self, _plan: &mut Draft<'_>, _net: &Net, _options: &PlanOptions, _layers: Range<usize>) {}

    /// Moves a state by a settling step.
    fn advance(&self, plan: &mut Draft<'_>, net: &Net, _options: &PlanOptions, state: usize, step: Sum) {
        energy::advance(plan, net, state, step);
    }

    /// Writes the gradient of a hidden layer's Ψ to `out`.
    fn feedback_gradient(&self, _plan: &mut Draft<'_>, _net: &Net, _layer: usize, _out: Slot) {}
}

/// Standard predictive coding, without direct feedback.
pub(super) struct Standard;

impl Rule for Standard {}
