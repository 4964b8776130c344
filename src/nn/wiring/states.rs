//! Operations on a network's states that every pass needs.

use super::Net;
use crate::{
    compute::{Nonlinearity, Slot, plan::Draft},
    nn::maps::Mode,
};

impl Net {
    /// `out ← μ`, the prediction of a layer from the present states.
    pub fn predict_into(&self, plan: &mut Draft<'_>, layer: usize, mode: Mode, out: Slot) {
        let layer = &self.layers[layer];
        let skipped = layer.skipped.map(|source| [self.states[source].z, self.states[source].a]);
        layer.predict(plan, mode, layer.input, skipped, out);
    }

    /// `a ← f(z)`, and `f′(z)` if the state keeps that. `change` gets how far `a` has moved.
    pub fn activate(&self, plan: &mut Draft<'_>, state: usize, change: Option<Slot>) {
        let state = &self.states[state];
        if state.a != state.z {
            plan.activate(state.z, state.f, state.a, [state.slope, change]);
        }
    }

    /// `f′(z)` of a state, unless that is 1. It is computed here if the state has not kept it.
    pub fn slope(&self, plan: &mut Draft<'_>, index: usize, f: Nonlinearity) -> Option<Slot> {
        let state = &self.states[index];
        let kept = state.slope.filter(|_| f == state.f);
        kept.or_else(|| (f != Nonlinearity::IDENTITY).then(|| plan.activated(state.z, f, index)[1]))
    }
}
