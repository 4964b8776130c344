//! The phases that steps are made of.

use std::ops::Range;

use super::{
    PlanOptions, Wavefront, backprop, energy, error_based, forward_update, frozen_top,
    gated::Gated,
    lagrangian, learning, nudge,
    plain::Plain,
    primed::Primed,
    rule::{Rule, Standard},
    states,
};
use crate::{
    Error, Result,
    compute::plan::{Draft, Sum},
    nn::{
        config::DirectFeedback,
        maps::{Mode, Unit},
        wiring::Net,
    },
};

/// One part of a training step. A range is a range of layers, unless the variant says that it is of states.
///
/// The `Given…` phases compute little or nothing. They tell the planner that a slot was written from outside a plan.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::pc) enum Phase {
    /// This state has been written.
    GivenState(usize),
    /// This layer's error has been written.
    GivenError(usize),
    /// This state's mask of free elements has been written.
    GivenMask(usize),
    /// All parameters have been written.
    GivenParameters,
    /// The gradient of the parameter with this number has been written, for [`Descend`](Self::Descend) to use.
    GivenGradient(usize),
    /// Forgets all kept gradients, so that only those which are computed afterwards have a value.
    ForgetGradients,
    /// Clamps this state.
    Clamp(usize),
    /// Frees these states.
    Unclamp(Range<usize>),
    /// Forgets these states, their clamps, and the errors that depend on them.
    Reset(Range<usize>),
    /// Moves those of these states that are free by one settling step, all from the same errors.
    UpdateStates(Range<usize>),
    /// Moves the states one by one from the top down. A layer's error is refreshed after the state that it predicts has
    /// moved, but not after its input state has.
    Sweep {
        /// Whether each layer's gradients are computed as the sweep passes it, for [`Phase::Descend`] to use.
        takes_gradients: bool,
    },
    /// Takes one step of error-based settling.
    UpdateErrors,
    /// Sets the free states to these layers' predictions, from the bottom up.
    Initialize(Range<usize>),
    /// Sets the free states to the predictions of these layers' reverses, from the top down.
    InitializeFromAbove(Range<usize>),
    /// Brings these layers' predictions up to date.
    Predict(Range<usize>),
    /// Brings these layers' errors up to date.
    Errors(Range<usize>),
    /// Moves the target to its nudged value.
    Nudge,
    /// Applies the network's direct feedback to these layers.
    Direct(Range<usize>),
    /// Updates these layers' Lagrange multipliers.
    Multipliers(Range<usize>),
    /// Computes these layers' gradients, and updates their parameters.
    UpdateWeights(Range<usize>),
    /// Updates all parameters from the forward pass's activations and the settled states.
    ForwardUpdate,
    /// Updates the parameters with these numbers from their kept gradients.
    Descend(Vec<usize>),
    /// Computes this layer's prediction into a slot that no rule reads.
    Preview(usize),
    /// Computes and keeps these layers' gradients, and updates nothing.
    Gradients(Range<usize>),
    /// Computes backprop's gradient of the input, and changes nothing that a rule reads.
    Backpropagate,
    /// Takes a whole step on the input and the target that have been written, and frees the hidden states.
    Wavefront(Wavefront),
}

fn rule(direct: DirectFeedback) -> &'static dyn Rule {
    match direct {
        DirectFeedback::Gated => &Gated,
        DirectFeedback::Plain => &Plain,
        DirectFeedback::Primed => &Primed,
        DirectFeedback::None => &Standard,
    }
}

impl Phase {
    /// Appends the phase's operations to a plan. It is an error if a state or an error that it needs has no value.
    pub(super) fn append(&self, plan: &mut Draft<'_>, net: &Net, options: &PlanOptions) -> Result<()> {
        self.check(plan, net, options)?;
        let rule = rule(net.direct);
        let last = net.depth() - 1;
        let hidden = |layers: Range<usize>| layers.start.min(last)..layers.end.min(last);
        match self.clone() {
            Self::GivenState(state) => {
                plan.given(net.states[state].z);
                energy::replaced(plan, net, state);
                if state > last {
                    // A new target ends any nudge.
                    plan.forget(net.true_target);
                }
            }
            Self::GivenError(layer) => plan.given(net.layers[layer].error),
            Self::GivenMask(state) => plan.given(net.states[state].free),
            Self::GivenParameters => net.parameters.iter().for_each(|parameter| plan.given(parameter.value)),
            Self::GivenGradient(number) => {
                plan.given(net.parameters[number].gradient);
                plan.mark_batch_mean(net.parameters[number].gradient, true);
            }
            Self::ForgetGradients => {
                for parameter in &net.parameters {
                    plan.forget(parameter.gradient);
                }
                for layer in &net.layers {
                    plan.forget(layer.direct_gradient);
                }
            }
            Self::Clamp(state) => plan.set(net.states[state].free, Sum::default()),
            Self::Unclamp(states) => states.for_each(|state| plan.forget(net.states[state].free)),
            Self::Reset(states) => {
                net.squared_errors.iter().for_each(|&slot| plan.forget(slot));
                states.for_each(|state| states::reset(plan, net, state));
            }
            Self::UpdateStates(states) => {
                let free: Vec<usize> = states.filter(|&state| !net.is_clamped(plan.facts(), state)).collect();
                for state in free {
                    states::settle(plan, net, options, rule, state);
                }
            }
            Self::Sweep { takes_gradients } => sweep(plan, net, options, rule, takes_gradients),
            Self::UpdateErrors => error_based::settle(plan, net, options),
            Self::InitializeFromAbove(layers) => {
                layers.rev().for_each(|layer| states::initialize_from_above(plan, net, layer))
            }
            Self::Initialize(layers) => {
                if layers.contains(&last) {
                    nudge::undo(plan, net);
                }
                for layer in layers {
                    states::initialize(plan, net, layer);
                }
            }
            Self::Predict(layers) => {
                for layer in layers {
                    energy::predict(plan, net, layer);
                }
            }
            Self::Errors(layers) => layers.for_each(|layer| energy::error(plan, net, layer)),
            Self::Nudge => nudge::nudge(plan, net),
            Self::Direct(layers) => rule.direct(plan, net, options, hidden(layers)),
            Self::Multipliers(layers) => {
                hidden(layers).for_each(|layer| lagrangian::update_multiplier(plan, net, layer))
            }
            Self::UpdateWeights(layers) => learning::learn(plan, net, options, rule, layers),
            Self::ForwardUpdate => forward_update::from_first_pass(plan, net, |plan| {
                learning::learn(plan, net, options, rule, 0..net.depth())
            }),
            Self::Descend(numbers) => {
                let parameters = numbers.into_iter().map(|number| net.parameters[number]);
                let learning = parameters.filter(|parameter| options.descends(parameter));
                let gradients = learning.map(|parameter| (parameter, parameter.gradient)).collect();
                learning::update(plan, net, options, gradients);
            }
            Self::Preview(layer) => net.predict_into(plan, layer, Mode::Preview, net.layers[layer].preview),
            Self::Gradients(layers) => {
                for (_, gradient) in learning::gradients(plan, net, options, rule, layers, true) {
                    // The caller asks for this rank's gradient, so it must not be averaged over the ranks.
                    plan.mark_batch_mean(gradient, false);
                }
            }
            Self::Backpropagate => backprop::backpropagate(plan, net, options),
            Self::Wavefront(wavefront) => wavefront.append(plan, net, options)?,
        }
        Ok(())
    }

    /// Checks that the states and errors which the phase reads have values.
    fn check(&self, plan: &Draft<'_>, net: &Net, options: &PlanOptions) -> Result<()> {
        let facts = plan.facts();
        let last = net.depth() - 1;
        let inputs = |layers: Range<usize>| layers.flat_map(|layer| net.inputs(layer));
        // Direct feedback and the gradient of Ψ read the last layer's error, unless each state has a readout.
        let reads_output = match net.direct {
            DirectFeedback::None => false,
            DirectFeedback::Primed => frozen_top::highest_learner(net, options).is_some(),
            _ => true,
        };
        let output_layer = reads_output.then_some(last);
        match self.clone() {
            Self::Initialize(layers) => {
                net.require_states(facts, inputs(layers.clone()).filter(|&state| state <= layers.start))
            }
            Self::InitializeFromAbove(layers) => match layers.clone().find(|&layer| net.reverse(layer).is_none()) {
                Some(layer) => Err(Error::invalid(
                    format!("the reverse of layer {layer}"),
                    "missing",
                    "set in order to initialise from above, as `bidirectional` does",
                )),
                None => net.require_states(facts, layers.last().map(|top| top + 1)),
            },
            Self::Predict(layers) => net.require_states(facts, inputs(layers)),
            Self::Preview(layer) => net.require_states(facts, net.inputs(layer)),
            Self::Errors(layers) => {
                net.require_states(facts, inputs(layers.clone()).chain(layers.map(|layer| layer + 1)))
            }
            Self::GivenError(layer) => net.require_errors(facts, [layer]),
            Self::UpdateStates(states) => {
                let free = states.filter(|&state| !net.is_clamped(facts, state));
                net.require_states(facts, free.clone())?;
                net.require_errors(facts, free.flat_map(|state| net.layers_around(state)))
            }
            Self::Direct(layers) if net.direct != DirectFeedback::None && layers.start < layers.end.min(last) => {
                net.require_states(facts, layers.start..=layers.end.min(last))?;
                net.require_errors(
                    facts,
                    layers
                        .filter(|&layer| net.layers[layer].units.iter().any(Unit::needs_prediction))
                        .chain(output_layer),
                )?;
                net.require_states(facts, [net.depth()])
            }
            Self::Multipliers(layers) => net.require_errors(facts, layers.filter(|&layer| net.is_hidden(layer))),
            Self::UpdateWeights(layers) | Self::Gradients(layers) => {
                net.require_errors(facts, layers.clone().chain(output_layer))?;
                net.require_states(
                    facts,
                    inputs(layers).chain((net.direct == DirectFeedback::Primed).then_some(last + 1)),
                )
            }
            _ => Ok(()),
        }
    }
}

/// Moves each free state in turn from the top down, and refreshes the error of the layer below it.
fn sweep(plan: &mut Draft<'_>, net: &Net, options: &PlanOptions, rule: &dyn Rule, takes_gradients: bool) {
    for state in (0..=net.depth()).rev() {
        let is_free = !net.is_clamped(plan.facts(), state);
        if is_free {
            states::settle(plan, net, options, rule, state);
        }
        let Some(layer) = state.checked_sub(1) else { continue };
        if is_free {
            energy::error(plan, net, layer);
        }
        if takes_gradients && !net.is_inside_segment(state) {
            learning::gradients(plan, net, options, rule, net.layers[layer].segment.clone(), true);
        }
    }
}
