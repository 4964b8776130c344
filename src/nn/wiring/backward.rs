//! Backprop through a whole network, or through a segment of it.

use std::{collections::HashMap, ops::Range};

use super::Net;
use crate::{
    compute::{
        Nonlinearity, Scalar, Slot,
        plan::{Draft, Facts, Name, Plan, Slots, Sum},
    },
    nn::{
        config::KppcNetworkConfig,
        maps::{GradientRequest, Mode},
    },
};

/// Backpropagates the output error, and returns the error at the input. `wanted` gives each layer's requested
/// gradients.
pub(crate) fn backpropagate_error(plan: &mut Draft<'_>, net: &Net, wanted: &dyn Fn(usize) -> GradientRequest) -> Sum {
    // A unit's substitute `derivative` applies only to the local rules.
    let exact = |f: Nonlinearity| Nonlinearity { derivative: f.function, ..f };
    backpropagate_through(plan, net, 0..net.depth(), net.output_error(), exact, wanted)
}

/// Backpropagates an error from the output of these layers, and returns the error at their input state. `derive` gives
/// the nonlinearity whose slope is taken for a state's.
pub(crate) fn backpropagate_through(
    plan: &mut Draft<'_>,
    net: &Net,
    layers: Range<usize>,
    mut error: Slot,
    derive: fn(Nonlinearity) -> Nonlinearity,
    wanted: &dyn Fn(usize) -> GradientRequest,
) -> Sum {
    let slope_of = |plan: &mut Draft<'_>, state: usize| net.slope(plan, state, derive(net.states[state].f));
    // The errors that have reached each state so far.
    let mut reached: HashMap<usize, Sum> = HashMap::new();
    for index in layers.clone().rev() {
        let (layer, wanted) = (&net.layers[index], wanted(index));
        if let Some(above) = reached.remove(&(index + 1)) {
            error = plan.temporary(Name("−∇z", index + 1), plan.shape(layer.error));
            plan.set(error, above);
        }
        let sent = layer.send_back(plan, error, &wanted);
        let slope = slope_of(plan, index);
        let along_skip = layer.skipped.map(|source| {
            let slope = if source == index { slope } else { slope_of(plan, source) };
            (source, layer.send_along_skip(plan, error, slope, &wanted))
        });
        for (state, sent) in [(index, sent.gated(slope))].into_iter().chain(along_skip) {
            let earlier = reached.remove(&state);
            reached.insert(state, Sum::from(earlier) + sent);
        }
    }
    reached.remove(&layers.start).into()
}

/// The plans of a forward pass in training mode, and of the backward passes from any gradient of its output to the
/// input and to the parameters. The network must have no direct feedback.
pub(crate) struct BackpropPlans {
    pub net: Net,
    pub slots: Slots,
    pub forward: Plan,
    pub to_input: Plan,
    pub to_parameters: Plan,
}

impl BackpropPlans {
    pub fn new(config: &KppcNetworkConfig) -> Self {
        let mut slots = Slots::default();
        let net = Net::new(config, &mut slots);
        let mut plan = Draft::new(&mut slots, Facts::default(), false);
        for (index, layer) in net.layers.iter().enumerate() {
            net.activate(&mut plan, index, None);
            net.predict_into(&mut plan, index, Mode::Training, net.states[index + 1].z);
            for unit in &layer.units {
                unit.keep_statistics(&mut plan);
                unit.move_statistics(&mut plan);
            }
        }
        let (forward, facts) = plan.finish();

        let mut plan = Draft::new(&mut slots, facts.clone(), false);
        let sent = backpropagate_error(&mut plan, &net, &|_| GradientRequest::NONE);
        plan.set(net.input_gradient, sent);
        let to_input = plan.finish().0;

        let mut plan = Draft::new(&mut slots, facts, false);
        backpropagate_error(&mut plan, &net, &|layer| {
            let parameters = net.parameters_of(layer).iter().filter(|parameter| !parameter.part.is_statistic());
            let slots = parameters.map(|parameter| (parameter.value, parameter.gradient)).collect();
            GradientRequest { slots, factor: Scalar::ONE }
        });
        let to_parameters = plan.finish().0;
        Self { net, slots, forward, to_input, to_parameters }
    }
}
