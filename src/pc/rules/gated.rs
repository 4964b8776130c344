//! Direct Kolen-Pollack predictive coding, with a gated signal that goes through the weights' own optimiser.

use std::ops::Range;

use super::{PlanOptions, frozen_top, learning, rule::Rule};
use crate::{
    compute::{
        Onto, Scalar, Slot,
        plan::{Draft, Name, Setting},
    },
    nn::wiring::Net,
};

pub(super) struct Gated;

impl Rule for Gated {
    /// The optimiser of each W takes a step on `−aᵀ (f′(z) ⊙ e_L Ψ) / B`.
    fn direct(&self, plan: &mut Draft<'_>, net: &Net, options: &PlanOptions, layers: Range<usize>) {
        let top = frozen_top::highest_learner(net, options);
        let layers = layers.filter(|&layer| Some(layer) != top);
        let gradient = |layer: usize| {
            let state = &net.states[layer + 1];
            let signal = plan.temporary(Name("signal", layer + 1), plan.shape(state.z));
            plan.product(signal, Onto::Zero, Scalar::ONE, net.output_error(), net.feedback(layer));
            let slope = net.slope(plan, layer + 1, state.f);
            plan.set(signal, signal.gated(slope));
            learning::direct_gradients(plan, net, options, layer, signal)
        };
        let gradients = layers.flat_map(gradient).collect();
        learning::descend(plan, options, gradients);
    }

    /// `∇Ψ = −e_Lᵀ a / B`
    fn feedback_gradient(&self, plan: &mut Draft<'_>, net: &Net, layer: usize, out: Slot) {
        let per_sample = plan.setting(Setting::PerSample);
        plan.product(out, Onto::Zero, -per_sample, net.output_error().t(), net.states[layer + 1].a);
    }
}
