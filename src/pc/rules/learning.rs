//! Learning: each layer's parameters descend the energy, from its own activations and errors.

use std::ops::Range;

use super::{PlanOptions, energy, frozen_top, rule::Rule};
use crate::{
    compute::{
        Slot,
        plan::{Draft, Name, Setting},
    },
    nn::{
        config::{DirectFeedback, Part},
        maps::GradientRequest,
        wiring::{Net, Parameter},
    },
};

/// A parameter, and the slot that holds its gradient.
pub(super) type Gradient = (Parameter, Slot);

/// Computes `∇W = −aᵀ e / B`, `∇b = −mean e` and the rule's `∇Ψ`, for those parameters of a layer that learn. With
/// `keep`, the gradients outlast the plan.
pub(super) fn gradients(
    plan: &mut Draft<'_>,
    net: &Net,
    options: &PlanOptions,
    rule: &dyn Rule,
    layer: usize,
    keep: bool,
) -> Vec<Gradient> {
    let with_slot = |&parameter: &Parameter| {
        let name = Name(parameter.part.symbols()[1], layer + usize::from(parameter.part == Part::Feedback));
        (parameter, if keep { parameter.gradient } else { plan.temporary(name, plan.shape(parameter.value)) })
    };
    let gradients: Vec<Gradient> =
        net.parameters_of(layer).iter().filter(|parameter| options.descends(parameter)).map(with_slot).collect();
    // The primed rule has put the chain rule's error into the state already.
    let moves_weights = matches!(net.direct, DirectFeedback::Gated | DirectFeedback::Plain);
    let error = if moves_weights && frozen_top::highest_learner(net, options) == Some(layer) {
        frozen_top::chain_errors(plan, net, layer)[0]
    } else {
        energy::effective_error(plan, net, options, layer)
    };
    write_gradients(plan, net, layer, &gradients, error);
    for &(parameter, out) in &gradients {
        if parameter.part == Part::Feedback {
            rule.feedback_gradient(plan, net, layer, out);
        }
    }
    gradients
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
    let slots = gradients.iter().map(|&(parameter, out)| (parameter.value, out)).collect();
    let factor = -plan.setting(Setting::PerSample);
    net.layers[layer].gradients(plan, error, &GradientRequest { slots, factor });
}

/// The learning phase: computes these layers' gradients, and updates their parameters.
pub(super) fn learn(plan: &mut Draft<'_>, net: &Net, options: &PlanOptions, rule: &dyn Rule, layers: Range<usize>) {
    let all = layers.flat_map(|layer| gradients(plan, net, options, rule, layer, options.keeps_gradients)).collect();
    update(plan, net, options, all);
}

/// Takes one step of each parameter's optimiser.
pub(super) fn descend(plan: &mut Draft<'_>, options: &PlanOptions, gradients: Vec<Gradient>) {
    for (Parameter { number, value, moments, .. }, gradient) in gradients {
        plan.descend(number, value, gradient, options.has_moments[number].then_some(moments));
    }
}

/// Like [`descend`], but also updates the running statistics of the layers that learn, as the learning phase must.
pub(super) fn update(plan: &mut Draft<'_>, net: &Net, options: &PlanOptions, gradients: Vec<Gradient>) {
    let parameters = gradients.iter().map(|(parameter, _)| parameter);
    let layers: Vec<usize> =
        parameters.filter(|parameter| parameter.part != Part::Feedback).map(|parameter| parameter.layer).collect();
    descend(plan, options, gradients);
    for unit in layers.into_iter().flat_map(|layer| &net.layers[layer].units) {
        unit.move_statistics(plan);
    }
}
