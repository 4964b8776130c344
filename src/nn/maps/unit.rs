//! The forward and backward passes of a unit, `pool(norm(map(drop(resize(f(x)))))) + b`, and of a chain of units.

use super::{
    Map, MapSlots,
    norm::{Norm, StatisticsSource},
};
use crate::{
    compute::{
        Dropout, Nonlinearity, NormShape, Scalar, Shape, Slot, Transform,
        plan::{Draft, Name, Slots},
    },
    nn::config::{LayerKind, NormKind, Part, UnitConfig},
};

/// How a prediction treats dropout and batch norm, and whether a backward pass can follow it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mode {
    /// With dropout and batch statistics. The intermediate values are kept for the backward pass.
    Training,
    /// The same result as in training, but nothing is kept.
    Preview,
    /// Without dropout, and with running statistics.
    Inference,
}

/// The parameter gradients that a backward pass must compute.
pub(crate) struct GradientRequest {
    /// Pairs of a parameter's slot and the slot that receives its gradient.
    pub slots: Vec<(Slot, Slot)>,
    /// The factor on every gradient.
    pub factor: Scalar,
}

impl GradientRequest {
    pub const NONE: Self = Self { slots: Vec::new(), factor: Scalar::ONE };

    /// The slot that receives this parameter's gradient, if that gradient is requested.
    pub fn slot_for(&self, parameter: Option<Slot>) -> Option<Slot> {
        self.slots.iter().find(|(value, _)| Some(*value) == parameter).map(|&(_, gradient)| gradient)
    }
}

/// A unit's configuration with its slots.
#[derive(Clone, Debug)]
pub(crate) struct Unit {
    config: UnitConfig,
    layer: usize,
    /// The stream of random numbers for its dropout, or for a wrapped module.
    stream: u64,
    /// The activation of its input. A layer's first unit has none, as the input state has applied it already.
    f: Option<Nonlinearity>,
    weight: Slot,
    bias: Option<Slot>,
    gain: Option<Slot>,
    /// The running statistics of its batch norm or wrapped module.
    running: Vec<Slot>,
    /// The statistics of a batch's first forward pass, held until the weight update moves `running` towards them.
    pub first_statistics: Vec<Slot>,
    /// Whether the unit uses its running statistics in training too, and leaves them unchanged.
    pub is_frozen: bool,
    /// Whether the backward pass recomputes the unit's input and slope from the previous unit's norm, to save memory.
    recomputes: bool,
    trace: Trace,
}

/// The intermediate values that a prediction keeps for the backward pass.
#[derive(Clone, Debug)]
struct Trace {
    /// The slope `f′` at the unit's input.
    slope: Option<Slot>,
    /// The map's input, if it differs from the layer's input.
    map_input: Option<Slot>,
    /// The map's output, if a norm follows it.
    map_output: Option<Slot>,
    /// The measured mean and variance, or a wrapped module's next running statistics.
    statistics: Vec<Slot>,
    /// The positions of the maxima that max pooling has kept.
    switches: Option<Slot>,
}

impl Trace {
    fn new(
        config: &UnitConfig,
        activates: bool,
        is_inner: bool,
        mut slot: impl FnMut(&'static str, Shape) -> Slot,
    ) -> Self {
        let [input_width, output_width] = config.map_widths();
        let has_map_input = is_inner || activates || config.resize.is_some() || config.dropout > 0.0;
        let statistics = match (config.norm, &config.kind) {
            (Some(norm), _) if norm.kind == NormKind::Batch => vec![Shape::fixed([1, config.channels()]); 2],
            (Some(norm), _) => vec![Shape::batch(norm.groups(config.channels())); 2],
            (_, LayerKind::Module(module)) => {
                module.statistics_width().map(|width| Shape::fixed([1, width])).into_iter().collect()
            }
            _ => Vec::new(),
        };
        let has_switches = config.pooled().is_some_and(|pooled| pooled.has_switches());
        Self {
            slope: activates.then(|| slot("inner f′", Shape::batch(config.d_input))),
            map_input: has_map_input.then(|| slot("seen", Shape::batch(input_width))),
            map_output: config.norm.map(|_| slot("x", Shape::batch(output_width))),
            statistics: statistics
                .into_iter()
                .zip(["mean", "variance"])
                .map(|(shape, symbol)| slot(symbol, shape))
                .collect(),
            switches: has_switches.then(|| slot("switches", Shape::batch(config.d_output))),
        }
    }
}

impl Unit {
    /// Creates unit number `unit` of layer number `layer`. `previous` is the unit whose output it takes, if there is
    /// one.
    pub fn new(
        config: &UnitConfig,
        [layer, unit]: [usize; 2],
        previous: Option<&UnitConfig>,
        parameters: &[(Part, Slot)],
        slots: &mut Slots,
    ) -> Self {
        let part = |wanted: Part| parameters.iter().find(|(part, _)| *part == wanted).map(|&(_, slot)| slot);
        let running: Vec<Slot> =
            parameters.iter().filter(|(part, _)| part.is_statistic()).map(|&(_, slot)| slot).collect();
        let f = Some(config.nonlinearity()).filter(|&f| unit > 0 && f != Nonlinearity::IDENTITY);
        let ends_in_norm = previous.is_some_and(|previous| previous.norm.is_some() && previous.pooled().is_none());
        let recomputes = ends_in_norm && f.is_some() && config.resize.is_none() && config.dropout == 0.0;
        Self {
            config: config.clone(),
            layer,
            stream: (layer as u64) << 32 | unit as u64,
            f,
            weight: part(Part::Weight).expect("every unit has W"),
            bias: part(Part::Bias),
            gain: part(Part::Gain),
            first_statistics: running
                .iter()
                .map(|slot| slots.named(Name("first statistics", layer + 1), slots.shapes()[slot.index()]))
                .collect(),
            running,
            is_frozen: false,
            recomputes,
            trace: Trace::new(
                config,
                f.is_some() && !recomputes,
                previous.is_some() && !recomputes,
                |symbol, shape| slots.named(Name(symbol, layer + 1), shape),
            ),
        }
    }

    /// The unit with temporaries for its intermediate values, for a forward and a backward pass in the same plan.
    pub fn for_one_plan(&self, plan: &mut Draft<'_>) -> Self {
        let Trace { slope, map_input, .. } = self.trace;
        let trace = Trace::new(&self.config, slope.is_some(), map_input.is_some(), |symbol, shape| {
            plan.temporary(Name(symbol, self.layer + 1), shape)
        });
        Self { trace, ..self.clone() }
    }

    /// Whether the backward pass needs intermediate values, and so a prediction before it.
    pub fn needs_prediction(&self) -> bool {
        self.trace.map_input.or(self.trace.map_output).or(self.trace.switches).is_some()
    }

    /// Recomputes the output of a unit that ends in a norm, and returns `f` and `f′` of that output.
    fn recompute(&self, plan: &mut Draft<'_>, f: Nonlinearity) -> [Slot; 2] {
        let out = self.temporary(plan, "inner z", self.config.map_widths()[1]);
        self.norm(&self.trace, Mode::Training).expect("it ends in a norm").apply(plan, self.bias, out);
        plan.activated(out, f, self.layer + 1)
    }

    fn is_wanted(&self, wanted: &GradientRequest) -> bool {
        [Some(self.weight), self.bias, self.gain].into_iter().any(|parameter| wanted.slot_for(parameter).is_some())
    }

    fn predict(&self, plan: &mut Draft<'_>, mode: Mode, input: Slot, out: Slot) {
        let trace = match mode {
            Mode::Training => self.trace.clone(),
            _ => Trace::new(&self.config, self.f.is_some(), false, |symbol, shape| {
                plan.temporary(Name(symbol, self.layer + 1), shape)
            }),
        };
        let input_transforms = self.input_transforms(mode);
        let mut map_input = input;
        if let Some(f) = self.f {
            map_input = trace
                .map_input
                .filter(|_| input_transforms.is_empty())
                .unwrap_or_else(|| self.temporary(plan, "inner a", self.config.d_input));
            plan.activate(input, f, map_input, [trace.slope.filter(|_| mode == Mode::Training), None]);
        }
        for (index, [transform, _]) in input_transforms.iter().enumerate() {
            let last = trace.map_input.filter(|_| index + 1 == input_transforms.len());
            let next = last.unwrap_or_else(|| self.temporary(plan, "resized", self.config.map_widths()[0]));
            plan.transform(*transform, &[map_input], &[next]);
            map_input = next;
        }

        // The bias is added by whichever of the map, the norm and the pooling comes last.
        let pooled = self.config.pooled();
        let norm = self.norm(&trace, mode);
        let full = pooled.map_or(out, |_| self.temporary(plan, "unpooled", self.config.map_widths()[1]));
        self.map().predict(plan, self.map_slots(&trace, mode, map_input), trace.map_output.unwrap_or(full));
        if let Some(norm) = norm {
            norm.predict(plan, self.bias.filter(|_| pooled.is_none()), full);
        }
        if let Some(pooled) = pooled {
            let inputs = [&[full], self.bias.as_slice()].concat();
            let outputs = [&[out], trace.switches.as_slice()].concat();
            plan.transform(Transform::Pool(pooled), &inputs, &outputs);
        }
    }

    /// The backward pass of the last prediction. It computes the wanted gradients, and sends the error on to the input
    /// if `sent` gives a slot for that.
    fn backward(&self, plan: &mut Draft<'_>, input: Slot, error: Slot, wanted: &GradientRequest, sent: Option<Slot>) {
        let trace = &self.trace;
        let [input_width, output_width] = self.config.map_widths();
        // The step that has added the bias takes this slot, and writes the bias's gradient.
        let mut bias = wanted.slot_for(self.bias);
        let pooled = self.config.pooled();
        plan.sum_rows(bias.take_if(|_| pooled.is_some()), wanted.factor, error);
        let unpool = |plan: &mut Draft<'_>| {
            let Some(pooled) = pooled else { return error };
            let full = self.temporary(plan, "e unpooled", output_width);
            let inputs = [&[error], trace.switches.as_slice()].concat();
            plan.transform_error(Transform::Unpool(pooled), error, &inputs, &[full]);
            full
        };
        let error = match self.norm(trace, Mode::Training) {
            Some(norm) => norm.backward(plan, [bias.take(), wanted.slot_for(self.gain)], wanted.factor, unpool),
            None => unpool(plan),
        };
        let slots = self.map_slots(trace, Mode::Training, trace.map_input.unwrap_or(input));
        self.map().gradients(plan, slots, [wanted.slot_for(Some(self.weight)), bias], wanted.factor, error);

        let Some(sent) = sent else { return };
        let input_transforms = self.input_transforms(Mode::Training);
        let mut reached = if input_transforms.is_empty() { sent } else { self.temporary(plan, "e seen", input_width) };
        self.map().send_back(plan, slots, reached, error);
        for (index, [_, transpose]) in input_transforms.into_iter().enumerate().rev() {
            let next = if index == 0 { sent } else { self.temporary(plan, "e resized", input_width) };
            plan.transform_error(transpose, reached, &[reached], &[next]);
            reached = next;
        }
        plan.set(sent, sent.gated(trace.slope));
    }

    /// Whether the unit measures each batch's statistics, to update its running statistics.
    pub fn measures(&self) -> bool {
        !self.running.is_empty() && !self.is_frozen
    }

    /// Keeps the statistics of the last prediction, for [`move_statistics`](Self::move_statistics).
    pub fn keep_statistics(&self, plan: &mut Draft<'_>) {
        if self.measures() {
            for (&first, &measured) in self.first_statistics.iter().zip(&self.trace.statistics) {
                plan.set(first, measured);
            }
        }
    }

    /// Applies `running += momentum · (first − running)`, once for each batch. A wrapped module has applied its
    /// momentum already, so its new statistics are copied.
    pub fn move_statistics(&self, plan: &mut Draft<'_>) {
        let momentum = self.config.norm.map_or(1.0, |norm| norm.momentum);
        for (&running, &first) in self.running.iter().zip(&self.first_statistics) {
            if plan.facts().has(first) {
                plan.set(running, Scalar::ONE * (1.0 - momentum) * running + Scalar::ONE * momentum * first);
                plan.forget(first);
            }
        }
    }

    fn map(&self) -> &dyn Map {
        match &self.config.kind {
            LayerKind::Dense => &super::dense::Dense,
            LayerKind::Convolution(convolution) => convolution,
            LayerKind::Module(module) => module,
        }
    }

    fn temporary(&self, plan: &mut Draft<'_>, symbol: &'static str, width: usize) -> Slot {
        plan.temporary(Name(symbol, self.layer + 1), Shape::batch(width))
    }

    /// The resizing and the dropout between the activation and the map, each with its transpose.
    fn input_transforms(&self, mode: Mode) -> Vec<[Transform; 2]> {
        let dropout = Dropout { probability: self.config.dropout, stream: self.stream };
        let drops = dropout.probability > 0.0 && mode != Mode::Inference;
        self.config
            .resize
            .map(|resize| resize.transforms())
            .into_iter()
            .chain(drops.then_some([Transform::Drop(dropout); 2]))
            .collect()
    }

    fn map_slots(&self, trace: &Trace, mode: Mode, input: Slot) -> MapSlots {
        let is_last = self.config.norm.is_none() && self.config.pooled().is_none();
        MapSlots {
            layer: self.layer,
            stream: self.stream,
            input,
            weight: self.weight,
            bias: self.bias.filter(|_| is_last),
            scale: self.config.scale,
            statistics: if let [running] = self.running[..] { Some([running, trace.statistics[0]]) } else { None },
            infers: mode == Mode::Inference || self.is_frozen,
        }
    }

    fn norm(&self, trace: &Trace, mode: Mode) -> Option<Norm> {
        let config = self.config.norm?;
        let channels = self.config.channels();
        let (source, statistics) = match config.kind {
            NormKind::Batch if mode == Mode::Inference || self.is_frozen => (StatisticsSource::Running, &self.running),
            NormKind::Batch => (StatisticsSource::Batch, &trace.statistics),
            _ => (StatisticsSource::Sample, &trace.statistics),
        };
        let pixels = self.config.map_widths()[1] / channels;
        let shape = NormShape { channels, pixels, groups: config.groups(channels), epsilon: config.epsilon };
        let statistics = [statistics[0], statistics[1]];
        Some(Norm { layer: self.layer, shape, source, x: trace.map_output?, statistics, gain: self.gain? })
    }

    /// The forward pass through a chain of units.
    pub fn predict_chain(units: &[Self], plan: &mut Draft<'_>, mode: Mode, mut input: Slot, out: Slot) {
        for (index, unit) in units.iter().enumerate() {
            let next = units.get(index + 1).map_or(out, |next| next.inner_input(plan, mode));
            unit.predict(plan, mode, input, next);
            input = next;
        }
    }

    /// The backward pass through a chain of units. It stops at the lowest unit whose gradients are wanted, unless the
    /// error must reach `sent`.
    pub fn backward_chain(
        units: &[Self],
        plan: &mut Draft<'_>,
        input: Slot,
        mut error: Slot,
        wanted: &GradientRequest,
        sent: Option<Slot>,
    ) {
        let lowest = if sent.is_some() { Some(0) } else { units.iter().position(|unit| unit.is_wanted(wanted)) };
        let Some(lowest) = lowest else { return };
        for (index, unit) in units.iter().enumerate().skip(lowest).rev() {
            let below = if index > lowest { Some(unit.temporary(plan, "inner e", unit.config.d_input)) } else { sent };
            // The input and the slope are recomputed separately, right before each is used, so that neither is held.
            let recompute =
                |plan: &mut Draft<'_>| unit.f.filter(|_| unit.recomputes).map(|f| units[index - 1].recompute(plan, f));
            let input = recompute(plan).map_or(input, |[value, _]| value);
            unit.backward(plan, input, error, wanted, below);
            if let Some((below, [_, slope])) = below.zip(recompute(plan)) {
                plan.set(below, below.gated(slope));
            }
            error = below.unwrap_or(error);
        }
    }

    /// The slot to which the previous unit writes. If this unit's map reads that value unchanged, it is the kept
    /// `map_input`.
    fn inner_input(&self, plan: &mut Draft<'_>, mode: Mode) -> Slot {
        let is_map_input = mode == Mode::Training && self.f.is_none() && self.input_transforms(mode).is_empty();
        self.trace
            .map_input
            .filter(|_| is_map_input)
            .unwrap_or_else(|| self.temporary(plan, "inner z", self.config.d_input))
    }
}
