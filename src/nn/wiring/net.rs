//! A network as the rules see it: a slot for each symbol of the equations.

use burn::tensor::TensorData;

use super::{Layer, bidirectional::Reverse, precision::WeightedError};
use crate::{
    Error, Result,
    compute::{
        Nonlinearity, Shape, Slot,
        plan::{Facts, Name, Slots},
    },
    nn::{
        config::{
            DirectFeedback, Entry, KppcNetworkConfig, LayerKind, Objective, Part, PrecisionConfig, layer_entries,
        },
        maps::Unit,
    },
};

#[derive(Clone, Debug)]
pub(crate) struct Net {
    /// The states, from the input to the output.
    pub states: Vec<State>,
    /// Layer `l` predicts state `l + 1` from state `l`.
    pub layers: Vec<Layer>,
    /// The parameters and running statistics, in the order of [`entries`](crate::nn::config::entries).
    pub parameters: Vec<Parameter>,
    pub direct: DirectFeedback,
    pub objective: Objective,
    pub class_weights: Option<Slot>,
    /// The slots whose values the configuration fixes: the class weights, and each `ln π` that is not learned.
    pub constants: Vec<(Slot, TensorData)>,
    /// The target before nudging. It has a value only while the output is nudged.
    pub true_target: Slot,
    /// The gradient of the mean output loss with respect to the input.
    pub input_gradient: Slot,
    /// For each layer, `Σ e²` over the batch. A wavefront can leave it behind in place of the error.
    pub squared_errors: Vec<Slot>,
}

#[derive(Clone, Debug)]
pub(crate) struct State {
    pub z: Slot,
    pub f: Nonlinearity,
    /// The activation `f(z)`. If `f` is the identity, this is the slot of `z`.
    pub a: Slot,
    /// The slope `f′(z)`. It is not kept if `f` is the identity, or before a convolution, as images are large.
    pub slope: Option<Slot>,
    /// The change of `z` in the last settling step, which is also the velocity under momentum.
    pub step: Slot,
    /// The change of `a` in the last settling step.
    pub change: Slot,
    /// A mask: 1 where the state may move, and 0 where it is clamped. Without a value, the whole state may move.
    pub free: Slot,
    /// Under the primed rule, `z` stays at its prediction, and this slot holds how far the state has moved from it.
    pub offset: Slot,
    /// The layers whose skips come from this state.
    pub skips: Vec<usize>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Parameter {
    /// The parameter's index in [`Net::parameters`].
    pub number: usize,
    pub layer: usize,
    pub part: Part,
    /// Whether it is Ψ or belongs to a readout network, so that no prediction depends on it.
    pub is_readout: bool,
    /// Whether its layer predicts a hidden state.
    pub is_hidden: bool,
    pub value: Slot,
    /// Holds the gradient if it must outlast its plan. Other gradients go into temporaries.
    pub gradient: Slot,
    pub moments: [Slot; 2],
}

impl Parameter {
    pub fn is_in_readout_network(&self) -> bool {
        self.is_readout && self.part != Part::Feedback
    }
}

impl Net {
    pub fn new(config: &KppcNetworkConfig, slots: &mut Slots) -> Self {
        let config = &*config.in_effect();
        let sizes = config.sizes();
        let depth = config.layers.len();
        let mut net = Self {
            states: sizes.iter().enumerate().map(|(index, &width)| State::new(config, index, width, slots)).collect(),
            layers: Vec::new(),
            parameters: Vec::new(),
            direct: config.direct,
            objective: config.objective(),
            class_weights: None,
            constants: Vec::new(),
            true_target: slots.named(Name("y", depth), Shape::batch(sizes[depth])),
            input_gradient: slots.named(Name("∇z", 0), Shape::batch(sizes[0])),
            squared_errors: (1..=depth).map(|state| slots.named(Name("Σe²", state), Shape::fixed([1, 1]))).collect(),
        };
        if !config.class_weights.is_empty() {
            net.class_weights = Some(net.add_constant(Name("w", depth), config.class_weights.clone(), slots));
        }
        for layer in 0..depth {
            net.add_layer(config, layer, slots);
        }
        for layers in net.layers.split_inclusive_mut(|layer| layer.config.ends_in_state) {
            let segment = layers[0].number..layers[0].number + layers.len();
            for layer in layers {
                layer.segment = segment.clone();
            }
        }
        net
    }

    fn add_constant(&mut self, name: Name, row: Vec<f64>, slots: &mut Slots) -> Slot {
        let dims = [1, row.len()];
        let slot = slots.named(name, Shape::fixed([1, row.len()]));
        self.constants.push((slot, TensorData::new(row, dims)));
        slot
    }

    /// The slot of a unit's `ln π`: one of the unit's parameters, `held`, if it is learned, and else a new constant.
    fn log_precision(
        &mut self,
        precision: Option<&PrecisionConfig>,
        held: &[(Part, Slot)],
        state: usize,
        slots: &mut Slots,
    ) -> Option<Slot> {
        let precision = precision?;
        match held.iter().find(|(part, _)| *part == Part::Precision) {
            Some(&(_, learned)) => Some(learned),
            None => Some(self.add_constant(Name("ln π", state), precision.logs(), slots)),
        }
    }

    fn add_layer(&mut self, network: &KppcNetworkConfig, layer: usize, slots: &mut Slots) {
        let config = &network.layers[layer];
        let first_parameter = self.parameters.len();
        // The parameters of each unit.
        let mut held = vec![Vec::new(); config.all_units().count()];
        let is_hidden = layer + 1 < network.layers.len();
        for Entry { unit, part, is_readout, dims, .. } in layer_entries(config, network.feedback_shape(layer)) {
            // Ψ is named after the state that it feeds, which is the one above the layer.
            let index = layer + usize::from(part == Part::Feedback);
            let [value, gradient, moments @ ..] =
                part.symbols().map(|symbol| slots.named(Name(symbol, index), Shape::fixed(dims)));
            let number = self.parameters.len();
            self.parameters.push(Parameter { number, layer, part, is_readout, is_hidden, value, gradient, moments });
            held[unit].push((part, value));
        }
        let mut units = Vec::new();
        let mut previous = None;
        let own_units = config.units().count();
        for (index, unit) in config.all_units().enumerate() {
            // A projection, a reverse and a readout read a state, and not the output of the unit before them.
            let feeding_unit = previous.filter(|_| index <= config.rest.len() || index > own_units);
            units.push(Unit::new(unit, [layer, index], feeding_unit, &held[index], slots));
            previous = Some(unit);
        }
        let readout = units.split_off(own_units);
        held.truncate(own_units);
        let log_precision = self.log_precision(config.precision.as_ref(), &held[0], layer + 1, slots);
        let reverse = config.reverse.as_ref().map(|reverse| {
            let (unit, held) = units.pop().zip(held.pop()).expect("the reverse is the last unit");
            let error = slots.named(Name("ε", layer), Shape::batch(config.d_input()));
            let weighted_error = WeightedError {
                error,
                log_precision: self.log_precision(reverse.precision.as_ref(), &held, layer, slots),
                name: Name("πε", layer),
            };
            let [below, above] = [layer, layer + 1].map(|state| self.states[state].z);
            let parameters = held.into_iter().map(|(_, slot)| slot).collect();
            Reverse { layer, unit, below, above, parameters, weighted_error }
        });
        let [direct_gradient, exact_gradient] = ["∇W direct", "∇W exact"]
            .map(|symbol| slots.named(Name(symbol, layer), Shape::fixed(config.unit.weight_shape())));
        let mut above = |symbol: &'static str, width: usize| slots.named(Name(symbol, layer + 1), Shape::batch(width));
        let [prediction, error, multiplier, preview] =
            ["μ", "e", "λ", "μ"].map(|symbol| above(symbol, config.d_output()));
        let has_offset = network.direct == DirectFeedback::Primed && is_hidden && config.ends_in_state;
        let skipped = config.skip.map(|skip| layer + 1 - skip);
        if let Some(source) = skipped {
            self.states[source].skips.push(layer);
        }
        self.layers.push(Layer {
            number: layer,
            config: config.clone(),
            units,
            readout,
            segment: layer..layer + 1,
            input: self.states[layer].a,
            skipped_input: skipped.map(|source| self.states[source].a),
            parameters: first_parameter..self.parameters.len(),
            skipped,
            prediction,
            raw_error: if has_offset { above("raw e", config.d_output()) } else { error },
            error,
            log_precision,
            reverse,
            multiplier,
            readout_error: above("δ", network.d_target()),
            preview,
            direct_gradient,
            exact_gradient,
        });
    }

    /// Puts the units of frozen layers into inference mode, so that their running statistics do not change.
    ///
    /// Autodiff cannot send errors through a wrapped module in inference mode. So such a module gets that mode only if
    /// everything below it is frozen too.
    pub fn freeze(&mut self, learns: &[bool]) {
        let mut all_below_are_frozen = true;
        for layer in &mut self.layers {
            let is_frozen = !learns[layer.parameters.start];
            for (unit, config) in layer.units.iter_mut().zip(layer.config.units()) {
                unit.is_frozen = match &config.kind {
                    LayerKind::Module(module) => all_below_are_frozen && (is_frozen || module.is_frozen()),
                    _ => is_frozen,
                };
                all_below_are_frozen &= unit.is_frozen;
            }
            let parameters = self.parameters[layer.parameters.clone()].iter();
            let weights = parameters.filter(|parameter| parameter.is_readout && parameter.part == Part::Weight);
            for (unit, weight) in layer.readout.iter_mut().zip(weights) {
                unit.is_frozen = !learns[weight.number];
            }
        }
    }

    /// The number of layers, L.
    pub fn depth(&self) -> usize {
        self.layers.len()
    }

    /// Whether this layer predicts a hidden state.
    pub fn is_hidden(&self, layer: usize) -> bool {
        layer + 1 < self.depth()
    }

    /// Whether a state lies inside a segment. It is then only a step of the segment's prediction, and has no error.
    pub fn is_inside_segment(&self, state: usize) -> bool {
        self.layers.get(state).is_some_and(|above| above.segment.start < state)
    }

    /// Whether this layer's share of the energy is `½ Σ (π e² − ln π)`, rather than the output loss.
    pub fn is_gaussian(&self, layer: usize) -> bool {
        self.is_hidden(layer) || self.layers[layer].log_precision.is_some()
    }

    /// The reverse of this layer, if the layer exists and has one.
    pub fn reverse(&self, layer: usize) -> Option<&Reverse> {
        self.layers.get(layer)?.reverse.as_ref()
    }

    /// The last state, which holds the target y.
    pub fn target(&self) -> Slot {
        self.states[self.depth()].z
    }

    /// The error `e_L` of the last layer.
    pub fn output_error(&self) -> Slot {
        self.layers[self.depth() - 1].error
    }

    pub fn parameters_of(&self, layer: usize) -> &[Parameter] {
        &self.parameters[self.layers[layer].parameters.clone()]
    }

    /// The layer's first parameter of this kind.
    pub fn parameter(&self, layer: usize, part: Part) -> Option<Parameter> {
        self.parameters_of(layer).iter().copied().find(|parameter| parameter.part == part)
    }

    /// The W of a layer's first unit.
    pub fn weight(&self, layer: usize) -> Slot {
        self.parameters_of(layer)[0].value
    }

    /// Ψ of the state that this hidden layer predicts.
    pub fn feedback(&self, layer: usize) -> Slot {
        self.parameter(layer, Part::Feedback).expect("hidden layers have Ψ under a direct rule").value
    }

    /// The layers whose errors depend on a state: the one below it, the one above it, and those that skip from it.
    pub fn layers_around(&self, state: usize) -> impl Iterator<Item = usize> {
        (state.saturating_sub(1)..self.depth().min(state + 1)).chain(self.states[state].skips.iter().copied())
    }

    /// The states that a layer predicts from.
    pub fn inputs(&self, layer: usize) -> impl Iterator<Item = usize> {
        [layer].into_iter().chain(self.layers[layer].skipped)
    }

    pub fn is_clamped(&self, facts: &Facts, state: usize) -> bool {
        facts.is_zero(self.states[state].free)
    }

    pub fn require_states(&self, facts: &Facts, states: impl IntoIterator<Item = usize>) -> Result<()> {
        match states.into_iter().find(|&state| !facts.has(self.states[state].z)) {
            Some(state) => {
                Err(Error::NotReady { what: format!("state {state}"), remedy: "clamp it, or call `initialize`" })
            }
            None => Ok(()),
        }
    }

    /// A layer inside a segment needs the errors up to the cut above it too, as it learns from that cut's.
    pub fn require_errors(&self, facts: &Facts, layers: impl IntoIterator<Item = usize>) -> Result<()> {
        let mut checked = 0..0;
        for layer in layers {
            if checked.contains(&layer) {
                continue;
            }
            checked = layer..self.layers[layer].segment.end;
            if let Some(layer) = checked.clone().find(|&layer| !facts.has(self.layers[layer].error)) {
                return Err(Error::NotReady {
                    what: format!("the error of layer {layer}"),
                    remedy: "call `compute_errors`",
                });
            }
        }
        Ok(())
    }

    /// Refuses to give a value, a clamp or an error to a state inside a segment.
    pub fn require_cut(&self, state: usize) -> Result<()> {
        if !self.is_inside_segment(state) {
            return Ok(());
        }
        let segment = &self.layers[state].segment;
        let found = format!("inside the segment from state {} to state {}", segment.start, segment.end);
        Err(Error::invalid(format!("state {state}"), found, "a cut in order to be set. See `with_cuts`"))
    }
}

impl State {
    fn new(config: &KppcNetworkConfig, index: usize, width: usize, slots: &mut Slots) -> Self {
        let f = config.layers.get(index).map_or(Nonlinearity::IDENTITY, |layer| layer.unit.nonlinearity());
        let mut slot = |symbol: &'static str| slots.named(Name(symbol, index), Shape::batch(width));
        let [z, step, free, offset] = ["z", "Δz", "free", "offset"].map(&mut slot);
        let (a, change) = if f == Nonlinearity::IDENTITY { (z, step) } else { (slot("a"), slot("Δa")) };
        let slope = (a != z && config.layers[index].unit.convolves().is_none()).then(|| slot("f′"));
        Self { z, f, a, slope, step, change, free, offset, skips: Vec::new() }
    }
}
