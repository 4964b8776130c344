//! Direct Kolen-Pollack predictive coding, which adds the direct step to the weights without an optimiser.

use std::ops::Range;

use super::{PlanOptions, energy, frozen_top, learning, rule::Rule};
use crate::{
    compute::{
        Onto, Scalar, Shape, Slot,
        plan::{Draft, Freshness, Name, Setting},
    },
    nn::wiring::Net,
};

pub(super) struct Plain;

impl Rule for Plain {
    /// `W += rate · aᵀ (e_L Ψ) / B`
    fn direct(&self, plan: &mut Draft<'_>, net: &Net, options: &PlanOptions, layers: Range<usize>) {
        let top = frozen_top::highest_learner(net, options);
        let layers = layers.filter(|&layer| Some(layer) != top);
        let learning = layers.filter(|&layer| options.descends(&net.parameters_of(layer)[0]));
        let d_target = plan.shape(net.target()).columns;
        // Where the target is much narrower than the layer, the step is cheaper as a product of two thin matrices.
        let (low_rank, others): (Vec<usize>, Vec<usize>) = learning.partition(|&layer| {
            let config = &net.layers[layer].config;
            config.is_bare_dense() && 2 * d_target < config.d_output() && !options.keeps_gradients
        });
        let factors: Vec<Slot> = low_rank.iter().map(|&layer| factor(plan, net, layer)).collect();
        let gradient = |layer: usize| {
            let signal = plan.temporary(Name("signal", layer + 1), plan.shape(net.states[layer + 1].z));
            plan.product(signal, Onto::Zero, Scalar::ONE, net.output_error(), net.feedback(layer));
            learning::direct_gradients(plan, net, options, layer, signal)
        };
        for (weight, gradient) in others.into_iter().flat_map(gradient).collect::<Vec<_>>() {
            let rate = plan.setting(Setting::DirectRate(weight.layer));
            plan.set(weight.value, weight.value - rate * gradient);
        }
        for (layer, factor) in low_rank.into_iter().zip(factors) {
            step_by_factor(plan, net, layer, factor);
        }
    }

    /// `∇Ψ = −e_Lᵀ z / B`
    fn feedback_gradient(&self, plan: &mut Draft<'_>, net: &Net, layer: usize, out: Slot) {
        let per_sample = plan.setting(Setting::PerSample);
        plan.product(out, Onto::Zero, -per_sample, net.output_error().t(), net.states[layer + 1].z);
    }
}

/// Computes `G = aᵀ e_L / B`, the left factor of the direct step `G Ψ`.
fn factor(plan: &mut Draft<'_>, net: &Net, layer: usize) -> Slot {
    let shape = Shape::fixed([net.layers[layer].config.d_input(), plan.shape(net.target()).columns]);
    let factor = plan.temporary(Name("G", layer), shape);
    let per_sample = plan.setting(Setting::PerSample);
    plan.product(factor, Onto::Zero, per_sample, net.states[layer].a.t(), net.output_error());
    factor
}

/// Applies `W += rate · G Ψ`, and keeps a fresh error fresh by `e −= rate · (a G) Ψ`.
fn step_by_factor(plan: &mut Draft<'_>, net: &Net, layer: usize, factor: Slot) {
    let slots = &net.layers[layer];
    let rate = plan.setting(Setting::DirectRate(layer));
    let error_was_fresh = plan.freshness(slots.error) == Freshness::Fresh;
    plan.product(net.weight(layer), Onto::Itself, rate, factor, net.feedback(layer));
    if error_was_fresh {
        let projection = plan.temporary(Name("aG", layer), plan.shape(net.target()));
        plan.product(projection, Onto::Zero, Scalar::ONE, slots.input, factor);
        plan.product(slots.error, Onto::Itself, -rate, projection, net.feedback(layer));
        energy::mark_error_fresh(plan, net, layer);
    }
}
