//! Errors that start at each state's own readout, and settle under fixed predictions.
//!
//! `z` stays where the forward pass left it, and the state lies an offset away. So the offset is its error.

use std::ops::Range;

use super::{PlanOptions, energy, rule::Rule, states};
use crate::{
    compute::{
        Onto, Scalar, Shape, Slot, Transform,
        plan::{Draft, Name, Setting, Sum},
    },
    nn::wiring::Net,
};

pub(super) struct Primed;

impl Rule for Primed {
    /// `e = f′(z) ⊙ δ Ψ`
    fn direct(&self, plan: &mut Draft<'_>, net: &Net, _: &PlanOptions, layers: Range<usize>) {
        for layer in layers {
            let (state, (seen, error)) = (&net.states[layer + 1], readout(plan, net, layer));
            let mut signal = plan.temporary(Name("δΨ", layer + 1), plan.shape(seen));
            plan.product(signal, Onto::Zero, Scalar::ONE, error, net.feedback(layer));
            if let Some(shape) = net.layers[layer].config.readout_grid() {
                let (source, out) = (signal, plan.temporary(Name("signal", layer + 1), plan.shape(state.z)));
                plan.transform(Transform::Spread(shape), &[source], &[out]);
                signal = out;
            }
            let slope = net.slope(plan, layer + 1, state.f);
            plan.set(state.offset, signal.gated(slope));
            plan.set(state.offset, state.offset.gated(states::mask(plan, net, layer + 1)));
        }
    }

    /// `e += Δz`. A free input or output has no prediction to hold, and moves as usual.
    fn advance(&self, plan: &mut Draft<'_>, net: &Net, options: &PlanOptions, state: usize, mut step: Sum) {
        if !(1..net.depth()).contains(&state) {
            return energy::advance(plan, net, state, step);
        }
        let own = &net.states[state];
        if options.has_momentum {
            plan.set(own.step, step);
            step = own.step.into();
        }
        plan.set(own.offset, step + Some(own.offset).filter(|&offset| plan.facts().has(offset)));
    }

    /// `−δᵀ a / B`
    fn feedback_gradient(&self, plan: &mut Draft<'_>, net: &Net, layer: usize, out: Slot) {
        let ((seen, error), per_sample) = (readout(plan, net, layer), plan.setting(Setting::PerSample));
        plan.product(out, Onto::Zero, -per_sample, error.t(), seen);
    }
}

/// What the readout sees of the state that a layer predicts, and its error `δ = y − softmax(a Ψᵀ)`.
/// An image is first averaged down to a coarse grid.
fn readout(plan: &mut Draft<'_>, net: &Net, layer: usize) -> (Slot, Slot) {
    let (own, a, feedback) = (&net.layers[layer], net.states[layer + 1].a, net.feedback(layer));
    let seen = own.config.readout_grid().map_or(a, |shape| {
        let name = Name("grid", layer + 1);
        plan.remember(name, Shape::batch(shape.width()), &[a], |plan, out| {
            plan.transform(Transform::Shrink(shape), &[a], &[out])
        })
    });
    plan.derive(own.readout_error, &[a, feedback, net.target()], |plan| {
        let readout = plan.temporary(Name("r", layer + 1), plan.shape(net.target()));
        plan.product(readout, Onto::Zero, Scalar::ONE, seen, feedback.t());
        energy::output_error(plan, net, layer + 1, readout, own.readout_error);
    });
    (seen, own.readout_error)
}
