//! Learning: each layer's parameters descend the energy, from its own activations and errors.

use super::{Net, Parameter, Part, Style, lagrangian, rule::Rule};
use crate::{
    kernel::Slot,
    pc::plan::{Draft, Name, Setting},
};

/// A parameter, and where its gradient is.
pub(super) type Gradient = (Parameter, Slot);

/// `∇W = −aᵀ e / B`, `∇b = −mean e` and the rule's `∇Ψ`, for the parameters of a layer that learn.
/// With `keep`, they outlast the plan.
pub(super) fn gradients(
    plan: &mut Draft<'_>,
    net: &Net,
    style: &Style,
    rule: &dyn Rule,
    layer: usize,
    keep: bool,
) -> Vec<Gradient> {
    let place = |&parameter: &Parameter| {
        let name = Name(parameter.part.symbols()[1], layer + usize::from(parameter.part == Part::Feedback));
        (parameter, if keep { parameter.gradient } else { plan.temporary(name, plan.shape(parameter.value)) })
    };
    let gradients: Vec<Gradient> =
        net.parameters_of(layer).iter().filter(|own| style.learns[own.number]).map(place).collect();
    let [weight, bias, feedback] =
        Part::ALL.map(|part| gradients.iter().find(|own| own.0.part == part).map(|own| own.1));

    let (own, error, per_sample) =
        (&net.layers[layer], lagrangian::force(plan, net, style, layer), plan.setting(Setting::PerSample));
    own.map().gradients(plan, own.wiring, [weight, bias], -per_sample, error);
    feedback.into_iter().for_each(|out| rule.feedback_gradient(plan, net, layer, out));
    gradients
}

/// `−aᵀ signal / B`: the gradient of W that direct feedback gives, if W learns.
pub(super) fn direct_gradient(
    plan: &mut Draft<'_>,
    net: &Net,
    style: &Style,
    layer: usize,
    signal: Slot,
) -> Option<Gradient> {
    let (own, weight) = (&net.layers[layer], net.parameters_of(layer)[0]);
    let out = match style.keeps_gradients {
        true => own.direct_gradient,
        false => plan.temporary(Name("∇W", layer), plan.shape(weight.value)),
    };
    let (out, per_sample) = (Some(out).filter(|_| style.learns[weight.number])?, plan.setting(Setting::PerSample));
    own.map().gradients(plan, own.wiring, [Some(out), None], -per_sample, signal);
    Some((weight, out))
}

/// One step of each parameter's own optimiser.
pub(super) fn descend(plan: &mut Draft<'_>, style: &Style, gradients: Vec<Gradient>) {
    for (Parameter { number, value, moments, .. }, gradient) in gradients {
        plan.descend(number, value, gradient, style.has_moments[number].then_some(moments));
    }
}
