//! Giving the states their values, and moving them down the energy.

use super::{PlanOptions, energy, monte_carlo, rule::Rule};
use crate::{
    compute::{
        Slot,
        plan::{Draft, Name, Setting, Sum},
    },
    nn::{
        maps::{Mode, Unit, Wanted},
        wiring::Net,
    },
};

/// To follow any change of `z` other than a settling step.
pub(super) fn replaced(plan: &mut Draft<'_>, net: &Net, state: usize) {
    net.activate(plan, state, None);
    [net.states[state].step, net.states[state].offset].into_iter().for_each(|slot| plan.forget(slot));
}

/// Forgets a state, its clamp, and the errors that it has a part in.
pub(super) fn reset(plan: &mut Draft<'_>, net: &Net, state: usize) {
    let own = &net.states[state];
    let around = net.layers_around(state).map(|layer| &net.layers[layer]);
    let errors = around.flat_map(|layer| {
        let statistics = layer.units.iter().flat_map(|unit| unit.first.iter().copied());
        let reverse = layer.reverse.as_ref().map(|reverse| reverse.weighed.error);
        [layer.prediction, layer.gap, layer.error, layer.multiplier].into_iter().chain(reverse).chain(statistics)
    });
    let target = (state == net.depth()).then_some(net.true_target);
    let slots = [own.z, own.a, own.step, own.change, own.free, own.offset].into_iter().chain(own.slope).chain(target);
    slots.chain(errors).for_each(|slot| plan.forget(slot));
}

/// The mask of a state that is clamped in part.
pub(super) fn mask(plan: &Draft<'_>, net: &Net, state: usize) -> Option<Slot> {
    Some(net.states[state].free).filter(|&free| plan.facts().has(free))
}

/// A layer's part in the first pass over a batch, which gives the statistics that inference will use.
pub(super) fn initialize(plan: &mut Draft<'_>, net: &Net, layer: usize) {
    let own = &net.layers[layer];
    plan.forget(own.multiplier);
    if !net.is_clamped(plan.facts(), layer + 1) {
        start_at_prediction(plan, net, layer);
    } else if own.units.iter().any(Unit::measures) {
        energy::predict(plan, net, layer);
    }
    own.units.iter().for_each(|unit| unit.keep_statistics(plan));
}

/// `z = μ`, for whatever is free of the state that this layer predicts.
fn start_at_prediction(plan: &mut Draft<'_>, net: &Net, layer: usize) {
    let (own, state, z) = (&net.layers[layer], layer + 1, net.states[layer + 1].z);
    if mask(plan, net, state).is_none() && net.is_hidden(layer) {
        net.predict_into(plan, layer, Mode::Training, z);
        replaced(plan, net, state);
        plan.set(own.gap, Sum::default());
        energy::gap_is_fresh(plan, net, layer);
        return energy::error(plan, net, layer);
    }
    let prediction = energy::predict(plan, net, layer);
    let value = if net.is_hidden(layer) { prediction } else { energy::expectation(plan, net, state, prediction) };
    set_free_part(plan, net, state, value);
}

/// The same from above, by the layer's reverse.
pub(super) fn initialize_from_above(plan: &mut Draft<'_>, net: &Net, layer: usize) {
    if let Some(reverse) = net.reverse(layer).filter(|_| !net.is_clamped(plan.facts(), layer)) {
        let prediction = plan.temporary(Name("ν", layer), plan.shape(reverse.below));
        reverse.predict(plan, Mode::Training, prediction);
        set_free_part(plan, net, layer, prediction);
    }
}

fn set_free_part(plan: &mut Draft<'_>, net: &Net, state: usize, value: Slot) {
    let (z, free) = (net.states[state].z, mask(plan, net, state));
    plan.set(z, Sum::from(free.map(|free| z - z.gated(free))) + value.gated(free));
    replaced(plan, net, state);
}

/// `Δz = rate · (f′(z) ⊙ e_above Wᵀ − e)`, plus what skips and reverse layers add.
///
/// A free input has no error of its own, and a free output none above it.
pub(super) fn settle(plan: &mut Draft<'_>, net: &Net, options: &PlanOptions, rule: &dyn Rule, state: usize) {
    let force = |plan: &mut Draft<'_>, layer: usize| energy::force(plan, net, options, layer);
    let below = state.checked_sub(1);
    let pull = sent_to(plan, net, state, &force) - below.map(|below| force(plan, below))
        + below.and_then(|below| net.reverse(below)).map(|reverse| reverse.send_back(plan))
        - net.reverse(state).map(|reverse| reverse.weighed.force(plan));
    if let Some(step) = step(plan, net, options, state, pull) {
        rule.advance(plan, net, options, state, step);
    }
}

/// What the layers that predict from a state send back to it, where `error` gives theirs.
pub(super) fn sent_to(
    plan: &mut Draft<'_>,
    net: &Net,
    state: usize,
    error: &dyn Fn(&mut Draft<'_>, usize) -> Slot,
) -> Sum {
    let own = &net.states[state];
    let (mut sent, slope) = (Sum::default(), net.slope(plan, state, own.f));
    if let Some(above) = net.layers.get(state) {
        let error = error(plan, state);
        sent = above.send_back(plan, error, &Wanted::NONE).gated(slope);
    }
    for &layer in &own.skips {
        let error = error(plan, layer);
        sent = sent + net.layers[layer].send_along_skip(plan, error, slope);
    }
    sent
}

/// `rate · pull`, with the momentum and the noise, where the state is free. There is none until something reaches it.
pub(super) fn step(plan: &mut Draft<'_>, net: &Net, options: &PlanOptions, state: usize, mut pull: Sum) -> Option<Sum> {
    let (own, free) = (&net.states[state], mask(plan, net, state));
    if let Some(free) = free {
        let unmasked = plan.temporary(Name("pull", state), plan.shape(own.z));
        plan.set(unmasked, pull);
        pull = unmasked.gated(free);
    }
    let noise = options.has_noise.then(|| monte_carlo::noise(plan, net, state, free));
    (noise.is_some() || !plan.vanishes(&pull)).then(|| {
        let has_moved = plan.facts().has(own.step);
        let velocity = (options.has_momentum && has_moved).then(|| plan.setting(Setting::Momentum) * own.step);
        let rate = if options.has_spike && !has_moved { Setting::Spike } else { Setting::InferenceRate(state) };
        plan.setting(rate) * pull + velocity + noise
    })
}
