//! Predictions and errors, which all rules share.

use super::{PlanOptions, lagrangian};
use crate::{
    Activation,
    compute::{
        Nonlinearity, Onto, Operation, Scalar, Slot, Transform,
        plan::{Draft, Freshness, Name, Sum},
    },
    nn::{
        config::{Output, Part, Shortcut},
        maps::Mode,
        wiring::Net,
    },
};

/// All that a prediction depends on.
fn sources(net: &Net, layer: usize) -> Vec<Slot> {
    let own = &net.layers[layer];
    let parameters = net.parameters_of(layer).iter().filter(|parameter| parameter.part != Part::Feedback);
    let skipped = match own.config.shortcut {
        Shortcut::State => own.skipped.map(|source| net.states[source].z),
        _ => own.skipped_input,
    };
    let states = [own.input].into_iter().chain(skipped.filter(|&skipped| skipped != own.input));
    states.chain(parameters.map(|parameter| parameter.value)).collect()
}

pub(super) fn predict(plan: &mut Draft<'_>, net: &Net, layer: usize) -> Slot {
    let own = &net.layers[layer];
    plan.derive(own.prediction, &sources(net, layer), |plan| {
        net.predict_into(plan, layer, Mode::Training, own.prediction)
    });
    own.prediction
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

/// `out ← −∂loss / ∂μ` of each sample, for the prediction of the output or of a state's readout.
pub(super) fn output_error(plan: &mut Draft<'_>, net: &Net, state: usize, prediction: Slot, out: Slot) {
    if let Some(own) = &net.objective.own {
        let (inputs, outputs) = (vec![prediction, net.target()], vec![Some(out)]);
        return plan.push(Operation::Call { callee: own.code.clone(), stream: 0, inputs, outputs });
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

/// Notes that a layer's gap is that of the present states and weights.
pub(super) fn gap_is_fresh(plan: &mut Draft<'_>, net: &Net, layer: usize) {
    plan.derived(net.layers[layer].gap, &[sources(net, layer), vec![net.states[layer + 1].z]].concat());
}

/// `e = z − μ`, or `y − softmax(μ)` at a cross-entropy output.
pub(super) fn error(plan: &mut Draft<'_>, net: &Net, layer: usize) {
    let (own, above) = (&net.layers[layer], &net.states[layer + 1]);
    match plan.freshness(own.gap) {
        Freshness::Fresh => {}
        Freshness::Behind(moved) if net.is_hidden(layer) => follow(plan, net, layer, &moved),
        _ if net.is_hidden(layer) && plan.freshness(own.prediction) != Freshness::Fresh => {
            let prediction = plan.temporary(Name("μ", layer + 1), plan.shape(own.gap));
            net.predict_into(plan, layer, Mode::Training, prediction);
            plan.set(own.gap, above.z - prediction);
        }
        _ => {
            let prediction = predict(plan, net, layer);
            match net.is_hidden(layer) {
                true => plan.set(own.gap, above.z - prediction),
                false => output_error(plan, net, layer + 1, prediction, own.gap),
            }
        }
    }
    gap_is_fresh(plan, net, layer);
    own.reverse.iter().for_each(|reverse| reverse.error(plan));
    if own.error != own.gap {
        let offset = Some(above.offset).filter(|&offset| plan.facts().has(offset));
        // Sharing makes layers wait for one another, which convolutions do anyway.
        let shares = plan.facts().is_zero(own.gap) && own.config.unit.convolves().is_some();
        plan.derive(own.error, &[own.gap, above.offset], |plan| match offset.filter(|_| shares) {
            Some(offset) => plan.share(own.error, offset),
            None => plan.set(own.error, own.gap + offset),
        });
    }
}

/// What a layer's error does to the states and the weights.
pub(super) fn force(plan: &mut Draft<'_>, net: &Net, options: &PlanOptions, layer: usize) -> Slot {
    match options.has_multipliers && net.is_hidden(layer) {
        true => lagrangian::force(plan, net, layer),
        false => net.layers[layer].weighed().force(plan),
    }
}

/// After one settling step, `e += Δz − Δa W`. Forming `z − μ` anew would round away the tiny errors of deep layers.
fn follow(plan: &mut Draft<'_>, net: &Net, layer: usize, moved: &[Slot]) {
    let (own, below) = (&net.layers[layer], &net.states[layer]);
    let step = |state: usize| moved.contains(&net.states[state].z).then_some(net.states[state].step);
    if !own.config.is_affine() && moved != [net.states[layer + 1].z] {
        plan.forget(own.gap);
        return error(plan, net, layer);
    }
    if moved.contains(&below.a) {
        plan.product(own.gap, Onto::Itself, -Scalar::ONE * own.config.unit.scale, below.change, net.weight(layer));
    }
    plan.set(own.gap, own.gap + step(layer + 1) - own.skipped.and_then(step));
}

/// `z += Δz`
pub(super) fn advance(plan: &mut Draft<'_>, net: &Net, state: usize, step: Sum) {
    let own = &net.states[state];
    plan.set(own.step, step);
    let is_followed = net.is_hidden(state) && net.layers[state].config.is_affine();
    plan.advance(own.z, own.step);
    net.activate(plan, state, is_followed.then_some(own.change));
}
