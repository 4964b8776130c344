//! The primed rule: each hidden error starts from the state's own readout, and then settles under fixed predictions.
//!
//! The slot `z` keeps the value of the forward pass, which is the prediction. The state is `z` plus an offset, and that
//! offset is its error.

use std::ops::Range;

use super::{PlanOptions, energy, frozen_top, readout, rule::Rule, states};
use crate::{
    compute::{
        Onto, Scalar, Shape, Slot, Transform,
        plan::{Draft, Name, Setting, Sum},
    },
    nn::wiring::Net,
};

pub(super) struct Primed;

impl Rule for Primed {
    /// Sets the error of each cut to `e = f′(z) ⊙ δ Ψ`, where δ is the error of the cut's readout. A readout network
    /// sends δ back through its units instead of Ψ.
    fn direct(&self, plan: &mut Draft<'_>, net: &Net, options: &PlanOptions, layers: Range<usize>) {
        let cuts: Vec<usize> = layers.filter(|&layer| !net.is_inside_segment(layer + 1)).collect();
        let top = frozen_top::highest_learner(net, options).filter(|top| cuts.last() >= Some(top));
        let exact = top.map_or(Vec::new(), |top| frozen_top::chain_errors(plan, net, top));
        for layer in cuts {
            let (slots, state) = (&net.layers[layer], &net.states[layer + 1]);
            if let Some(above_top) = top.and_then(|top| layer.checked_sub(top)) {
                plan.set(state.offset, exact[above_top].gated(states::mask(plan, net, layer + 1)));
                continue;
            }
            let signal = if slots.readout.is_empty() {
                matrix_signal(plan, net, layer)
            } else if options.learns[..slots.parameters.end].contains(&true) {
                readout::signal(plan, net, options, layer)
            } else {
                // Errors only go down, and nothing there learns.
                continue;
            };
            let slope = net.slope(plan, layer + 1, state.f);
            plan.set(state.offset, signal.gated(slope));
            plan.set(state.offset, state.offset.gated(states::mask(plan, net, layer + 1)));
        }
    }

    /// Moves a hidden state by `e += Δz`. A free input or output has no fixed prediction, and moves as usual.
    fn advance(&self, plan: &mut Draft<'_>, net: &Net, options: &PlanOptions, state: usize, mut step: Sum) {
        if !(1..net.depth()).contains(&state) {
            return energy::advance(plan, net, state, step);
        }
        let slots = &net.states[state];
        if options.has_momentum {
            plan.set(slots.step, step);
            step = slots.step.into();
        }
        plan.set(slots.offset, step + Some(slots.offset).filter(|&offset| plan.facts().has(offset)));
    }

    /// `∇Ψ = −δᵀ a / B`
    fn feedback_gradient(&self, plan: &mut Draft<'_>, net: &Net, layer: usize, out: Slot) {
        let (input, error) = read_by_matrix(plan, net, layer);
        let per_sample = plan.setting(Setting::PerSample);
        plan.product(out, Onto::Zero, -per_sample, error.t(), input);
    }
}

/// Returns `δ Ψ` of the state that a layer predicts, spread over the image if Ψ reads a grid.
fn matrix_signal(plan: &mut Draft<'_>, net: &Net, layer: usize) -> Slot {
    let (input, error) = read_by_matrix(plan, net, layer);
    let signal = plan.temporary(Name("δΨ", layer + 1), plan.shape(input));
    plan.product(signal, Onto::Zero, Scalar::ONE, error, net.feedback(layer));
    let Some(shape) = net.layers[layer].config.readout_grid() else { return signal };
    let spread = plan.temporary(Name("signal", layer + 1), plan.shape(net.states[layer + 1].z));
    plan.transform(Transform::Spread(shape), &[signal], &[spread]);
    spread
}

/// The readout of the state that a layer predicts. Returns its input, and its error `δ = y − softmax(a Ψᵀ)`.
///
/// The input is the state's activation `a`, which is averaged down to a coarse grid if it is an image.
fn read_by_matrix(plan: &mut Draft<'_>, net: &Net, layer: usize) -> (Slot, Slot) {
    let slots = &net.layers[layer];
    let a = net.states[layer + 1].a;
    let feedback = net.feedback(layer);
    let input = slots.config.readout_grid().map_or(a, |shape| {
        let name = Name("grid", layer + 1);
        plan.remember(name, Shape::batch(shape.width()), &[a], |plan, out| {
            plan.transform(Transform::Shrink(shape), &[a], &[out])
        })
    });
    plan.derive(slots.readout_error, &[a, feedback, net.target()], |plan| {
        let readout = plan.temporary(Name("r", layer + 1), plan.shape(net.target()));
        plan.product(readout, Onto::Zero, Scalar::ONE, input, feedback.t());
        energy::output_error(plan, net, layer + 1, readout, slots.readout_error);
    });
    (input, slots.readout_error)
}
