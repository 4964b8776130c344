//! The augmented Lagrangian: multipliers that gather the hidden errors over the settling steps.

use crate::{
    compute::{
        Slot,
        plan::{Draft, Name, Setting},
    },
    nn::wiring::Net,
};

/// λ, unless it is still zero.
fn multiplier(plan: &Draft<'_>, net: &Net, layer: usize) -> Option<Slot> {
    Some(net.layers[layer].multiplier).filter(|&multiplier| plan.facts().has(multiplier))
}

/// `ρ e + λ`
pub(super) fn force(plan: &mut Draft<'_>, net: &Net, layer: usize) -> Slot {
    let own = &net.layers[layer];
    plan.remember(Name("force", layer + 1), plan.shape(own.error), &[own.error, own.multiplier], |plan, out| {
        let penalty = plan.setting(Setting::Penalty);
        plan.set(out, penalty * own.error + multiplier(plan, net, layer));
    })
}

/// `λ += α e`
pub(super) fn gather(plan: &mut Draft<'_>, net: &Net, layer: usize) {
    let (own, rate) = (&net.layers[layer], plan.setting(Setting::MultiplierRate));
    plan.set(own.multiplier, rate * own.error + multiplier(plan, net, layer));
}
