//! Direct feedback under frozen top layers.
//!
//! Direct feedback trains the hidden layers towards features of its own, and counts on the last layer to adapt to those. A
//! frozen layer cannot. So the highest layer that learns takes its part: it gets the output's error by the chain rule.

use super::{PlanOptions, states};
use crate::{
    compute::{
        Slot,
        plan::{Draft, Name},
    },
    nn::wiring::Net,
};

/// The highest layer that learns, if that is not the last one.
pub(super) fn highest_learner(net: &Net, options: &PlanOptions) -> Option<usize> {
    let learns = |layer: usize| {
        let mut units = net.layers[layer].config.units();
        let wraps_only_frozen = units.all(|unit| unit.wrapped().is_some_and(|module| module.is_frozen()));
        options.learns[net.parameters_of(layer)[0].number] && !wraps_only_frozen
    };
    (0..net.depth()).rev().find(|&layer| learns(layer)).filter(|&layer| net.is_hidden(layer))
}

/// `−∂loss / ∂μ` of each layer from `lowest` up, by the chain rule from the output's error.
pub(super) fn chain_errors(plan: &mut Draft<'_>, net: &Net, lowest: usize) -> Vec<Slot> {
    let mut errors = vec![net.output_error(); net.depth() - lowest];
    for state in (lowest + 1..net.depth()).rev() {
        let sent = states::sent_to(plan, net, state, &|_, layer| errors[layer - lowest]);
        let error = plan.temporary(Name("−∇z", state), plan.shape(net.states[state].z));
        plan.set(error, sent);
        errors[state - 1 - lowest] = error;
    }
    errors
}
