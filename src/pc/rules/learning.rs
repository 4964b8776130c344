//! Learning: each layer's parameters descend the energy, from its own activations and errors.

use std::ops::Range;

use super::{PlanOptions, energy, rule::Rule};
use crate::{
    compute::{
        Slot,
        plan::{Draft, Name, Setting},
    },
    nn::{
        config::Part,
        maps::Wanted,
        wiring::{Net, Parameter},
    },
};

/// A parameter, and where its gradient is.
pub(super) type Gradient = (Parameter, Slot);

/// `∇W = −aᵀ e / B`, `∇b = −mean e` and the rule's `∇Ψ`, for the parameters of a layer that learn.
/// With `keep`, they outlast the plan.
pub(super) fn gradients(
    plan: &mut Draft<'_>,
    net: &Net,
    options: &PlanOptions,
    rule: &dyn Rule,
    layer: usize,
    keep: bool,
) -> Vec<Gradient> {
    let place = |&parameter: &Parameter| {
        let name = Name(parameter.part.symbols()[1], layer + usize::from(parameter.part == Part::Feedback));
        (parameter, if keep { parameter.gradient } else { plan.temporary(name, plan.shape(parameter.value)) })
    };
    let gradients: Vec<Gradient> =
        net.parameters_of(layer).iter().filter(|own| options.descends(own)).map(place).collect();
    let error = energy::force(plan, net, options, layer);
    take(plan, net, layer, &gradients, error);
    let feedback = gradients.iter().filter(|(parameter, _)| parameter.part == Part::Feedback);
    feedback.for_each(|&(_, out)| rule.feedback_gradient(plan, net, layer, out));
    gradients
}

/// `−aᵀ signal / B`: the gradient that direct feedback gives each W of a layer that learns, and likewise its norms' γ. The
/// learning phase undoes part of a direct step, and a γ that took only that part would shrink to zero.
pub(super) fn direct_gradients(
    plan: &mut Draft<'_>,
    net: &Net,
    options: &PlanOptions,
    layer: usize,
    signal: Slot,
) -> Vec<Gradient> {
    let place = |&weight: &Parameter| match options.keeps_gradients && weight.value == net.weight(layer) {
        true => (weight, net.layers[layer].direct_gradient),
        false => (weight, plan.temporary(Name("∇W", layer), plan.shape(weight.value))),
    };
    let weights = net
        .parameters_of(layer)
        .iter()
        .filter(|own| matches!(own.part, Part::Weight | Part::Gain) && options.descends(own));
    let gradients: Vec<Gradient> = weights.map(place).collect();
    take(plan, net, layer, &gradients, signal);
    gradients
}

fn take(plan: &mut Draft<'_>, net: &Net, layer: usize, gradients: &[Gradient], error: Slot) {
    let slots = gradients.iter().map(|&(parameter, out)| (parameter.value, out)).collect();
    let factor = -plan.setting(Setting::PerSample);
    net.layers[layer].gradients(plan, error, &Wanted { slots, factor });
}

/// Takes these layers' gradients, and descends them.
pub(super) fn learn(plan: &mut Draft<'_>, net: &Net, options: &PlanOptions, rule: &dyn Rule, layers: Range<usize>) {
    let taken = layers.flat_map(|layer| gradients(plan, net, options, rule, layer, options.keeps_gradients)).collect();
    update(plan, net, options, taken);
}

/// One step of each parameter's own optimiser.
pub(super) fn descend(plan: &mut Draft<'_>, options: &PlanOptions, gradients: Vec<Gradient>) {
    for (Parameter { number, value, moments, .. }, gradient) in gradients {
        plan.descend(number, value, gradient, options.has_moments[number].then_some(moments));
    }
}

/// [`descend`] in the learning phase, where the running statistics of the layers that learn move too.
pub(super) fn update(plan: &mut Draft<'_>, net: &Net, options: &PlanOptions, gradients: Vec<Gradient>) {
    let layers: Vec<usize> =
        gradients.iter().filter(|own| own.0.part != Part::Feedback).map(|own| own.0.layer).collect();
    descend(plan, options, gradients);
    layers.into_iter().flat_map(|layer| &net.layers[layer].units).for_each(|unit| unit.move_statistics(plan));
}
