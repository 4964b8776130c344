//! The forward pass by itself, which keeps no state longer than a later layer needs it.

use super::Net;
use crate::{
    Activation,
    kernel::{Shape, Slot},
    pc::{
        config::{DirectFeedback, KppcLayerConfig, KppcNetworkConfig},
        maps::Wiring,
        plan::{Draft, Facts, Name, Plan, Slots},
    },
};

pub(in crate::pc) struct Forward {
    pub plan: Plan,
    pub slots: Slots,
    pub input: Slot,
    pub output: Slot,
    /// W and b of each layer in turn.
    pub parameters: Vec<Slot>,
}

impl Forward {
    pub fn new(layers: Vec<KppcLayerConfig>) -> Self {
        let mut slots = Slots::default();
        let net = Net::new(&KppcNetworkConfig::new(layers).with_direct(DirectFeedback::None), &mut slots);
        let mut plan = Draft::new(&mut slots, Facts::default(), false);
        let mut states = vec![net.states[0].z];
        for (index, layer) in net.layers.iter().enumerate() {
            let mut temporary =
                |symbol: &'static str, width: usize| plan.temporary(Name(symbol, index), Shape::batch(width));
            let out = if net.is_hidden(index) { temporary("μ", layer.config.d_output) } else { net.target() };
            let trace = layer.map().trace_width().map(|width| temporary("switches", width));
            let mut input = states[index];
            if layer.config.activation != Activation::Linear {
                input = temporary("a", layer.config.d_input);
                plan.activate(states[index], net.states[index].f, input, [None; 2]);
            }
            layer.map().predict(&mut plan, Wiring { input, trace, ..layer.wiring }, out);
            plan.set(out, out + layer.skipped.map(|source| states[source]));
            states.push(out);
        }
        let parameters = net.parameters.iter().map(|parameter| parameter.value).collect();
        Self { plan: plan.finish().0, slots, input: states[0], output: net.target(), parameters }
    }
}
