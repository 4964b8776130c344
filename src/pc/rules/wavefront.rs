//! The wavefront: the phases of a primed step, in an order in which memory does not grow with depth.
//!
//! After T settling steps an error depends only on the T blocks above it. So a block can learn, and give up its memory,
//! once the forward pass is that far past it. Every value is the same as with all layers side by side.

use std::ops::Range;

use super::{Phase, PlanOptions, frozen_top, schedule};
use crate::{
    Result,
    compute::{
        Scalar, Slot,
        plan::{Draft, Name},
    },
    nn::{config::DirectFeedback, wiring::Net},
    pc::config::{InferenceConfig, Order, WeightUpdates},
};

/// A wavefront is one plan, which would grow without bound with the number of settling steps.
const MAX_STEPS: usize = 8;

/// A whole training step as one plan. It follows a reset, and the writing of the input and the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::pc) struct Wavefront {
    /// T, the number of settling steps.
    steps: usize,
    /// Whether each hidden error leaves the sum of its squares behind, so that the energy can be read afterwards.
    keeps_energies: bool,
    /// The states at both ends of the layers that take the step. Only a rank of a pipeline leaves any out.
    ends: [usize; 2],
}

impl Wavefront {
    /// The wavefront of a step with these settings. The error says why such a step needs all layers side by side.
    pub fn new(net: &Net, options: &PlanOptions, inference: &InferenceConfig) -> Result<Self, &'static str> {
        let obstacles = [
            (net.direct != DirectFeedback::Primed, "only under `primed` can a layer learn before the output is known"),
            (inference.order != Order::Parallel, "the states do not settle in parallel"),
            (inference.updates != WeightUpdates::AfterSettling, "the weights are not updated after settling"),
            (inference.tolerance.is_some(), "a tolerance needs the energy of all layers"),
            (
                inference.nudging.is_some() || inference.noise > 0.0 || inference.lagrangian.is_some(),
                "settling has nudging, noise or multipliers",
            ),
            (net.layers.iter().any(|layer| layer.reverse.is_some()), "a layer has a reverse"),
            (frozen_top::highest_learner(net, options).is_some(), "the top layers are frozen"),
            (options.is_spread, "the ranks average all gradients in one message"),
            (inference.steps > MAX_STEPS, "there are too many settling steps"),
            (
                block_starts(net).count() - 1 <= inference.steps,
                "settling carries the output's error to the first layer",
            ),
        ];
        match obstacles.into_iter().find(|&(applies, _)| applies) {
            Some((_, reason)) => Err(reason),
            None => Ok(Self { steps: inference.steps, keeps_energies: false, ends: [0, net.depth()] }),
        }
    }

    /// The same step, after which the energy can be read.
    pub fn keeping_energies(self) -> Self {
        Self { keeps_energies: true, ..self }
    }

    /// The step of these layers alone, whose input state is given. They must be whole blocks, and T must be 0.
    pub fn within(self, layers: Range<usize>) -> Self {
        Self { ends: [layers.start, layers.end], ..self }
    }

    /// The layers that take the step.
    pub fn layers(self) -> Range<usize> {
        self.ends[0]..self.ends[1]
    }

    /// In wave p, block p goes forward, block p − t takes settling step t, and block p − T learns.
    pub(super) fn append(self, plan: &mut Draft<'_>, net: &Net, options: &PlanOptions) -> Result<()> {
        let run = |plan: &mut Draft<'_>, phases: &[Phase]| -> Result<()> {
            phases.iter().try_for_each(|phase| phase.append(plan, net, options))
        };
        let mut blocks = blocks(net);
        blocks.retain(|block| self.layers().contains(&block.start));
        run(plan, &schedule::clamping_phases(net, self.ends[0]))?;
        for wave in 0..blocks.len() + self.steps {
            let behind = |distance: usize| wave.checked_sub(distance).and_then(|index| blocks.get(index)).cloned();
            if let Some(layers) = behind(0) {
                let phases = [Phase::Initialize, Phase::Errors, Phase::Direct, Phase::Errors];
                run(plan, &phases.map(|phase| phase(layers.clone())))?;
            }
            for layers in (1..=self.steps).filter_map(behind) {
                run(plan, &[Phase::UpdateStates(layers.start + 1..layers.end + 1), Phase::Errors(layers)])?;
            }
            if let Some(layers) = behind(self.steps) {
                if self.keeps_energies {
                    keep_energies(plan, net, layers.clone());
                }
                run(plan, &[Phase::UpdateWeights(layers)])?;
            }
            plan.fence();
        }
        plan.recycle(&kept_slots(net, self.layers()));
        Ok(())
    }
}

/// The states at which a block starts, from the top down: the cuts that no skip passes over.
fn block_starts(net: &Net) -> impl Iterator<Item = usize> {
    let mut lowest_input = usize::MAX;
    (0..net.depth()).rev().filter(move |&state| {
        lowest_input = net.inputs(state).fold(lowest_input, usize::min);
        lowest_input == state && !net.is_inside_segment(state)
    })
}

/// The layers of each block, from the bottom up. A block reads no state below its first layer's input.
fn blocks(net: &Net) -> Vec<Range<usize>> {
    let mut end = net.depth();
    let mut blocks: Vec<Range<usize>> =
        block_starts(net).map(|start| start..std::mem::replace(&mut end, start)).collect();
    blocks.reverse();
    blocks
}

/// Sums the squares of each hidden error of these layers.
fn keep_energies(plan: &mut Draft<'_>, net: &Net, layers: Range<usize>) {
    for layer in layers.filter(|&layer| net.is_hidden(layer)) {
        let error = net.layers[layer].error;
        let squares = plan.temporary(Name("e²", layer + 1), plan.shape(error));
        plan.set(squares, error.gated(error));
        plan.sum_rows(Some(net.squared_errors[layer]), Scalar::ONE, squares);
        // The sum must not be put off, since its error would be held until then.
        plan.fence();
    }
}

/// What can still be read after the step of these layers: both ends of the batch, the state that they predict, and the
/// last layer's prediction and error.
fn kept_slots(net: &Net, layers: Range<usize>) -> Vec<Slot> {
    let last = &net.layers[net.depth() - 1];
    let ends = [layers.start, net.depth()].map(|state| &net.states[state]);
    let of_ends = ends.into_iter().flat_map(|state| [state.z, state.a, state.free].into_iter().chain(state.slope));
    of_ends.chain([net.states[layers.end].z, last.prediction, last.error]).collect()
}
