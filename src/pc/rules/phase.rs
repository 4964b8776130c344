//! The phases that steps are made of.

use std::ops::Range;

use super::{
    PlanOptions, backprop, energy, error_based, forward_update,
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

/// A range is of layers, except where it says states.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::pc) enum Phase {
    /// This state, error or mask has been written from outside.
    GivenState(usize),
    GivenError(usize),
    GivenMask(usize),
    /// All parameters have.
    GivenParameters,
    /// The gradient of the parameter with this number has, and is to be descended by [`Descend`](Self::Descend).
    GivenGradient(usize),
    /// Afterwards, only the gradients that are taken anew have a value.
    ForgetGradients,
    /// Of states.
    Clamp(usize),
    Unclamp(Range<usize>),
    Reset(Range<usize>),
    UpdateStates(Range<usize>),
    /// Moves the states from the top down. Each error follows its own state and not those below, so it is
    /// left as the sweep passed it. The gradients that it takes are for [`Descend`](Self::Descend).
    Sweep {
        takes_gradients: bool,
    },
    /// One step of error-based settling.
    UpdateErrors,
    Initialize(Range<usize>),
    InitializeFromAbove(Range<usize>),
    Predict(Range<usize>),
    Errors(Range<usize>),
    Nudge,
    Direct(Range<usize>),
    Multipliers(Range<usize>),
    UpdateWeights(Range<usize>),
    ForwardUpdate,
    /// Steps down the gradients of the parameters with these numbers.
    Descend(Vec<usize>),
    /// These three change nothing that a rule reads.
    Preview(usize),
    Gradients(Range<usize>),
    Backpropagate,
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
    /// Appends the phase to a plan, or says what it lacks.
    pub(super) fn append(&self, plan: &mut Draft<'_>, net: &Net, options: &PlanOptions) -> Result<()> {
        self.check(plan, net)?;
        let (rule, last) = (rule(net.direct), net.depth() - 1);
        let hidden = |layers: Range<usize>| layers.start.min(last)..layers.end.min(last);
        match self.clone() {
            Self::GivenState(state) => {
                plan.given(net.states[state].z);
                states::replaced(plan, net, state);
                (state > last).then(|| plan.forget(net.true_target));
            }
            Self::GivenError(layer) => plan.given(net.layers[layer].error),
            Self::GivenMask(state) => plan.given(net.states[state].free),
            Self::GivenParameters => net.parameters.iter().for_each(|parameter| plan.given(parameter.value)),
            Self::GivenGradient(number) => {
                plan.given(net.parameters[number].gradient);
                plan.mark_batch_mean(net.parameters[number].gradient, true);
            }
            Self::ForgetGradients => {
                net.parameters.iter().for_each(|parameter| plan.forget(parameter.gradient));
                net.layers.iter().for_each(|layer| plan.forget(layer.direct_gradient));
            }
            Self::Clamp(state) => plan.set(net.states[state].free, Sum::default()),
            Self::Unclamp(states) => states.for_each(|state| plan.forget(net.states[state].free)),
            Self::Reset(states) => states.for_each(|state| states::reset(plan, net, state)),
            Self::UpdateStates(states) => {
                let free: Vec<usize> = states.filter(|&state| !net.is_clamped(plan.facts(), state)).collect();
                free.into_iter().for_each(|state| states::settle(plan, net, options, rule, state));
            }
            Self::Sweep { takes_gradients } => {
                for state in (0..=net.depth()).rev() {
                    let below = state.saturating_sub(1)..state;
                    if !net.is_clamped(plan.facts(), state) {
                        states::settle(plan, net, options, rule, state);
                        below.clone().for_each(|layer| energy::error(plan, net, layer));
                    }
                    below
                        .filter(|_| takes_gradients)
                        .for_each(|layer| drop(learning::gradients(plan, net, options, rule, layer, true)));
                }
            }
            Self::UpdateErrors => error_based::settle(plan, net, options),
            Self::InitializeFromAbove(layers) => {
                layers.rev().for_each(|layer| states::initialize_from_above(plan, net, layer))
            }
            Self::Initialize(layers) => {
                layers.contains(&last).then(|| nudge::undo(plan, net));
                layers.for_each(|layer| states::initialize(plan, net, layer));
            }
            Self::Predict(layers) => layers.for_each(|layer| _ = energy::predict(plan, net, layer)),
            Self::Errors(layers) => layers.for_each(|layer| energy::error(plan, net, layer)),
            Self::Nudge => nudge::nudge(plan, net),
            Self::Direct(layers) => rule.direct(plan, net, options, hidden(layers)),
            Self::Multipliers(layers) => hidden(layers).for_each(|layer| lagrangian::gather(plan, net, layer)),
            Self::UpdateWeights(layers) => learning::learn(plan, net, options, rule, layers),
            Self::ForwardUpdate => forward_update::from_first_pass(plan, net, |plan| {
                learning::learn(plan, net, options, rule, 0..net.depth())
            }),
            Self::Descend(numbers) => {
                let learning =
                    numbers.into_iter().map(|number| net.parameters[number]).filter(|own| options.descends(own));
                learning::update(
                    plan,
                    net,
                    options,
                    learning.map(|parameter| (parameter, parameter.gradient)).collect(),
                );
            }
            Self::Preview(layer) => net.predict_into(plan, layer, Mode::Preview, net.layers[layer].preview),
            Self::Gradients(layers) => {
                for layer in layers {
                    let gradients = learning::gradients(plan, net, options, rule, layer, true);
                    gradients.into_iter().for_each(|(_, gradient)| plan.mark_batch_mean(gradient, false));
                }
            }
            Self::Backpropagate => backprop::backpropagate(plan, net, options),
        }
        Ok(())
    }

    fn check(&self, plan: &Draft<'_>, net: &Net) -> Result<()> {
        let (facts, last) = (plan.facts(), net.depth() - 1);
        let inputs = |layers: Range<usize>| layers.flat_map(|layer| net.inputs(layer));
        let fed_back = (net.direct != DirectFeedback::None).then_some(last);
        match self.clone() {
            Self::Initialize(layers) => {
                net.require_states(facts, inputs(layers.clone()).filter(|&state| state <= layers.start))
            }
            Self::InitializeFromAbove(layers) => match layers.clone().find(|&layer| net.reverse(layer).is_none()) {
                Some(layer) => Err(Error::invalid(
                    format!("the reverse of layer {layer}"),
                    "missing",
                    "set, as by `bidirectional`",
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
            Self::Direct(layers) if fed_back.is_some() && layers.start < layers.end.min(last) => {
                net.require_states(facts, layers.start..=layers.end.min(last))?;
                net.require_errors(
                    facts,
                    layers.filter(|&layer| net.layers[layer].units.iter().any(Unit::leaves_trace)).chain(fed_back),
                )
            }
            Self::Multipliers(layers) => net.require_errors(facts, layers.filter(|&layer| net.is_hidden(layer))),
            Self::UpdateWeights(layers) | Self::Gradients(layers) => net.require_errors(facts, layers.chain(fed_back)),
            _ => Ok(()),
        }
    }
}
