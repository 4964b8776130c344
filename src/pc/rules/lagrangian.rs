//! The augmented Lagrangian: multipliers λ that accumulate the hidden errors over the settling steps.

use crate::{
    compute::{
        Slot,
        plan::{Draft, Name, Setting},
    },
    nn::wiring::Net,
};

/// A layer's multiplier λ, or `None` while it is still zero.
fn multiplier(plan: &Draft<'_>, net: &Net, layer: usize) -> Option<Slot> {
    Some(net.layers[layer].multiplier).filter(|&multiplier| plan.facts().has(multiplier))
}

/// Returns a layer's effective error, `ρ e + λ`.
pub(super) fn effective_error(plan: &mut Draft<'_>, net: &Net, layer: usize) -> Slot {
    let slots = &net.layers[layer];
    plan.remember(
        Name("(ρe + λ)", layer + 1),
        plan.shape(slots.error),
        &[slots.error, slots.multiplier],
        |plan, out| {
            let penalty = plan.setting(Setting::Penalty);
            plan.set(out, penalty * slots.error + multiplier(plan, net, layer));
        },
    )
}

/// Updates a layer's multiplier by `λ += α e`.
pub(super) fn update_multiplier(plan: &mut Draft<'_>, net: &Net, layer: usize) {
    let slots = &net.layers[layer];
    let rate = plan.setting(Setting::MultiplierRate);
    plan.set(slots.multiplier, rate * slots.error + multiplier(plan, net, layer));
}
