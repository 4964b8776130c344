//! One map with all that surrounds it: `pool(norm(map(drop(resize(f(x)))))) + b`.

use super::{
    Map, Wiring,
    norm::{Norm, Source},
};
use crate::{
    compute::{
        Dropout, Nonlinearity, Normed, Scalar, Shape, Slot, Transform,
        plan::{Draft, Name, Slots},
    },
    nn::config::{LayerKind, NormKind, Part, UnitConfig},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mode {
    Training,
    /// As in training, but it leaves nothing for the derivatives.
    Preview,
    Inference,
}

/// The gradients that a pass back is to take.
pub(crate) struct Wanted {
    /// Parameters, each with the slot for its gradient.
    pub slots: Vec<(Slot, Slot)>,
    pub factor: Scalar,
}

impl Wanted {
    pub const NONE: Self = Self { slots: Vec::new(), factor: Scalar::ONE };

    /// Where the gradient of this parameter goes.
    pub fn of(&self, parameter: Option<Slot>) -> Option<Slot> {
        self.slots.iter().find(|wanted| Some(wanted.0) == parameter).map(|wanted| wanted.1)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Unit {
    config: UnitConfig,
    layer: usize,
    stream: u64,
    /// A layer's first unit has none, as its state has applied it.
    f: Option<Nonlinearity>,
    weight: Slot,
    bias: Option<Slot>,
    gain: Option<Slot>,
    running: Vec<Slot>,
    /// The statistics of a batch's first pass, until the running ones have moved by them.
    pub first: Vec<Slot>,
    /// Whether it trains as it infers, by running statistics that stay.
    pub is_frozen: bool,
    /// Whether it keeps neither its input nor that slope, since the unit before it can give them again.
    recalls: bool,
    trace: Trace,
}

/// What a prediction leaves for the derivatives.
#[derive(Clone, Debug)]
struct Trace {
    slope: Option<Slot>,
    /// The map's input and output, if they are not the unit's.
    seen: Option<Slot>,
    raw: Option<Slot>,
    statistics: Vec<Slot>,
    switches: Option<Slot>,
}

impl Trace {
    fn new(
        config: &UnitConfig,
        activates: bool,
        is_inner: bool,
        mut slot: impl FnMut(&'static str, Shape) -> Slot,
    ) -> Self {
        let ([seen, raw], prepares) =
            (config.map_widths(), is_inner || activates || config.resize.is_some() || config.dropout > 0.0);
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
            seen: prepares.then(|| slot("seen", Shape::batch(seen))),
            raw: config.norm.map(|_| slot("x", Shape::batch(raw))),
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
    /// Unit number `unit` of a layer, which holds these parameters. `previous` is the unit whose output it takes.
    pub fn new(
        config: &UnitConfig,
        [layer, unit]: [usize; 2],
        previous: Option<&UnitConfig>,
        parameters: &[(Part, Slot)],
        slots: &mut Slots,
    ) -> Self {
        let part = |part: Part| parameters.iter().find(|own| own.0 == part).map(|own| own.1);
        let running: Vec<Slot> = parameters.iter().filter(|own| own.0.is_statistic()).map(|own| own.1).collect();
        let f = Some(config.nonlinearity()).filter(|&f| unit > 0 && f != Nonlinearity::IDENTITY);
        let ends_in_norm = previous.is_some_and(|previous| previous.norm.is_some() && previous.pooled().is_none());
        let recalls = ends_in_norm && f.is_some() && config.resize.is_none() && config.dropout == 0.0;
        Self {
            config: config.clone(),
            layer,
            stream: (layer as u64) << 32 | unit as u64,
            f,
            weight: part(Part::Weight).expect("every unit has W"),
            bias: part(Part::Bias),
            gain: part(Part::Gain),
            first: running
                .iter()
                .map(|own| slots.named(Name("first statistics", layer + 1), slots.shapes()[own.index()]))
                .collect(),
            running,
            is_frozen: false,
            recalls,
            trace: Trace::new(config, f.is_some() && !recalls, previous.is_some() && !recalls, |symbol, shape| {
                slots.named(Name(symbol, layer + 1), shape)
            }),
        }
    }

    /// Whether its derivatives need a prediction before them.
    pub fn leaves_trace(&self) -> bool {
        self.trace.seen.or(self.trace.raw).or(self.trace.switches).is_some()
    }

    /// `f` and `f′` of the last prediction of a unit that ends in a norm.
    fn recall(&self, plan: &mut Draft<'_>, f: Nonlinearity) -> [Slot; 2] {
        let out = self.temporary(plan, "inner z", self.config.map_widths()[1]);
        self.norm(&self.trace, Mode::Training).expect("it ends in a norm").apply(plan, self.bias, out);
        plan.activated(out, f, self.layer + 1)
    }

    fn is_wanted(&self, wanted: &Wanted) -> bool {
        [Some(self.weight), self.bias, self.gain].into_iter().any(|parameter| wanted.of(parameter).is_some())
    }

    fn predict(&self, plan: &mut Draft<'_>, mode: Mode, input: Slot, out: Slot) {
        let trace = match mode {
            Mode::Training => self.trace.clone(),
            _ => Trace::new(&self.config, self.f.is_some(), false, |symbol, shape| {
                plan.temporary(Name(symbol, self.layer + 1), shape)
            }),
        };
        let (mut seen, before) = (input, self.before(mode));
        if let Some(f) = self.f {
            seen = trace
                .seen
                .filter(|_| before.is_empty())
                .unwrap_or_else(|| self.temporary(plan, "inner a", self.config.d_input));
            plan.activate(input, f, seen, [trace.slope.filter(|_| mode == Mode::Training), None]);
        }
        for (index, [transform, _]) in before.iter().enumerate() {
            let last = trace.seen.filter(|_| index + 1 == before.len());
            let next = last.unwrap_or_else(|| self.temporary(plan, "resized", self.config.map_widths()[0]));
            plan.transform(*transform, &[seen], &[next]);
            seen = next;
        }

        // The last step adds the bias.
        let (pooled, norm) = (self.config.pooled(), self.norm(&trace, mode));
        let full = pooled.map_or(out, |_| self.temporary(plan, "unpooled", self.config.map_widths()[1]));
        self.map().predict(plan, self.wiring(&trace, mode, seen), trace.raw.unwrap_or(full));
        if let Some(norm) = norm {
            norm.predict(plan, self.bias.filter(|_| pooled.is_none()), full);
        }
        if let Some(pooled) = pooled {
            let [inputs, outputs] =
                [(full, self.bias), (out, trace.switches)].map(|(slot, other)| [&[slot], other.as_slice()].concat());
            plan.transform(Transform::Pool(pooled), &inputs, &outputs);
        }
    }

    /// Takes the wanted gradients at the last prediction, and sends the error on to the input if there is a slot for that.
    fn back(&self, plan: &mut Draft<'_>, input: Slot, error: Slot, wanted: &Wanted, sent: Option<Slot>) {
        let (trace, [seen_width, full_width], mut bias) = (&self.trace, self.config.map_widths(), wanted.of(self.bias));
        let pooled = self.config.pooled();
        plan.sum_rows(bias.take_if(|_| pooled.is_some()), wanted.factor, error);
        let unpool = |plan: &mut Draft<'_>| {
            let Some(pooled) = pooled else { return error };
            let (full, inputs) =
                (self.temporary(plan, "e unpooled", full_width), [&[error], trace.switches.as_slice()].concat());
            plan.transform_error(Transform::Unpool(pooled), error, &inputs, &[full]);
            full
        };
        let error = match self.norm(trace, Mode::Training) {
            Some(norm) => norm.back(plan, [bias.take(), wanted.of(self.gain)], wanted.factor, unpool),
            None => unpool(plan),
        };
        let at = self.wiring(trace, Mode::Training, trace.seen.unwrap_or(input));
        self.map().gradients(plan, at, [wanted.of(Some(self.weight)), bias], wanted.factor, error);

        let Some(sent) = sent else { return };
        let before = self.before(Mode::Training);
        let mut reached = if before.is_empty() { sent } else { self.temporary(plan, "e seen", seen_width) };
        self.map().send_back(plan, at, reached, error);
        for (index, [_, transpose]) in before.into_iter().enumerate().rev() {
            let next = if index == 0 { sent } else { self.temporary(plan, "e resized", seen_width) };
            plan.transform_error(transpose, reached, &[reached], &[next]);
            reached = next;
        }
        plan.set(sent, sent.gated(trace.slope));
    }

    /// Whether its running statistics follow the batches.
    pub fn measures(&self) -> bool {
        !self.running.is_empty() && !self.is_frozen
    }

    /// Keeps the statistics of the last prediction, for [`move_statistics`](Self::move_statistics).
    pub fn keep_statistics(&self, plan: &mut Draft<'_>) {
        let kept = self.first.iter().zip(&self.trace.statistics).filter(|_| self.measures());
        kept.for_each(|(&first, &measured)| plan.set(first, measured));
    }

    /// `running += momentum · (first − running)`, once for each batch. A wrapped module has applied its own momentum.
    pub fn move_statistics(&self, plan: &mut Draft<'_>) {
        let momentum = self.config.norm.map_or(1.0, |norm| norm.momentum);
        for (&running, &first) in self.running.iter().zip(&self.first) {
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

    /// What lies between the activation and the map, each with its transpose.
    fn before(&self, mode: Mode) -> Vec<[Transform; 2]> {
        let dropout = Dropout { probability: self.config.dropout, stream: self.stream };
        let drops = dropout.probability > 0.0 && mode != Mode::Inference;
        self.config
            .resize
            .map(|resize| resize.transforms())
            .into_iter()
            .chain(drops.then_some([Transform::Drop(dropout); 2]))
            .collect()
    }

    fn wiring(&self, trace: &Trace, mode: Mode, input: Slot) -> Wiring {
        let is_last = self.config.norm.is_none() && self.config.pooled().is_none();
        Wiring {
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
        let (config, channels) = (self.config.norm?, self.config.channels());
        let (source, statistics) = match config.kind {
            NormKind::Batch if mode == Mode::Inference || self.is_frozen => (Source::Running, &self.running),
            NormKind::Batch => (Source::Batch, &trace.statistics),
            _ => (Source::Sample, &trace.statistics),
        };
        let pixels = self.config.map_widths()[1] / channels;
        let shape = Normed { channels, pixels, groups: config.groups(channels), epsilon: config.epsilon };
        let statistics = [statistics[0], statistics[1]];
        Some(Norm { layer: self.layer, shape, source, x: trace.raw?, statistics, gain: self.gain? })
    }

    /// Units in a row: the prediction of the last.
    pub fn predict_all(units: &[Self], plan: &mut Draft<'_>, mode: Mode, mut input: Slot, out: Slot) {
        for (index, unit) in units.iter().enumerate() {
            let next = units.get(index + 1).map_or(out, |next| next.inner_input(plan, mode));
            unit.predict(plan, mode, input, next);
            input = next;
        }
    }

    /// [`back`](Self::back) through units in a row, as far as it is needed.
    pub fn back_all(
        units: &[Self],
        plan: &mut Draft<'_>,
        input: Slot,
        mut error: Slot,
        wanted: &Wanted,
        sent: Option<Slot>,
    ) {
        let lowest = if sent.is_some() { Some(0) } else { units.iter().position(|unit| unit.is_wanted(wanted)) };
        let Some(lowest) = lowest else { return };
        for (index, unit) in units.iter().enumerate().skip(lowest).rev() {
            let below = if index > lowest { Some(unit.temporary(plan, "inner e", unit.config.d_input)) } else { sent };
            // Each is recalled by itself, right where it is used.
            let recall =
                |plan: &mut Draft<'_>| unit.f.filter(|_| unit.recalls).map(|f| units[index - 1].recall(plan, f));
            let input = recall(plan).map_or(input, |[value, _]| value);
            unit.back(plan, input, error, wanted, below);
            if let Some((below, [_, slope])) = below.zip(recall(plan)) {
                plan.set(below, below.gated(slope));
            }
            error = below.unwrap_or(error);
        }
    }

    /// Where the unit before it writes. If its map sees that as it is, it is kept as the trace.
    fn inner_input(&self, plan: &mut Draft<'_>, mode: Mode) -> Slot {
        let is_seen = mode == Mode::Training && self.f.is_none() && self.before(mode).is_empty();
        self.trace.seen.filter(|_| is_seen).unwrap_or_else(|| self.temporary(plan, "inner z", self.config.d_input))
    }
}
