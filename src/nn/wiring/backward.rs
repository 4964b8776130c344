//! Backprop through a whole network.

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
    // The errors that have reached each state so far.
    let mut errors = vec![Sum::default(); net.depth()];
    errors.push(net.output_error().into());
    for (index, layer) in net.layers.iter().enumerate().rev() {
        let above = plan.temporary(Name("−∇z", index + 1), plan.shape(layer.error));
        plan.set(above, std::mem::take(&mut errors[index + 1]));
        let sent = layer.send_back(plan, above, &wanted(index));
        errors[index] = std::mem::take(&mut errors[index]) + sent.gated(exact_slope(plan, net, index));
        if let Some(source) = layer.skipped {
            let slope = exact_slope(plan, net, source);
            errors[source] = std::mem::take(&mut errors[source]) + layer.send_along_skip(plan, above, slope);
        }
    }
    errors.swap_remove(0)
}

/// The plans of a forward pass in training mode, and of the backward passes from any gradient of its output to the
/// input and to the parameters. The network must have neither Ψ nor projections.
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

/// The true `f′(z)` of a state. A unit's substitute `derivative` applies only to the local rules.
fn exact_slope(plan: &mut Draft<'_>, net: &Net, state: usize) -> Option<Slot> {
    let f = net.states[state].f;
    net.slope(plan, state, Nonlinearity { derivative: f.function, ..f })
}
