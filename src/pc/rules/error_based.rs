//! Error-based predictive coding (Goemaere and others, 2025): the hidden errors descend the energy, and `z = μ + e`
//! follows.
//!
//! An error moves every state above it, so its derivative runs through all those layers. That is not local.

use super::{PlanOptions, energy, states};
use crate::{
    compute::{
        Slot,
        plan::{Draft, Name, Sum},
    },
    nn::{maps::Mode, wiring::Net},
};

/// One settling step, `Δe = rate · (−∂loss / ∂z − e)`. A free input or output moves as a state does in standard
/// settling.
pub(super) fn settle(plan: &mut Draft<'_>, net: &Net, options: &PlanOptions) {
    // The error that each layer sends back: its own where the state above it is clamped, and else the one that has
    // reached that state.
    let mut passed: Vec<Slot> =
        (0..net.depth()).map(|layer| energy::effective_error(plan, net, options, layer)).collect();
    let free: Vec<usize> = (0..=net.depth()).filter(|&state| !net.is_clamped(plan.facts(), state)).collect();
    let is_hidden = |state: usize| (1..net.depth()).contains(&state);
    for &state in free.iter().rev() {
        let slots = &net.states[state];
        let error_below = state.checked_sub(1).map(|below| passed[below]);
        let sent = states::sent_to(plan, net, state, &|_, layer| passed[layer]);
        let reached = plan.temporary(Name("−∇z", state), plan.shape(slots.z));
        plan.set(reached, sent);
        let step = states::step(plan, net, options, state, reached - error_below);
        plan.set(slots.step, step);
        if is_hidden(state) {
            keep_where_clamped(plan, net, state, reached, passed[state - 1]);
            passed[state - 1] = reached;
        }
    }
    for state in free {
        if is_hidden(state) {
            move_error_and_state(plan, net, state);
        } else {
            energy::advance(plan, net, state, Sum::from(net.states[state].step));
        }
    }
}

/// Applies `e += Δe`, and then sets the state to `z = μ + e`.
fn move_error_and_state(plan: &mut Draft<'_>, net: &Net, state: usize) {
    let slots = &net.states[state];
    let error = net.layers[state - 1].error;
    let moved = plan.temporary(Name("μ", state), plan.shape(slots.z));
    plan.set(error, error + slots.step);
    net.predict_into(plan, state - 1, Mode::Training, moved);
    plan.set(moved, moved + error);
    keep_where_clamped(plan, net, state, moved, slots.z);
    plan.set(slots.z, moved);
    net.activate(plan, state, None);
    if states::mask(plan, net, state).is_none() {
        energy::mark_error_fresh(plan, net, state - 1);
    }
}

/// Copies `clamped` into those elements of `out` at which a partly clamped state is clamped.
fn keep_where_clamped(plan: &mut Draft<'_>, net: &Net, state: usize, out: Slot, clamped: Slot) {
    if let Some(free) = states::mask(plan, net, state) {
        plan.set(out, clamped - clamped.gated(free) + out.gated(free));
    }
}
