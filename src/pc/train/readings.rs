//! Reading the states and the energy of the present batch from an engine.

use std::ops::Range;

use burn::prelude::*;

use super::engine::{Engine, ShardStatus};
use crate::{
    Result,
    compute::{self, Activated, Buffer, Kernels, Matrix},
    nn::wiring::WeightedError,
};

/// The size of the batch, if any state has a value.
pub(super) fn rows<B: Backend>(engine: &Engine<B>) -> Option<usize> {
    engine.net().states.iter().any(|state| engine.facts().has(state.z)).then_some(engine.batch.rows)
}

/// A state's value. Under the primed rule that is `z` plus the state's offset.
#[inline(never)]
pub(super) fn state<B: Backend>(engine: &Engine<B>, state: usize) -> Result<Matrix<B>> {
    engine.require_states([state])?;
    let slots = &engine.net().states[state];
    let z = engine.get(slots.z);
    Ok(if engine.facts().has(slots.offset) { z + engine.get(slots.offset) } else { z })
}

/// Copies the target into `out`, as it was before any nudge.
pub(super) fn target<B: Backend>(engine: &Engine<B>, out: &mut Buffer<B>) {
    let net = engine.net();
    engine.read(if engine.facts().has(net.true_target) { net.true_target } else { net.target() }, out);
}

/// Whether all held parameters are finite.
#[inline(never)]
pub(super) fn has_finite_parameters<B: Backend>(engine: &Engine<B>) -> bool {
    let parameters = engine.net().parameters[engine.parameter_numbers(engine.held())].iter();
    let sizes = parameters.map(|parameter| engine.kernels().sum_squares(&engine.get(parameter.value)));
    compute::to_f64s(Tensor::cat(sizes.collect(), 0)).iter().all(|size| size.is_finite())
}

/// Each layer's share of the batch-mean energy, over all ranks.
#[inline(never)]
pub(super) fn energies<B: Backend>(engine: &Engine<B>, layers: Range<usize>) -> Result<Vec<f64>> {
    let net = engine.net();
    // Where a wavefront has freed an error, it may have left the sum of its squares.
    let is_summed =
        |layer: usize| engine.facts().has(net.squared_errors[layer]) && !engine.facts().has(net.layers[layer].error);
    engine.require_errors(layers.clone().filter(|&layer| !is_summed(layer)))?;
    if layers.is_empty() {
        return Ok(Vec::new());
    }
    let kernels = engine.kernels();
    let mut scratch = Buffer::default();
    let gaussian_terms = |slots: WeightedError| {
        gaussian(kernels, engine.get(slots.error), slots.log_precision.map(|log| engine.get(log)))
    };
    let layer_terms = |layer: usize| {
        let slots = &net.layers[layer];
        let mut terms = if is_summed(layer) {
            vec![engine.get(net.squared_errors[layer]) * 0.5]
        } else if net.is_gaussian(layer) {
            gaussian_terms(slots.weighted_error())
        } else {
            vec![net.objective.loss(kernels, &mut scratch, &engine.get(net.target()), &engine.get(slots.prediction))]
        };
        if let Some(reverse) = &slots.reverse {
            terms.extend(gaussian_terms(reverse.weighted_error));
        }
        terms
    };
    // All terms are read from the device at once.
    let terms: Vec<Vec<Matrix<B>>> = layers.map(layer_terms).collect();
    let mut read = compute::to_f64s(Tensor::cat(terms.concat(), 0)).into_iter();
    let mut totals: Vec<f64> = terms.iter().map(|layer| read.by_ref().take(layer.len()).sum()).collect();
    totals.push(engine.batch.rows as f64);
    if engine.batch.status != ShardStatus::Real {
        totals.fill(0.0);
    }
    engine.cluster().sum(&mut totals);
    let rows = totals.pop().expect("the count was pushed");
    Ok(totals.iter().map(|sum| sum / rows).collect())
}

/// The two terms of `½ Σ (π e² − ln π)`. They are kept apart, as the second would swamp the first in an f32 sum.
pub(super) fn gaussian<B: Backend>(
    kernels: &dyn Kernels<B>,
    error: Matrix<B>,
    log_precision: Option<Matrix<B>>,
) -> Vec<Matrix<B>> {
    let Some(log) = log_precision else { return vec![kernels.sum_squares(&error) * 0.5] };
    let constant = log.clone().mean() * (-0.5 * error.shape().num_elements() as f64);
    vec![(error.square() * log.exp()).sum().unsqueeze() * 0.5, constant.unsqueeze()]
}

/// Computes a state's `f′(z)`, since not every state keeps it.
pub(super) fn slope<B: Backend>(engine: &Engine<B>, state: usize) -> Matrix<B> {
    let slots = &engine.net().states[state];
    let mut activated = Activated::default();
    engine.kernels().activate(&mut activated, slots.f, &engine.get(slots.z));
    activated.slope.into_tensor()
}
