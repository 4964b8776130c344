//! What the first step finds out about a model's graph.
//!
//! Burn does not show a graph, but a `backward` uses up what it passes through. So two ends share a tensor that is not
//! a state exactly if the later one's gradient depends on whether the earlier one ran backward. A probe runs each end
//! backward as soon as it exists, and so never holds the whole graph.

use burn::{module::AutodiffModule, module::ParamId, prelude::*, tensor::backend::AutodiffBackend};

use super::{
    MarkedRuleConfig,
    flat::{Flat, leaf},
    geometry::{Layout, Reading},
    original::Original,
    task::Task,
};
use crate::{
    Result,
    compute::{self, graph},
    pc::train::Warning,
};

/// The share by which two probes may differ, as sums on a GPU are not always taken in the same order.
const SLACK: f64 = 1e-3;

#[derive(Clone, Debug)]
pub(super) struct Survey {
    /// Each gene's id, and whether it learns. Another model needs another survey.
    pub subject: Vec<(ParamId, bool)>,
    /// The numbers of the genes that are running statistics.
    pub statistics: Vec<usize>,
    pub warnings: Vec<Warning>,
    /// Whether each block may run backward at its mark.
    pub is_separable: bool,
    /// From the first mark to each output, if its shape can be told from the mark's, and every mark can predict it.
    pub readings: Option<Vec<Reading>>,
}

/// What one end's `backward` reached: a mark's, or that of all outputs.
#[derive(Default)]
struct Reached {
    /// Genes, each with the sum of its gradient's squares.
    parameters: Vec<(usize, f64)>,
    states: Vec<usize>,
}

impl Reached {
    fn has(&self, gene: usize) -> bool {
        self.parameters.iter().any(|own| own.0 == gene)
    }

    fn agrees(&self, other: &Self) -> bool {
        let close =
            |(own, other): (&(usize, f64), &(usize, f64))| own.0 == other.0 && (own.1 - other.1).abs() <= SLACK * own.1;
        self.parameters.len() == other.parameters.len() && self.parameters.iter().zip(&other.parameters).all(close)
    }
}

#[derive(Default)]
struct Probe {
    /// For each mark and then for the outputs, if they were chosen.
    ends: Vec<Option<Reached>>,
    layouts: Vec<Layout>,
    outputs: Vec<Vec<usize>>,
    has_series: bool,
}

pub(super) fn subject<A: AutodiffBackend, M>(original: &Original<A, M>) -> Vec<(ParamId, bool)> {
    original.template.parameters().iter().map(|gene| (gene.id, gene.trainable)).collect()
}

impl Survey {
    pub fn new<A: AutodiffBackend, M: AutodiffModule<A>>(
        task: &Task<'_, A, M>,
        original: &Original<A, M>,
        config: &MarkedRuleConfig,
    ) -> Result<Self> {
        let probe = |is_chosen: &dyn Fn(usize) -> bool| {
            graph::forward_only::<A, _>(&task.device, || probe(task, original, is_chosen))
        };
        let Probe { ends, layouts, outputs, has_series } = probe(&|_| true)?;
        let (all, marks): (Vec<Reached>, _) = (ends.into_iter().flatten().collect(), layouts.len());
        let alone = probe(&|end| end == marks)?.ends.pop().flatten().unwrap_or_default();

        // Of any two ends, the later has a bit in its number that the earlier lacks.
        let mut is_separable = config.may_stream() && !has_series;
        for bit in 0..=marks.ilog2() {
            is_separable = is_separable && {
                let ends = probe(&|end| end >> bit & 1 == 1)?.ends;
                ends.iter().zip(&all).all(|(own, all)| own.as_ref().is_none_or(|own| own.agrees(all)))
            };
        }
        let reading = |output: &Vec<usize>| {
            let first = Reading::new(&layouts[0], output).filter(|own| own.foresee(&layouts[0]).is_some());
            first.filter(|_| layouts.iter().all(|layout| Reading::new(layout, output).is_some()))
        };
        Ok(Self {
            subject: subject(original),
            statistics: original.template.find_statistics(),
            warnings: warnings(&all, &alone),
            is_separable,
            readings: outputs.iter().map(reading).collect(),
        })
    }
}

/// `alone` is what the outputs reach if no mark has run backward.
fn warnings(all: &[Reached], alone: &Reached) -> Vec<Warning> {
    let (output, marks) = all.split_last().expect("the outputs are an end");
    let is_bypassed = |mark: &Reached| {
        mark.states.is_empty() && mark.parameters.iter().any(|&(gene, _)| alone.has(gene) && !output.has(gene))
    };
    let bypassed = marks.iter().position(is_bypassed).map(|mark| Warning {
        symptom: format!(
            "a path from below mark {mark} reaches the output round every mark, and so learns by plain backprop"
        ),
        advice: "go on with what `mark` returns, and mark a residual block after its sum: `x = states.mark(x + f(x))`"
            .into(),
    });
    let mut is_used = vec![false; marks.len()];
    all.iter().chain([alone]).flat_map(|end| &end.states).for_each(|&state| is_used[state] = true);
    let unused = is_used.iter().position(|&is_used| !is_used).filter(|_| bypassed.is_none()).map(|mark| Warning {
        symptom: format!("nothing depends on the state of mark {mark}"),
        advice: "go on with what `mark` returns".into(),
    });
    bypassed.into_iter().chain(unused).collect()
}

fn probe<A: AutodiffBackend, M: AutodiffModule<A>>(
    task: &Task<'_, A, M>,
    original: &Original<A, M>,
    is_chosen: impl Fn(usize) -> bool,
) -> Result<Probe> {
    let (model, mut states, mut probe) = (original.copy(true), Vec::<Tensor<A, 1>>::new(), Probe::default());
    let reach = |ends: Vec<Flat<A>>, states: &[Tensor<A, 1>]| {
        let seeds = ends.into_iter().map(|end| (end.values.clone(), end.values.inner() + 1.0));
        let (mut found, mut gradients) = (graph::backward_from_all(seeds.collect()), original.no_gradients());
        original.gather(&model, &mut found, &mut gradients);
        let size = |(gene, gradient): (usize, Option<Tensor<_, 1>>)| {
            Some((gene, compute::to_f64s(gradient?.square().sum())[0]))
        };
        Reached {
            parameters: gradients.into_iter().enumerate().filter_map(size).collect(),
            states: (0..states.len()).filter(|&state| states[state].grad(&found).is_some()).collect(),
        }
    };
    // Only a `backward` within its graph frees a block that was not chosen. Burn loses track of a graph's first leaf
    // when graphs merge, so each block's handle is made from its state before the block runs.
    let mut handles = Vec::<Tensor<A, 1>>::new();
    let outputs = task.run(&model, &mut |index, config, prediction| {
        if let Some(before) = index.checked_sub(2).filter(|_| !is_chosen(index - 1)) {
            handles[before].backward();
        }
        probe.layouts.push(Layout::new(&prediction.shape, config.features));
        probe.has_series |= config.series.is_some();
        let state = leaf(prediction.values.clone().inner(), true);
        probe.ends.push(is_chosen(index).then(|| reach(vec![prediction], &states)));
        states.push(state.clone());
        handles.push(state.clone().sum());
        Ok(state)
    })?;
    probe.outputs = outputs.iter().map(|output| output.shape.clone()).collect();
    probe.ends.push(is_chosen(states.len()).then(|| reach(outputs, &states)));
    Ok(probe)
}
