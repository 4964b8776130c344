//! Forward passes that keep nothing for a backward pass.

use super::Net;
use crate::{
    Activation,
    compute::{
        Shape, Slot,
        plan::{Draft, Facts, Name, Plan, Slots},
    },
    nn::{
        config::{DirectFeedback, KppcLayerConfig, KppcNetworkConfig},
        maps::Mode,
    },
};

/// The forward pass, which keeps no state longer than a later layer needs it.
pub(crate) struct Forward {
    pub plan: Plan,
    pub slots: Slots,
    pub input: Slot,
    pub output: Slot,
    /// The slots of all tensors except Ψ, layer by layer.
    pub parameters: Vec<Slot>,
}

impl Forward {
    pub fn new(layers: Vec<KppcLayerConfig>) -> Self {
        let mut slots = Slots::default();
        let net = Net::new(&KppcNetworkConfig::new(layers).with_direct(DirectFeedback::None), &mut slots);
        let mut plan = Draft::new(&mut slots, Facts::default(), false);
        // `[z, a]` of each state.
        let mut states = Vec::new();
        let mut z = net.states[0].z;
        for (index, layer) in net.layers.iter().enumerate() {
            let mut temporary =
                |symbol: &'static str, width: usize| plan.temporary(Name(symbol, index), Shape::batch(width));
            let out = if net.is_hidden(index) { temporary("μ", layer.config.d_output()) } else { net.target() };
            let mut a = z;
            if layer.config.unit.activation != Activation::Linear {
                a = temporary("a", layer.config.d_input());
                plan.activate(z, net.states[index].f, a, [None; 2]);
            }
            states.push([z, a]);
            layer.predict(&mut plan, Mode::Inference, a, layer.skipped.map(|source| states[source]), out);
            z = out;
        }
        let parameters = net.parameters.iter().map(|parameter| parameter.value).collect();
        Self { plan: plan.finish().0, slots, input: net.states[0].z, output: net.target(), parameters }
    }
}

/// The plan that computes every layer's prediction from given states, as in training.
///
/// It leaves each prediction in the layer's `preview` slot, and that of a reverse in the reverse's error slot.
pub(crate) struct Predictions {
    pub net: Net,
    pub slots: Slots,
    pub plan: Plan,
}

impl Predictions {
    pub fn new(config: &KppcNetworkConfig, learns: &[bool]) -> Self {
        let mut slots = Slots::default();
        let mut net = Net::new(config, &mut slots);
        net.freeze(learns);
        let mut plan = Draft::new(&mut slots, Facts::default(), false);
        for (index, layer) in net.layers.iter().enumerate() {
            net.activate(&mut plan, index, None);
            net.predict_into(&mut plan, index, Mode::Preview, layer.preview);
            if let Some(reverse) = &layer.reverse {
                reverse.predict(&mut plan, Mode::Preview, reverse.weighted_error.error);
            }
        }
        let plan = plan.finish().0;
        Self { net, slots, plan }
    }
}
