//! Forward updates (Qi and others, 2025): each layer learns how far the settled state lies from its *first* prediction.

use super::{energy, states};
use crate::{
    compute::{
        Slot,
        plan::{Draft, Name},
    },
    nn::wiring::Net,
};

/// Calls `learn` with the activations of the forward pass and the errors `z(T) − μ(0)`. Afterwards the states are the
/// settled ones again, and the errors keep those values.
pub(super) fn from_first_pass(plan: &mut Draft<'_>, net: &Net, learn: impl FnOnce(&mut Draft<'_>)) {
    let keep = |state: usize| {
        let z = net.states[state].z;
        let copy = plan.temporary(Name("settled z", state), plan.shape(z));
        plan.set(copy, z);
        (state, copy)
    };
    let settled: Vec<(usize, Slot)> = (1..net.depth()).map(keep).collect();
    for layer in 0..net.depth() {
        // A free output stays where it has settled.
        if net.is_hidden(layer) {
            states::initialize(plan, net, layer);
        }
        energy::error(plan, net, layer);
    }
    for &(state, settled) in &settled {
        let error = net.layers[state - 1].error;
        plan.set(error, settled - net.states[state].z + error);
    }
    learn(plan);
    for (state, settled) in settled {
        plan.set(net.states[state].z, settled);
        energy::replaced(plan, net, state);
    }
}
