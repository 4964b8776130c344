//! Predictions and errors, which all rules share.

use super::{PlanOptions, lagrangian};
use crate::{
    Activation,
    compute::{
        Nonlinearity, Onto, Operation, Scalar, Slot, Transform,
        plan::{Draft, Freshness, Name, Sum},
    },
    nn::{
        config::{Output, Shortcut},
        maps::Mode,
        wiring::Net,
    },
};

/// The slots that a layer's prediction depends on.
fn sources(net: &Net, layer: usize) -> Vec<Slot> {
    let slots = &net.layers[layer];
    let parameters = net.parameters_of(layer).iter().filter(|parameter| !parameter.is_readout);
    let skipped = match slots.config.shortcut {
        Shortcut::State => slots.skipped.map(|source| net.states[source].z),
        _ => slots.skipped_input,
    };
    let states = [slots.input].into_iter().chain(skipped.filter(|&skipped| skipped != slots.input));
    states.chain(parameters.map(|parameter| parameter.value)).collect()
}

/// Brings a layer's prediction μ up to date, and returns its slot.
pub(super) fn predict(plan: &mut Draft<'_>, net: &Net, layer: usize) -> Slot {
    let slots = &net.layers[layer];
    plan.derive(slots.prediction, &sources(net, layer), |plan| {
        net.predict_into(plan, layer, Mode::Training, slots.prediction)
    });
    slots.prediction
}

/// The target that a prediction expects: `softmax(μ)`, `σ(μ)`, or μ itself.
pub(super) fn expectation(plan: &mut Draft<'_>, net: &Net, state: usize, prediction: Slot) -> Slot {
    if net.objective.output == Output::Squared {
        return prediction;
    }
    let out = plan.temporary(Name("p", state), plan.shape(prediction));
    let sigmoid = Nonlinearity { function: Activation::Sigmoid, derivative: Activation::Sigmoid };
    match net.objective.output {
        Output::Sigmoid => plan.activate(prediction, sigmoid, out, [None; 2]),
        _ => plan.push(Operation::Softmax { out, logits: prediction }),
    }
    out
}

/// Writes each sample's `−∂loss / ∂μ` to `out`. `prediction` is that of the output, or of a state's readout.
pub(super) fn output_error(plan: &mut Draft<'_>, net: &Net, state: usize, prediction: Slot, out: Slot) {
    if let Some(custom) = &net.objective.custom_loss {
        let (inputs, outputs) = (vec![prediction, net.target()], vec![Some(out)]);
        return plan.push(Operation::Call { callee: custom.code.clone(), stream: 0, inputs, outputs });
    }
    let expected = expectation(plan, net, state, prediction);
    match net.objective.weighing() {
        Some(weighing) => {
            let inputs = [&[net.target(), expected], net.class_weights.as_slice()].concat();
            plan.transform(Transform::Weigh(weighing), &inputs, &[out]);
        }
        None => plan.set(out, net.target() - expected),
    }
}

/// Records that a layer's raw error is up to date with the present states and weights.
pub(super) fn mark_error_fresh(plan: &mut Draft<'_>, net: &Net, layer: usize) {
    plan.derived(net.layers[layer].raw_error, &[sources(net, layer), vec![net.states[layer + 1].z]].concat());
}

/// Brings a layer's error up to date: `e = z − μ`, or `y − softmax(μ)` at a cross-entropy output.
///
/// Inside a segment, `z` follows its prediction instead, and the error stays zero.
pub(super) fn error(plan: &mut Draft<'_>, net: &Net, layer: usize) {
    let (slots, above) = (&net.layers[layer], &net.states[layer + 1]);
    match plan.freshness(slots.raw_error) {
        Freshness::Fresh => {}
        _ if net.is_inside_segment(layer + 1) => follow_prediction(plan, net, layer),
        Freshness::Behind(moved) if net.is_hidden(layer) => update_incrementally(plan, net, layer, &moved),
        _ if net.is_hidden(layer) && plan.freshness(slots.prediction) != Freshness::Fresh => {
            let prediction = plan.temporary(Name("μ", layer + 1), plan.shape(slots.raw_error));
            net.predict_into(plan, layer, Mode::Training, prediction);
            plan.set(slots.raw_error, above.z - prediction);
        }
        _ => {
            let prediction = predict(plan, net, layer);
            if net.is_hidden(layer) {
                plan.set(slots.raw_error, above.z - prediction);
            } else {
                output_error(plan, net, layer + 1, prediction, slots.raw_error);
            }
        }
    }
    mark_error_fresh(plan, net, layer);
    if let Some(reverse) = &slots.reverse {
        reverse.error(plan);
    }
    // Under the primed rule, the error also includes the offset of the state from its fixed prediction.
    if slots.error != slots.raw_error {
        let offset = Some(above.offset).filter(|&offset| plan.facts().has(offset));
        // Sharing the offset's memory saves a copy, but makes layers wait for one another. Convolutions wait anyway.
        let shares = plan.facts().is_zero(slots.raw_error) && slots.config.unit.convolves().is_some();
        plan.derive(slots.error, &[slots.raw_error, above.offset], |plan| match offset.filter(|_| shares) {
            Some(offset) => plan.share(slots.error, offset),
            None => plan.set(slots.error, slots.raw_error + offset),
        });
    }
}

/// The error as it acts on the states and the weights: `ρ e + λ` under the Lagrangian, `π e` with a precision, and else
/// `e`.
pub(super) fn effective_error(plan: &mut Draft<'_>, net: &Net, options: &PlanOptions, layer: usize) -> Slot {
    if options.has_multipliers && net.is_hidden(layer) {
        lagrangian::effective_error(plan, net, layer)
    } else {
        net.layers[layer].weighted_error().product(plan)
    }
}

/// Updates an error after one settling step by `e += Δz − Δa W`. Computing `z − μ` again would round away the tiny
/// errors of deep layers.
fn update_incrementally(plan: &mut Draft<'_>, net: &Net, layer: usize, moved: &[Slot]) {
    let (slots, below) = (&net.layers[layer], &net.states[layer]);
    let step = |state: usize| moved.contains(&net.states[state].z).then_some(net.states[state].step);
    if !slots.config.is_affine() && moved != [net.states[layer + 1].z] {
        plan.forget(slots.raw_error);
        return error(plan, net, layer);
    }
    if moved.contains(&below.a) {
        plan.product(
            slots.raw_error,
            Onto::Itself,
            -Scalar::ONE * slots.config.unit.scale,
            below.change,
            net.weight(layer),
        );
    }
    plan.set(slots.raw_error, slots.raw_error + step(layer + 1) - slots.skipped.and_then(step));
}

/// Moves a state by `z += Δz`, and updates its activation.
pub(super) fn advance(plan: &mut Draft<'_>, net: &Net, state: usize, step: Sum) {
    let slots = &net.states[state];
    plan.set(slots.step, step);
    // `update_incrementally` needs the change of the activation.
    let keeps_change = net.is_hidden(state) && net.layers[state].config.is_affine();
    plan.advance(slots.z, slots.step);
    net.activate(plan, state, keeps_change.then_some(slots.change));
}

/// Updates a state's activation and forgets its velocity and offset. Call it after any change of `z` other than a
/// settling step.
pub(super) fn replaced(plan: &mut Draft<'_>, net: &Net, state: usize) {
    net.activate(plan, state, None);
    plan.forget(net.states[state].step);
    plan.forget(net.states[state].offset);
}

/// Sets `z = μ` in all of the hidden state that this layer predicts, which leaves no error.
pub(super) fn follow_prediction(plan: &mut Draft<'_>, net: &Net, layer: usize) {
    net.predict_into(plan, layer, Mode::Training, net.states[layer + 1].z);
    replaced(plan, net, layer + 1);
    plan.set(net.layers[layer].raw_error, Sum::default());
}
