//! Learning: each layer's parameters descend the energy, from its own activations and errors. Inside a segment, the
//! errors come from the cut above by the chain rule.

use std::ops::Range;

use super::{
    PlanOptions, energy, frozen_top, readout,
    rule::{Gradient, Rule},
};
use crate::{
    compute::{
        Scalar, Slot,
        plan::{Draft, Name, Setting},
    },
    nn::{
        config::{DirectFeedback, Part},
        maps::{GradientRequest, Unit},
        wiring::{Net, Parameter, backpropagate_through},
    },
};

/// Computes `∇W = −aᵀ e / B`, `∇b = −mean e` and the gradients of the feedback, for those parameters of these layers
/// that learn. With `keep`, the gradients outlast the plan.
pub(super) fn gradients(
    plan: &mut Draft<'_>,
    net: &Net,
    options: &PlanOptions,
    rule: &dyn Rule,
    mut layers: Range<usize>,
    keep: bool,
) -> Vec<Gradient> {
    let mut all = Vec::new();
    while !layers.is_empty() {
        let part = layers.start..layers.end.min(net.layers[layers.start].segment.end);
        layers.start = part.end;
        let with_slot = |&parameter: &Parameter| {
            let name = Name(parameter.part.symbols()[1], parameter.layer + usize::from(parameter.is_readout));
            (parameter, if keep { parameter.gradient } else { plan.temporary(name, plan.shape(parameter.value)) })
        };
        let parameters = part.clone().flat_map(|layer| net.parameters_of(layer));
        let learning = parameters.filter(|parameter| options.descends(parameter) && !parameter.is_in_readout_network());
        let gradients: Vec<Gradient> = learning.map(with_slot).collect();
        write_segment_gradients(plan, net, options, net.layers[part.start].segment.end - 1, &gradients);
        for &(parameter, out) in &gradients {
            if parameter.part == Part::Feedback {
                rule.feedback_gradient(plan, net, parameter.layer, out);
            }
        }
        all.extend(gradients);
        // A gradient that is kept is this rank's own, and the direct phase's may have been averaged over the ranks.
        all.extend(readout::gradients(plan, net, options, part.end - 1, !keep));
    }
    all
}

/// Writes these gradients of one segment, by one backward pass from the error of its last layer, `top`.
fn write_segment_gradients(plan: &mut Draft<'_>, net: &Net, options: &PlanOptions, top: usize, gradients: &[Gradient]) {
    let Some(lowest) = gradients.first().map(|(parameter, _)| parameter.layer) else { return };
    // The primed rule has put the chain rule's error into the state already.
    let moves_weights = matches!(net.direct, DirectFeedback::Gated | DirectFeedback::Plain);
    let error = if moves_weights && frozen_top::highest_learner(net, options) == Some(top) {
        frozen_top::chain_errors(plan, net, top)[0]
    } else {
        energy::effective_error(plan, net, options, top)
    };
    if lowest == top {
        return write_gradients(plan, net, top, gradients, error);
    }
    let factor = -plan.setting(Setting::PerSample);
    backpropagate_through(plan, net, lowest..top + 1, error, |f| f, &|layer| {
        let [start, end] =
            [layer, layer + 1].map(|at| gradients.partition_point(|(parameter, _)| parameter.layer < at));
        request(&gradients[start..end], factor)
    });
}

fn request(gradients: &[Gradient], factor: Scalar) -> GradientRequest {
    GradientRequest { slots: gradients.iter().map(|&(parameter, out)| (parameter.value, out)).collect(), factor }
}

/// Computes the gradient that direct feedback gives each learning W of a layer, `−aᵀ signal / B`, and that of each gain
/// γ.
///
/// The gains must take the direct step too. The learning phase undoes part of that step, and a γ that took only that
/// part would shrink to zero.
pub(super) fn direct_gradients(
    plan: &mut Draft<'_>,
    net: &Net,
    options: &PlanOptions,
    layer: usize,
    signal: Slot,
) -> Vec<Gradient> {
    let with_slot = |&weight: &Parameter| {
        if options.keeps_gradients && weight.value == net.weight(layer) {
            (weight, net.layers[layer].direct_gradient)
        } else {
            (weight, plan.temporary(Name("∇W", layer), plan.shape(weight.value)))
        }
    };
    let weights = net
        .parameters_of(layer)
        .iter()
        .filter(|parameter| matches!(parameter.part, Part::Weight | Part::Gain) && options.descends(parameter));
    let gradients: Vec<Gradient> = weights.map(with_slot).collect();
    write_gradients(plan, net, layer, &gradients, signal);
    gradients
}

/// Writes the batch-mean gradients that this error at the layer's output gives.
fn write_gradients(plan: &mut Draft<'_>, net: &Net, layer: usize, gradients: &[Gradient], error: Slot) {
    let factor = -plan.setting(Setting::PerSample);
    net.layers[layer].gradients(plan, error, &request(gradients, factor));
}

/// The learning phase: computes these layers' gradients, and updates their parameters and running statistics.
pub(super) fn learn(plan: &mut Draft<'_>, net: &Net, options: &PlanOptions, rule: &dyn Rule, layers: Range<usize>) {
    let gradients = gradients(plan, net, options, rule, layers.clone(), options.keeps_gradients);
    descend(plan, options, gradients);
    for unit in net.layers[layers].iter().flat_map(|layer| layer.units.iter().chain(&layer.readout)) {
        unit.move_statistics(plan);
    }
}

/// Takes one step of each parameter's optimiser.
pub(super) fn descend(plan: &mut Draft<'_>, options: &PlanOptions, gradients: Vec<Gradient>) {
    for (Parameter { number, value, moments, .. }, gradient) in gradients {
        plan.descend(number, value, gradient, options.has_moments[number].then_some(moments));
    }
}

/// Like [`descend`], but also updates the running statistics of the layers and readouts that learn or are held.
pub(super) fn update(plan: &mut Draft<'_>, net: &Net, options: &PlanOptions, gradients: Vec<Gradient>) {
    let units_of = |(parameter, _): &Gradient| {
        let layer = &net.layers[parameter.layer];
        if parameter.is_readout { &layer.readout } else { &layer.units }
    };
    let held = net.layers.iter().filter(|_| options.holds_hidden).map(|layer| &layer.units);
    let units: Vec<&Unit> = gradients.iter().map(units_of).chain(held).flatten().collect();
    descend(plan, options, gradients);
    for unit in units {
        unit.move_statistics(plan);
    }
}
