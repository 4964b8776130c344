//! Error-based predictive coding (Goemaere and others, 2025): the hidden errors descend the energy, and `z = μ + e` follows.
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

/// `Δe = rate · (−∂loss / ∂z − e)`. A free input or output moves as a state.
pub(super) fn settle(plan: &mut Draft<'_>, net: &Net, options: &PlanOptions) {
    // What each layer sends back: its own error where its state is held, and elsewhere what reached that state.
    let mut passed: Vec<Slot> = (0..net.depth()).map(|layer| energy::force(plan, net, options, layer)).collect();
    let free: Vec<usize> = (0..=net.depth()).filter(|&state| !net.is_clamped(plan.facts(), state)).collect();
    let is_hidden = |state: usize| (1..net.depth()).contains(&state);
    for &state in free.iter().rev() {
        let (own, force) = (&net.states[state], state.checked_sub(1).map(|below| passed[below]));
        let sent = states::sent_to(plan, net, state, &|_, layer| passed[layer]);
        let reached = plan.temporary(Name("−∇z", state), plan.shape(own.z));
        plan.set(reached, sent);
        let step = states::step(plan, net, options, state, reached - force);
        plan.set(own.step, step);
        if is_hidden(state) {
            keep_where_held(plan, net, state, reached, passed[state - 1]);
            passed[state - 1] = reached;
        }
    }
    for state in free {
        match is_hidden(state) {
            true => follow(plan, net, state),
            false => energy::advance(plan, net, state, Sum::from(net.states[state].step)),
        }
    }
}

/// `e += Δe` and `z = μ + e`
fn follow(plan: &mut Draft<'_>, net: &Net, state: usize) {
    let (own, error) = (&net.states[state], net.layers[state - 1].error);
    let moved = plan.temporary(Name("μ", state), plan.shape(own.z));
    plan.set(error, error + own.step);
    net.predict_into(plan, state - 1, Mode::Training, moved);
    plan.set(moved, moved + error);
    keep_where_held(plan, net, state, moved, own.z);
    plan.set(own.z, moved);
    net.activate(plan, state, None);
    if states::mask(plan, net, state).is_none() {
        energy::gap_is_fresh(plan, net, state - 1);
    }
}

/// `out ← held`, where the state is clamped in part.
fn keep_where_held(plan: &mut Draft<'_>, net: &Net, state: usize, out: Slot, held: Slot) {
    if let Some(free) = states::mask(plan, net, state) {
        plan.set(out, held - held.gated(free) + out.gated(free));
    }
}
