//! Operations on a network's states that every pass needs.

use super::Net;
use crate::{
    Activation,
    compute::{Nonlinearity, Slot, plan::Draft},
    nn::maps::Mode,
};

impl Net {
    /// Writes a layer's prediction μ from the present states to `out`.
    pub fn predict_into(&self, plan: &mut Draft<'_>, layer: usize, mode: Mode, out: Slot) {
        let layer = &self.layers[layer];
        let skipped = layer.skipped.map(|source| [self.states[source].z, self.states[source].a]);
        layer.predict(plan, mode, layer.input, skipped, out);
    }

    /// Updates a state's `a = f(z)`, and its `f′(z)` if it keeps that. `change` receives the change of `a`.
    pub fn activate(&self, plan: &mut Draft<'_>, state: usize, change: Option<Slot>) {
        let state = &self.states[state];
        if state.a != state.z {
            plan.activate(state.z, state.f, state.a, [state.slope, change]);
        }
    }

    /// Returns `f′(z)` of a state, or `None` if `f` is the identity. It is computed here if the state has not kept it.
    pub fn slope(&self, plan: &mut Draft<'_>, index: usize, f: Nonlinearity) -> Option<Slot> {
        let state = &self.states[index];
        if state.slope.is_some() && f == state.f {
            state.slope
        } else if f == Nonlinearity::IDENTITY {
            None
        } else {
            // A rectifier's slope follows from the sign of `a` too, so that nothing needs `z` any more.
            let rectifies = |f: Activation| matches!(f, Activation::Relu | Activation::LeakyRelu);
            let at = if rectifies(f.function) && rectifies(f.derivative) { state.a } else { state.z };
            Some(plan.activated(at, f, index)[1])
        }
    }
}
