//! A network as the rules see it: a slot for each symbol of the equations.

use burn::tensor::TensorData;

use super::{Layer, bidirectional::Reverse, precision::Weighed};
use crate::{
    Error, Result,
    compute::{
        Nonlinearity, Shape, Slot,
        plan::{Facts, Name, Slots},
    },
    nn::{
        config::{
            DirectFeedback, Entry, KppcNetworkConfig, LayerKind, Objective, Part, PrecisionConfig, UnitConfig,
            layer_entries,
        },
        maps::Unit,
    },
};

#[derive(Clone, Debug)]
pub(crate) struct Net {
    /// From the input to the output.
    pub states: Vec<State>,
    /// Layer `l` predicts state `l + 1` from state `l`.
    pub layers: Vec<Layer>,
    /// In the order of [`entries`](crate::nn::config::entries).
    pub parameters: Vec<Parameter>,
    pub direct: DirectFeedback,
    pub objective: Objective,
    pub class_weights: Option<Slot>,
    /// The rows that the configuration fixes: class weights, and `ln π`.
    pub constants: Vec<(Slot, TensorData)>,
    /// The output as it was clamped. It has a value only while the output is nudged.
    pub true_target: Slot,
    /// The gradient of the mean output loss by the input.
    pub input_gradient: Slot,
}

#[derive(Clone, Debug)]
pub(crate) struct State {
    pub z: Slot,
    pub f: Nonlinearity,
    /// `f(z)`. Under the identity it is `z` itself.
    pub a: Slot,
    /// `f′(z)`, unless that is 1. Before a convolution it is not kept either, as images are large.
    pub slope: Option<Slot>,
    /// How far the state moved in the last settling step, and so its velocity.
    pub step: Slot,
    /// How far `a` moved then.
    pub change: Slot,
    /// 1 where the state may move, and 0 where it is clamped. Without a value, all of it may.
    pub free: Slot,
    /// Under fixed predictions, how far the state lies from `z`.
    pub offset: Slot,
    /// The layers whose skips come from this state.
    pub skips: Vec<usize>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Parameter {
    /// Its place in [`Net::parameters`].
    pub number: usize,
    pub layer: usize,
    pub part: Part,
    pub value: Slot,
    /// Where a gradient waits that is not used at once.
    pub gradient: Slot,
    pub moments: [Slot; 2],
}

impl Net {
    pub fn new(config: &KppcNetworkConfig, slots: &mut Slots) -> Self {
        let (sizes, depth) = (config.sizes(), config.layers.len());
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
        };
        let class_weights = Some(config.class_weights.clone()).filter(|weights| !weights.is_empty());
        net.class_weights = class_weights.map(|weights| net.add_constant(Name("w", depth), weights, slots));
        (0..depth).for_each(|layer| net.add_layer(config, layer, slots));
        net
    }

    fn add_constant(&mut self, name: Name, row: Vec<f64>, slots: &mut Slots) -> Slot {
        let (slot, dims) = (slots.named(name, Shape::fixed([1, row.len()])), [1, 1, row.len()]);
        self.constants.push((slot, TensorData::new(row, dims)));
        slot
    }

    /// `ln π` of a unit that holds these parameters.
    fn log_precision(
        &mut self,
        precision: Option<&PrecisionConfig>,
        held: &[(Part, Slot)],
        state: usize,
        slots: &mut Slots,
    ) -> Option<Slot> {
        let (config, learned) = (precision?, held.iter().find(|own| own.0 == Part::Precision));
        Some(learned.map_or_else(|| self.add_constant(Name("ln π", state), config.logs(), slots), |own| own.1))
    }

    fn add_layer(&mut self, network: &KppcNetworkConfig, layer: usize, slots: &mut Slots) {
        let (config, first) = (&network.layers[layer], self.parameters.len());
        let mut held = vec![Vec::new(); config.units().count()];
        for Entry { unit, part, dims, .. } in layer_entries(config, network.feedback_shape(layer)) {
            // Ψ has the number of the state that it reaches.
            let index = layer + usize::from(part == Part::Feedback);
            let [value, gradient, moments @ ..] =
                part.symbols().map(|symbol| slots.named(Name(symbol, index), Shape::fixed(dims)));
            self.parameters.push(Parameter { number: self.parameters.len(), layer, part, value, gradient, moments });
            held[unit].push((part, value));
        }
        let unit = |(unit, own): (usize, &UnitConfig)| {
            let previous = unit.checked_sub(1).filter(|_| unit <= config.rest.len());
            Unit::new(
                own,
                [layer, unit],
                previous.and_then(|previous| config.units().nth(previous)),
                &held[unit],
                slots,
            )
        };
        let mut units: Vec<Unit> = config.units().enumerate().map(unit).collect();
        let log_precision = self.log_precision(config.precision.as_ref(), &held[0], layer + 1, slots);
        let reverse = config.reverse.as_ref().map(|own| {
            let (unit, held) = units.pop().zip(held.pop()).expect("the reverse is the last unit");
            let error = slots.named(Name("ε", layer), Shape::batch(config.d_input()));
            let weighed = Weighed {
                error,
                log_precision: self.log_precision(own.precision.as_ref(), &held, layer, slots),
                name: Name("πε", layer),
            };
            let [below, above] = [layer, layer + 1].map(|state| self.states[state].z);
            Reverse { layer, unit, below, above, parameters: held.into_iter().map(|own| own.1).collect(), weighed }
        });
        let [direct_gradient, exact_gradient] = ["∇W direct", "∇W exact"]
            .map(|symbol| slots.named(Name(symbol, layer), Shape::fixed(config.unit.weight_shape())));
        let mut above = |symbol: &'static str, width: usize| slots.named(Name(symbol, layer + 1), Shape::batch(width));
        let [prediction, error, multiplier, preview] =
            ["μ", "e", "λ", "μ"].map(|symbol| above(symbol, config.d_output()));
        let is_fixed = network.direct == DirectFeedback::Primed && layer + 1 < network.layers.len();
        let skipped = config.skip.map(|skip| layer + 1 - skip);
        skipped.into_iter().for_each(|source| self.states[source].skips.push(layer));
        self.layers.push(Layer {
            number: layer,
            config: config.clone(),
            units,
            input: self.states[layer].a,
            skipped_input: skipped.map(|source| self.states[source].a),
            parameters: first..self.parameters.len(),
            skipped,
            prediction,
            gap: if is_fixed { above("gap", config.d_output()) } else { error },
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

    /// Lets the layers that do not learn keep their statistics. Autodiff cannot take errors through a wrapped module's
    /// form for inference, so that needs the layers below it to be frozen too.
    pub fn freeze(&mut self, learns: &[bool]) {
        let mut all_below = true;
        for layer in &mut self.layers {
            let (mut all_own, is_frozen) = (true, !learns[layer.parameters.start]);
            for (unit, config) in layer.units.iter_mut().zip(layer.config.units()) {
                unit.is_frozen = match &config.kind {
                    LayerKind::Module(module) => all_below && all_own && (is_frozen || module.is_frozen()),
                    _ => is_frozen,
                };
                all_own &= unit.is_frozen;
            }
            all_below &= all_own;
        }
    }

    /// L
    pub fn depth(&self) -> usize {
        self.layers.len()
    }

    /// Whether this layer predicts a hidden state.
    pub fn is_hidden(&self, layer: usize) -> bool {
        layer + 1 < self.depth()
    }

    /// Whether this layer's share of the energy is `½ Σ (π e² − ln π)`, rather than the output loss.
    pub fn is_gaussian(&self, layer: usize) -> bool {
        self.is_hidden(layer) || self.layers[layer].log_precision.is_some()
    }

    /// The reverse of this layer, if there are both.
    pub fn reverse(&self, layer: usize) -> Option<&Reverse> {
        self.layers.get(layer)?.reverse.as_ref()
    }

    /// y
    pub fn target(&self) -> Slot {
        self.states[self.depth()].z
    }

    /// `e_L`
    pub fn output_error(&self) -> Slot {
        self.layers[self.depth() - 1].error
    }

    pub fn parameters_of(&self, layer: usize) -> &[Parameter] {
        &self.parameters[self.layers[layer].parameters.clone()]
    }

    /// That of the layer's first unit that has one.
    pub fn parameter(&self, layer: usize, part: Part) -> Option<Parameter> {
        self.parameters_of(layer).iter().copied().find(|parameter| parameter.part == part)
    }

    /// A layer's own W.
    pub fn weight(&self, layer: usize) -> Slot {
        self.parameters_of(layer)[0].value
    }

    /// Ψ of the state that this hidden layer predicts.
    pub fn feedback(&self, layer: usize) -> Slot {
        self.parameter(layer, Part::Feedback).expect("hidden layers have Ψ under a direct rule").value
    }

    /// The layers whose errors a state has a part in.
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

    pub fn require_errors(&self, facts: &Facts, layers: impl IntoIterator<Item = usize>) -> Result<()> {
        match layers.into_iter().find(|&layer| !facts.has(self.layers[layer].error)) {
            Some(layer) => {
                Err(Error::NotReady { what: format!("the error of layer {layer}"), remedy: "call `compute_errors`" })
            }
            None => Ok(()),
        }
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
