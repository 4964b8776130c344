//! The chain rule through a whole network.

use super::Net;
use crate::{
    compute::{
        Nonlinearity, Scalar, Slot,
        plan::{Draft, Facts, Name, Plan, Slots, Sum},
    },
    nn::{
        config::KppcNetworkConfig,
        maps::{Mode, Wanted},
    },
};

/// What the output error sends to the input, with each layer's wanted gradients on the way.
pub(crate) fn send_down(plan: &mut Draft<'_>, net: &Net, wanted: &dyn Fn(usize) -> Wanted) -> Sum {
    let mut parts = vec![Sum::default(); net.depth()];
    parts.push(net.output_error().into());
    for (index, layer) in net.layers.iter().enumerate().rev() {
        let above = plan.temporary(Name("−∇z", index + 1), plan.shape(layer.error));
        plan.set(above, std::mem::take(&mut parts[index + 1]));
        let sent = layer.send_back(plan, above, &wanted(index));
        parts[index] = std::mem::take(&mut parts[index]) + sent.gated(exact_slope(plan, net, index));
        if let Some(source) = layer.skipped {
            let slope = exact_slope(plan, net, source);
            parts[source] = std::mem::take(&mut parts[source]) + layer.send_along_skip(plan, above, slope);
        }
    }
    parts.swap_remove(0)
}

/// A pass in training mode, and the two ways back from any gradient of its output. For a network without Ψ or projections.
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
        let sent = send_down(&mut plan, &net, &|_| Wanted::NONE);
        plan.set(net.input_gradient, sent);
        let to_input = plan.finish().0;

        let mut plan = Draft::new(&mut slots, facts, false);
        send_down(&mut plan, &net, &|layer| {
            let learning = net.parameters_of(layer).iter().filter(|own| !own.part.is_statistic());
            Wanted { slots: learning.map(|own| (own.value, own.gradient)).collect(), factor: Scalar::ONE }
        });
        let to_parameters = plan.finish().0;
        Self { net, slots, forward, to_input, to_parameters }
    }
}

/// A substitute derivative belongs to the local rules alone.
fn exact_slope(plan: &mut Draft<'_>, net: &Net, state: usize) -> Option<Slot> {
    let f = net.states[state].f;
    net.slope(plan, state, Nonlinearity { derivative: f.function, ..f })
}
