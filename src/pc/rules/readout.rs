//! A readout that is a small network. One pass forward and backward gives its gradients and the error of its state.

use super::{PlanOptions, energy, rule::Gradient};
use crate::{
    compute::{
        Slot,
        plan::{Draft, Freshness, Name, Setting},
    },
    nn::{
        maps::{GradientRequest, Mode, Unit},
        wiring::{Net, Parameter},
    },
};

/// Returns `−∂loss / ∂a` of the state that this layer predicts, by the loss of its readout. The readout's gradients are
/// kept for the learning phase.
pub(super) fn signal(plan: &mut Draft<'_>, net: &Net, options: &PlanOptions, layer: usize) -> Slot {
    let a = net.states[layer + 1].a;
    let signal = plan.temporary(Name("signal", layer + 1), plan.shape(a));
    let wanted = learning(net, options, layer);
    pass(plan, net, layer, &wanted, Some(signal));
    let sources: Vec<Slot> = parameters(net, layer).map(|parameter| parameter.value).chain([a, net.target()]).collect();
    for (_, gradient) in wanted {
        plan.derived(gradient, &sources);
    }
    signal
}

/// The gradients of a layer's readout network, if it has one. With `may_reuse`, they are those that [`signal`] has kept,
/// if those are still fresh.
pub(super) fn gradients(
    plan: &mut Draft<'_>,
    net: &Net,
    options: &PlanOptions,
    layer: usize,
    may_reuse: bool,
) -> Vec<Gradient> {
    let wanted = learning(net, options, layer);
    if wanted.iter().any(|&(_, gradient)| !may_reuse || plan.freshness(gradient) != Freshness::Fresh) {
        pass(plan, net, layer, &wanted, None);
    }
    wanted
}

/// Makes the readout's next pass the first of a batch, whose statistics the running ones follow.
pub(super) fn reset(plan: &mut Draft<'_>, net: &Net, layer: usize) {
    let slots = &net.layers[layer];
    for unit in &slots.readout {
        for &slot in unit.first_statistics.iter().chain([&slots.readout_error]) {
            plan.forget(slot);
        }
    }
}

fn parameters(net: &Net, layer: usize) -> impl Iterator<Item = &Parameter> {
    net.parameters_of(layer).iter().filter(|parameter| parameter.is_in_readout_network())
}

/// The readout's parameters that learn, each with the slot of its gradient.
fn learning(net: &Net, options: &PlanOptions, layer: usize) -> Vec<Gradient> {
    let learning = parameters(net, layer).filter(|parameter| options.descends(parameter));
    learning.map(|&parameter| (parameter, parameter.gradient)).collect()
}

/// Runs the readout forward and backward. Its intermediate values last no longer than that.
fn pass(plan: &mut Draft<'_>, net: &Net, layer: usize, wanted: &[Gradient], sent: Option<Slot>) {
    let (slots, a) = (&net.layers[layer], net.states[layer + 1].a);
    let units: Vec<Unit> = slots.readout.iter().map(|unit| unit.for_one_plan(plan)).collect();
    let prediction = plan.temporary(Name("r", layer + 1), plan.shape(net.target()));
    Unit::predict_chain(&units, plan, Mode::Training, a, prediction);
    if !plan.facts().has(slots.readout_error) {
        for unit in &units {
            unit.keep_statistics(plan);
        }
    }
    energy::output_error(plan, net, layer + 1, prediction, slots.readout_error);
    let wanted = GradientRequest {
        slots: wanted.iter().map(|&(parameter, out)| (parameter.value, out)).collect(),
        factor: -plan.setting(Setting::PerSample),
    };
    Unit::backward_chain(&units, plan, a, slots.readout_error, &wanted, sent);
}
