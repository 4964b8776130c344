//! Monte Carlo predictive coding (Oliviers, Bogacz and Meulemans, 2024): settling with noise samples the free states.

use crate::{
    compute::{
        Slot,
        plan::{Draft, Name, Setting, Sum},
    },
    nn::wiring::Net,
};

/// The noise of one step, `√(2 · rate · σ² · (1 − momentum)) ξ` with a new normal ξ. The mask `free` limits it to the
/// free elements.
pub(super) fn noise(plan: &mut Draft<'_>, net: &Net, state: usize, free: Option<Slot>) -> Sum {
    let normal = plan.normal(Name("ξ", state), net.states[state].z);
    plan.setting(Setting::Noise(state)) * normal.gated(free)
}
