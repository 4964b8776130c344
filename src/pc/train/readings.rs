//! What can be read off the present batch.

use std::ops::Range;

use burn::prelude::*;

use super::engine::{Engine, ShardStatus};
use crate::{
    Result,
    compute::{self, Activated, Buffer, Kernels, Matrices},
    nn::wiring::Weighed,
};

/// The size of the batch, if any state has a value.
pub(super) fn rows<B: Backend>(engine: &Engine<B>) -> Option<usize> {
    engine.net().states.iter().any(|state| engine.facts().has(state.z)).then_some(engine.batch.rows)
}

/// Under fixed predictions, a state lies an offset away from `z`.
#[inline(never)]
pub(super) fn state<B: Backend>(engine: &Engine<B>, state: usize) -> Result<Matrices<B>> {
    engine.net().require_states(engine.facts(), [state])?;
    let own = &engine.net().states[state];
    let offset = engine.facts().has(own.offset).then(|| engine.get(own.offset));
    Ok(offset.into_iter().fold(engine.get(own.z), Tensor::add))
}

/// The output as it was clamped.
pub(super) fn target<B: Backend>(engine: &Engine<B>, out: &mut Buffer<B>) {
    let net = engine.net();
    engine.read(if engine.facts().has(net.true_target) { net.true_target } else { net.target() }, out);
}

/// Each layer's share of the batch-mean energy, over all ranks.
#[inline(never)]
pub(super) fn energies<B: Backend>(engine: &Engine<B>, layers: Range<usize>) -> Result<Vec<f64>> {
    let (net, kernels, mut error) = (engine.net(), engine.kernels(), Buffer::default());
    net.require_errors(engine.facts(), layers.clone())?;
    if layers.is_empty() {
        return Ok(Vec::new());
    }
    let mut terms = |layer: usize| {
        let own = &net.layers[layer];
        let weighed =
            |own: Weighed| gaussian(kernels, engine.get(own.error), own.log_precision.map(|log| engine.get(log)));
        let mut terms = match net.is_gaussian(layer) {
            true => weighed(own.weighed()),
            false => {
                vec![net.objective.loss(kernels, &mut error, &engine.get(net.target()), &engine.get(own.prediction))]
            }
        };
        terms.extend(own.reverse.iter().flat_map(|reverse| weighed(reverse.weighed)));
        terms
    };
    let terms: Vec<Vec<Matrices<B>>> = layers.map(&mut terms).collect();
    let mut read = compute::to_f64s(Tensor::cat(terms.concat(), 0)).into_iter();
    let mut totals: Vec<f64> = terms.iter().map(|own| read.by_ref().take(own.len()).sum()).collect();
    totals.push(engine.batch.rows as f64);
    if engine.batch.status != ShardStatus::Real {
        totals.fill(0.0);
    }
    engine.cluster().sum(&mut totals);
    let rows = totals.pop().expect("the count was pushed");
    Ok(totals.iter().map(|sum| sum / rows).collect())
}

/// The terms of `½ Σ (π e² − ln π)`. In f32, the second would swamp the first.
pub(super) fn gaussian<B: Backend>(
    kernels: &dyn Kernels<B>,
    error: Matrices<B>,
    log_precision: Option<Matrices<B>>,
) -> Vec<Matrices<B>> {
    let Some(log) = log_precision else { return vec![kernels.sum_squares(&error) * 0.5] };
    let constant = log.clone().mean() * (-0.5 * error.shape().num_elements() as f64);
    vec![(error.square() * log.exp()).sum().unsqueeze() * 0.5, constant.unsqueeze()]
}

/// `f′(z)`, which not every state keeps.
pub(super) fn slope<B: Backend>(engine: &Engine<B>, state: usize) -> Matrices<B> {
    let (own, mut activated) = (&engine.net().states[state], Activated::default());
    engine.kernels().activate(&mut activated, own.f, &engine.get(own.z));
    activated.slope.into_tensor()
}
