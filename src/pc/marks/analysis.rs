//! What the first step finds out about a model's graph.
//!
//! The ends of the graph are the marks' predictions and the outputs. Burn does not show a graph, but a `backward` uses
//! up what it passes through. So two ends share a tensor that is not a state exactly if the later one's gradient depends
//! on whether the earlier one ran backward. A probe runs each end backward as soon as it exists, and so never holds the
//! whole graph.

use burn::{
    module::{AutodiffModule, ParamId},
    prelude::*,
    tensor::backend::AutodiffBackend,
};

use super::{
    callbacks::Callbacks,
    config::MarkedRuleConfig,
    cuts::{self, Block, MarkName},
    flat::{Flat, Inner, leaf},
    geometry::{Layout, Projection},
    record::MarkedRuleRecord,
    segments::{self, Cut, CutRequest, Place},
    tower::{Tower, TowerShape},
};
use crate::{
    Error, Result,
    compute::{self, graph},
    nn::{
        config::DirectFeedback,
        parameters::{Form, ParameterInfo, Template},
    },
    pc::train::Warning,
};

/// The share by which two probes may differ, as sums on a GPU are not always taken in the same order.
const TOLERANCE: f64 = 1e-3;

#[derive(Debug, Default)]
pub(super) struct GraphAnalysis {
    /// The rule's settings, with the inference steps that suit the cuts.
    pub config: MarkedRuleConfig,
    /// The marks that are used, if not all are.
    pub cuts: Option<Vec<Cut>>,
    pub towers: Vec<Tower>,
    /// Each parameter's id, and whether it is trainable.
    parameters: Vec<(ParamId, bool)>,
    /// The indices of the running statistics among the model's tensors.
    pub statistics: Vec<usize>,
    pub warnings: Vec<Warning>,
    /// The marks that do not cut the graph, because nothing above them can adapt.
    pub uncut: Vec<MarkName>,
    /// Whether each block may run backward at its mark.
    pub is_separable: bool,
    /// From the first mark to each output, if its shape can be told from the mark's, and each mark that is used can predict it.
    pub projections: Option<Vec<Projection>>,
}

impl GraphAnalysis {
    pub fn new<A: AutodiffBackend, M: AutodiffModule<A>>(
        callbacks: &Callbacks<'_, A, M>,
        template: &Template<A, M>,
        config: &MarkedRuleConfig,
        record: &MarkedRuleRecord<Inner<A>>,
    ) -> Result<Self> {
        let analysis = Self {
            config: *config,
            parameters: identities(template.parameters()),
            statistics: template.find_statistics(),
            ..Self::default()
        };
        if config.is_backprop() {
            return Ok(analysis);
        }
        let probe = |selection: Selection<'_>| {
            graph::forward_only::<A, _>(&callbacks.device, || probe(callbacks, template, selection))
        };
        let past = Past {
            cuts: record.cuts.as_deref(),
            has_begun: record.steps > 0 || !record.feedback.is_empty(),
            allows_towers: callbacks.head.is_none() && record.feedback.is_empty(),
        };
        let mut analysis = analysis.complete(&probe, template.parameters(), past)?;
        for cut in analysis.cuts.iter().flatten() {
            if let Some(shape) = cut.tower {
                analysis.towers.push(Tower::new::<Inner<A>>(cut.mark, shape, config.seed, &callbacks.device)?);
            }
        }
        Ok(analysis)
    }

    /// Whether the mark with this index is used. Each such mark has a readout.
    pub fn uses(&self, mark: usize) -> bool {
        self.cuts.as_ref().is_none_or(|cuts| cuts.iter().any(|cut| cut.mark == mark))
    }

    /// Whether it still holds for a model with these parameters. Another model, or freezing, needs another analysis.
    pub fn describes(&self, parameters: &[ParameterInfo]) -> bool {
        self.parameters == identities(parameters)
    }

    fn complete(mut self, probe: RunProbe<'_>, parameters: &[ParameterInfo], past: Past<'_>) -> Result<Self> {
        let everything = probe(Selection { ends: &|_| true, output: None, uncut: &[] })?;
        let marks = everything.names.len();
        let outputs_alone = |output: Option<usize>| -> Result<Reached> {
            let mut ends = probe(Selection { ends: &|end| end == marks, output, uncut: &[] })?.ends;
            Ok(ends.pop().flatten().unwrap_or_default())
        };
        let ends: Vec<Reached> = everything.ends.iter().flatten().cloned().collect();
        let alone = outputs_alone(None)?;
        self.warnings = warnings(&ends, &alone);

        if self.config.chosen_direct() != DirectFeedback::None {
            let mut heads = Vec::new();
            for (index, shape) in everything.outputs.iter().enumerate() {
                let reached = if everything.outputs.len() == 1 { alone.clone() } else { outputs_alone(Some(index))? };
                let mut head = reached.block(parameters);
                // An output that no readout predicts, such as a penalty, is no head of that state.
                head.inputs.retain(|&mark| {
                    everything.layouts.get(mark).is_some_and(|layout| Projection::new(layout, shape).is_some())
                });
                heads.push(head);
            }
            let blocks: Vec<Block> = ends[..marks].iter().map(|end| end.block(parameters)).collect();
            let uncut = cuts::uncut_marks(&blocks, &heads);
            self.uncut = uncut.into_iter().map(|mark| everything.names[mark]).collect();
        }

        if uses_all_marks(self.config.chosen_cuts(), &everything, past) {
            self.is_separable = self.config.may_stream()
                && !everything.has_series()
                && is_separable(probe, &everything, &self.uncut, Reached::agrees)?;
        } else {
            self.divide(probe, &everything, past)?;
        }
        let used: Vec<usize> = (0..marks).filter(|&mark| self.uses(mark)).collect();
        if !used.is_empty() && used.iter().all(|&mark| self.uncut.contains(&everything.names[mark])) {
            self.warnings.push(Warning {
                symptom: "no mark has a layer above it that can adapt, so the model learns by plain backprop".into(),
                advice: "add a mark below the last layer that learns, or let the head learn".into(),
            });
        }

        self.projections =
            everything.outputs.iter().map(|output| projection(&everything.layouts, &used, output)).collect();
        Ok(self)
    }

    /// Chooses the cuts, and finds out whether each segment may run backward at its cut.
    fn divide(&mut self, probe: RunProbe<'_>, everything: &Probe, past: Past<'_>) -> Result<()> {
        if everything.has_series() {
            return Err(Error::other("the marks of a series cannot be divided into segments. Leave the cuts unset"));
        }
        // If no blocks share a tensor and no state crosses a cut, no segments share one. A probe of whole segments
        // would hold several of them at once.
        let shares_nothing =
            is_separable(probe, everything, &[], |some, all| some.agrees(all) && some.states == all.states)?;
        let mut ends = everything.ends.clone();
        if !shares_nothing {
            // An end hides the states below a shared tensor from later ends, so each has to run alone.
            for (end, reached) in ends.iter_mut().enumerate() {
                *reached = probe(Selection { ends: &|other| other == end, output: None, uncut: &[] })?.ends[end].take();
            }
        }
        let place = |mark: usize| Place {
            size: everything.layouts[mark].shape().iter().product(),
            is_crossed: ends[mark + 1..].iter().flatten().flat_map(|end| &end.states).any(|&state| state < mark),
            is_frozen: self.uncut.contains(&everything.names[mark]),
        };
        let places: Vec<Place> = (0..everything.names.len()).map(place).collect();
        let request = self.config.chosen_cuts();
        self.cuts = Some(choose_cuts(request, everything, &places, past)?);
        self.config = self.config.for_segments();
        // Unasked, only a plain chain frees its graphs. An encoder-decoder's output cannot be foreseen.
        let is_blocked = |mark: usize| places[mark].is_crossed && (request.is_none() || self.uses(mark));
        self.is_separable = self.config.may_stream() && shares_nothing && !(0..places.len()).any(is_blocked);
        Ok(())
    }
}

/// What the rule's record has already decided.
#[derive(Clone, Copy)]
struct Past<'a> {
    cuts: Option<&'a [Cut]>,
    /// Whether it has steps or readouts. Without cuts, those were for every mark.
    has_begun: bool,
    allows_towers: bool,
}

fn uses_all_marks(request: Option<CutRequest>, everything: &Probe, past: Past<'_>) -> bool {
    let is_flat = everything.layouts.iter().all(|layout| layout.shape().len() <= 2);
    let by_default = past.has_begun || is_flat || everything.has_series();
    past.cuts.is_none() && request.map_or(by_default, |cuts| cuts == CutRequest::All)
}

/// The cuts of the record, or else new ones with their towers.
fn choose_cuts(request: Option<CutRequest>, everything: &Probe, places: &[Place], past: Past<'_>) -> Result<Vec<Cut>> {
    let layouts = &everything.layouts;
    if let Some(cuts) = past.cuts {
        segments::check_kept(request, cuts, places.len())?;
        return Ok(cuts.to_vec());
    }
    let first_image = layouts.iter().find(|layout| layout.image().is_some()).filter(|_| past.allows_towers);
    let tower = |mark: usize| TowerShape::new(&layouts[mark], first_image?, &everything.outputs);
    let cut = |mark: usize| Cut { mark, tower: tower(mark) };
    Ok(segments::choose(request, places)?.into_iter().map(cut).collect())
}

fn identities(parameters: &[ParameterInfo]) -> Vec<(ParamId, bool)> {
    parameters.iter().map(|info| (info.id, info.trainable)).collect()
}

/// Whether no two ends share a tensor. `everything` is the probe of all ends in which all marks cut the graph.
fn is_separable(
    probe: RunProbe<'_>,
    everything: &Probe,
    uncut: &[MarkName],
    agree: fn(&Reached, &Reached) -> bool,
) -> Result<bool> {
    let all = match uncut {
        [] => everything.ends.clone(),
        _ => probe(Selection { ends: &|_| true, output: None, uncut })?.ends,
    };
    // Of any two ends, the later has a bit in its number that the earlier lacks.
    for bit in 0..all.len().next_power_of_two().ilog2() {
        let some = probe(Selection { ends: &|end| end >> bit & 1 == 1, output: None, uncut })?.ends;
        let mut pairs = some.iter().zip(&all).filter_map(|(some, all)| some.as_ref().zip(all.as_ref()));
        if !pairs.all(|(some, all)| agree(some, all)) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The projection from the first mark to an output, if it foresees the output's shape and each used mark has one.
fn projection(layouts: &[Layout], used: &[usize], output: &[usize]) -> Option<Projection> {
    let first = Projection::new(&layouts[0], output)?;
    first.foresee(&layouts[0])?;
    used.iter().all(|&mark| Projection::new(&layouts[mark], output).is_some()).then_some(first)
}

/// `ends` holds what each mark and then the outputs reach, and `alone` what the outputs reach if no mark has run backward.
fn warnings(ends: &[Reached], alone: &Reached) -> Vec<Warning> {
    let (output, marks) = ends.split_last().expect("the outputs are an end");
    let is_bypassed = |mark: &Reached| {
        mark.states.is_empty() && mark.parameters.iter().any(|&(index, _)| alone.has(index) && !output.has(index))
    };
    if let Some(mark) = marks.iter().position(is_bypassed) {
        return vec![Warning {
            symptom: format!(
                "a path from below mark {mark} reaches the output round every mark, and so learns by plain backprop"
            ),
            advice:
                "go on with what `mark` returns, and mark a residual block after its sum: `x = states.mark(x + f(x))`"
                    .into(),
        }];
    }
    let is_used = |mark: usize| ends.iter().chain([alone]).any(|end| end.states.contains(&mark));
    match (0..marks.len()).find(|&mark| !is_used(mark)) {
        Some(mark) => vec![Warning {
            symptom: format!("nothing depends on the state of mark {mark}"),
            advice: "go on with what `mark` returns".into(),
        }],
        None => Vec::new(),
    }
}

/// What the `backward` from one end has reached.
#[derive(Clone, Default)]
struct Reached {
    /// The index of each parameter, with the sum of the squares of its gradient.
    parameters: Vec<(usize, f64)>,
    states: Vec<usize>,
}

impl Reached {
    fn has(&self, parameter: usize) -> bool {
        self.parameters.iter().any(|&(index, _)| index == parameter)
    }

    fn agrees(&self, other: &Self) -> bool {
        let is_close = |(&(index, size), &(other_index, other_size)): (&(usize, f64), &(usize, f64))| {
            index == other_index && (size - other_size).abs() <= TOLERANCE * size
        };
        self.parameters.len() == other.parameters.len() && self.parameters.iter().zip(&other.parameters).all(is_close)
    }

    fn block(&self, parameters: &[ParameterInfo]) -> Block {
        // A bias or a norm's gain cannot make up for a frozen matrix beside it.
        let needs_matrix = parameters.iter().any(|info| !info.trainable && info.shape.len() > 1);
        let adapts = self.parameters.iter().any(|&(index, _)| !needs_matrix || parameters[index].shape.len() > 1);
        Block { inputs: self.states.clone(), adapts }
    }
}

type RunProbe<'a> = &'a dyn Fn(Selection<'_>) -> Result<Probe>;

/// What a probe runs backward.
#[derive(Clone, Copy)]
struct Selection<'a> {
    /// Chooses among the ends, which are the marks that cut the graph and then the outputs as one.
    ends: &'a dyn Fn(usize) -> bool,
    /// The only output that belongs to the last end, if not all do.
    output: Option<usize>,
    uncut: &'a [MarkName],
}

#[derive(Default)]
struct Probe {
    /// What each end has reached, if it was chosen.
    ends: Vec<Option<Reached>>,
    names: Vec<MarkName>,
    layouts: Vec<Layout>,
    /// The shape of each output.
    outputs: Vec<Vec<usize>>,
}

impl Probe {
    fn has_series(&self) -> bool {
        self.names.iter().any(|name| matches!(name, MarkName::Series(_)))
    }
}

fn probe<A: AutodiffBackend, M: AutodiffModule<A>>(
    callbacks: &Callbacks<'_, A, M>,
    template: &Template<A, M>,
    selection: Selection<'_>,
) -> Result<Probe> {
    let model = template.copy(Form::Leaves);
    let reach = |ends: Vec<Flat<A>>, states: &[Tensor<A, 1>]| {
        let seeds = ends.into_iter().map(|end| (end.values.clone(), end.values.inner() + 1.0));
        let mut found = graph::backward_from_all(seeds.collect());
        let mut reached = Reached::default();
        for (index, gradient) in template.gradients(&model, &mut found).into_iter().enumerate() {
            if let Some(gradient) = gradient {
                reached.parameters.push((index, compute::to_f64s(gradient.square().sum())[0]));
            }
        }
        reached.states = (0..states.len()).filter(|&state| states[state].grad(&found).is_some()).collect();
        reached
    };

    let is_chosen = selection.ends;
    let mut probe = Probe::default();
    let mut states = Vec::<Tensor<A, 1>>::new();
    // Only a `backward` within its graph frees a block that was not chosen. Burn loses track of a graph's first leaf
    // when graphs merge, so each block's handle is made from its state before the block runs.
    let mut handles = Vec::<Tensor<A, 1>>::new();
    let mut outputs = callbacks.run(&model, &mut |mark, prediction| {
        if selection.uncut.contains(&mark.name) {
            return Ok(prediction.values);
        }
        let end = states.len();
        if end >= 2 && !is_chosen(end - 1) {
            handles[end - 2].backward();
        }
        probe.names.push(mark.name);
        probe.layouts.push(Layout::new(&prediction.shape, mark.config.features));
        let state: Tensor<A, 1> = leaf(prediction.values.clone().inner(), true);
        probe.ends.push(if is_chosen(end) { Some(reach(vec![prediction], &states)) } else { None });
        states.push(state.clone());
        handles.push(state.clone().sum());
        Ok(state)
    })?;
    probe.outputs = outputs.iter().map(|output| output.shape.clone()).collect();
    if let Some(index) = selection.output {
        outputs = vec![outputs.swap_remove(index)];
    }
    probe.ends.push(if is_chosen(states.len()) { Some(reach(outputs, &states)) } else { None });
    Ok(probe)
}
