//! Giving the states their values, and moving them down the energy.

use super::{PlanOptions, energy, monte_carlo, readout, rule::Rule};
use crate::{
    compute::{
        Slot,
        plan::{Draft, Name, Setting, Sum},
    },
    nn::{
        maps::{GradientRequest, Mode, Unit},
        wiring::{Net, backpropagate_through},
    },
};

/// Forgets a state, its clamp, and the errors that depend on it.
pub(super) fn reset(plan: &mut Draft<'_>, net: &Net, state: usize) {
    let slots = &net.states[state];
    let around = net.layers_around(state).map(|layer| &net.layers[layer]);
    let errors = around.flat_map(|layer| {
        let statistics = layer.units.iter().flat_map(|unit| unit.first_statistics.iter().copied());
        let reverse = layer.reverse.as_ref().map(|reverse| reverse.weighted_error.error);
        [layer.prediction, layer.raw_error, layer.error, layer.multiplier].into_iter().chain(reverse).chain(statistics)
    });
    let target = (state == net.depth()).then_some(net.true_target);
    let values = [slots.z, slots.a, slots.step, slots.change, slots.free, slots.offset]
        .into_iter()
        .chain(slots.slope)
        .chain(target);
    for slot in values.chain(errors) {
        plan.forget(slot);
    }
    if let Some(below) = state.checked_sub(1) {
        readout::reset(plan, net, below);
    }
}

/// The mask of a state's free elements, if the state is clamped at all.
pub(super) fn mask(plan: &Draft<'_>, net: &Net, state: usize) -> Option<Slot> {
    Some(net.states[state].free).filter(|&free| plan.facts().has(free))
}

/// A layer's part of the first forward pass over a batch. The running statistics will follow this pass's statistics.
pub(super) fn initialize(plan: &mut Draft<'_>, net: &Net, layer: usize) {
    let slots = &net.layers[layer];
    plan.forget(slots.multiplier);
    readout::reset(plan, net, layer);
    if !net.is_clamped(plan.facts(), layer + 1) {
        start_at_prediction(plan, net, layer);
    } else if slots.units.iter().any(Unit::measures) {
        energy::predict(plan, net, layer);
    }
    for unit in &slots.units {
        unit.keep_statistics(plan);
    }
}

/// Sets `z = μ` in the free elements of the state that this layer predicts.
fn start_at_prediction(plan: &mut Draft<'_>, net: &Net, layer: usize) {
    let state = layer + 1;
    if mask(plan, net, state).is_none() && net.is_hidden(layer) {
        energy::follow_prediction(plan, net, layer);
        energy::mark_error_fresh(plan, net, layer);
        return energy::error(plan, net, layer);
    }
    let prediction = energy::predict(plan, net, layer);
    let value = if net.is_hidden(layer) { prediction } else { energy::expectation(plan, net, state, prediction) };
    set_free_part(plan, net, state, value);
}

/// Sets the free elements of a layer's input state to the prediction of the layer's reverse.
pub(super) fn initialize_from_above(plan: &mut Draft<'_>, net: &Net, layer: usize) {
    if let Some(reverse) = net.reverse(layer).filter(|_| !net.is_clamped(plan.facts(), layer)) {
        let prediction = plan.temporary(Name("ν", layer), plan.shape(reverse.below));
        reverse.predict(plan, Mode::Training, prediction);
        set_free_part(plan, net, layer, prediction);
    }
}

fn set_free_part(plan: &mut Draft<'_>, net: &Net, state: usize, value: Slot) {
    let z = net.states[state].z;
    let free = mask(plan, net, state);
    plan.set(z, Sum::from(free.map(|free| z - z.gated(free))) + value.gated(free));
    energy::replaced(plan, net, state);
}

/// Moves a state by one settling step, `Δz = rate · (f′(z) ⊙ e_above Wᵀ − e)`, plus what skips and reverse layers add.
///
/// A free input has no error of its own, and a free output none above it. A cut gets the error of the next cut,
/// through the whole segment between them, and a state inside a segment does not move.
pub(super) fn settle(plan: &mut Draft<'_>, net: &Net, options: &PlanOptions, rule: &dyn Rule, state: usize) {
    if net.is_inside_segment(state) {
        return;
    }
    let error_of = |plan: &mut Draft<'_>, layer: usize| energy::effective_error(plan, net, options, layer);
    let below = state.checked_sub(1);
    let sent = if net.is_inside_segment(state + 1) {
        let segment = net.layers[state].segment.clone();
        let error = error_of(plan, segment.end - 1);
        backpropagate_through(plan, net, segment, error, |f| f, &|_| GradientRequest::NONE)
    } else {
        sent_to(plan, net, state, &error_of)
    };
    let pull = sent - below.map(|below| error_of(plan, below))
        + below.and_then(|below| net.reverse(below)).map(|reverse| reverse.send_back(plan))
        - net.reverse(state).map(|reverse| reverse.weighted_error.product(plan));
    if let Some(step) = step(plan, net, options, state, pull) {
        rule.advance(plan, net, options, state, step);
    }
}

/// The sum of the errors that come back to a state from the layers that predict from it. `error` gives each layer's
/// error.
pub(super) fn sent_to(
    plan: &mut Draft<'_>,
    net: &Net,
    state: usize,
    error: &dyn Fn(&mut Draft<'_>, usize) -> Slot,
) -> Sum {
    let slots = &net.states[state];
    let slope = net.slope(plan, state, slots.f);
    let mut sent = Sum::default();
    if let Some(above) = net.layers.get(state) {
        let error = error(plan, state);
        sent = above.send_back(plan, error, &GradientRequest::NONE).gated(slope);
    }
    for &layer in &slots.skips {
        let error = error(plan, layer);
        sent = sent + net.layers[layer].send_along_skip(plan, error, slope, &GradientRequest::NONE);
    }
    sent
}

/// A state's step in its free elements: `rate · pull`, plus the momentum and the noise. `pull` is `−∂E / ∂z`.
///
/// Returns `None` while the step is known to be zero, as it is until an error has reached the state.
pub(super) fn step(plan: &mut Draft<'_>, net: &Net, options: &PlanOptions, state: usize, mut pull: Sum) -> Option<Sum> {
    let slots = &net.states[state];
    let free = mask(plan, net, state);
    if let Some(free) = free {
        let unmasked = plan.temporary(Name("pull", state), plan.shape(slots.z));
        plan.set(unmasked, pull);
        pull = unmasked.gated(free);
    }
    let noise = options.has_noise.then(|| monte_carlo::noise(plan, net, state, free));
    if noise.is_none() && plan.vanishes(&pull) {
        return None;
    }
    let has_moved = plan.facts().has(slots.step);
    let velocity = (options.has_momentum && has_moved).then(|| plan.setting(Setting::Momentum) * slots.step);
    let rate = if options.has_spike && !has_moved { Setting::Spike } else { Setting::InferenceRate(state) };
    Some(plan.setting(rate) * pull + velocity + noise)
}
