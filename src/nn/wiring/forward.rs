//! Predictions by themselves, with nothing kept for a rule.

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
    /// All but Ψ, of each layer in turn.
    pub parameters: Vec<Slot>,
}

impl Forward {
    pub fn new(layers: Vec<KppcLayerConfig>) -> Self {
        let mut slots = Slots::default();
        let net = Net::new(&KppcNetworkConfig::new(layers).with_direct(DirectFeedback::None), &mut slots);
        let mut plan = Draft::new(&mut slots, Facts::default(), false);
        // `[z, a]` of each state.
        let (mut states, mut z) = (Vec::new(), net.states[0].z);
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

/// Every layer's prediction from given states, as in training. Each is left in its `preview`, and that of a reverse in its error.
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
            layer.reverse.iter().for_each(|reverse| reverse.predict(&mut plan, Mode::Preview, reverse.weighed.error));
        }
        let plan = plan.finish().0;
        Self { net, slots, plan }
    }
}
