//! The order of the phases in a training step, and how they are grouped into plans.

use super::Phase;
use crate::{
    nn::{config::DirectFeedback, wiring::Net},
    pc::config::{InferenceConfig, Order, WeightUpdates},
};

/// A longer settling loop is cut into plans of this many steps, so that the same plans can be reused.
const STEPS_IN_A_PLAN: usize = 4;

/// The phases that clamp the state `input` and the target, once they have been written.
pub(super) fn clamping_phases(net: &Net, input: usize) -> [Phase; 4] {
    let target = net.depth();
    [Phase::GivenState(input), Phase::Clamp(input), Phase::GivenState(target), Phase::Clamp(target)]
}

/// The phases that present a batch, and change no parameter. They follow a reset and the writing of the input and the
/// target.
pub(in crate::pc) fn presentation_phases(net: &Net) -> Vec<Phase> {
    let all = 0..net.depth();
    clamping_phases(net, 0).into_iter().chain([Phase::Initialize(all.clone()), Phase::Errors(all)]).collect()
}

/// The phases around the settling loop: those that come before it, and the weight update that follows it.
pub(in crate::pc) fn learning_phases(net: &Net, inference: &InferenceConfig) -> (Vec<Phase>, Phase) {
    let all = 0..net.depth();
    let mut before = vec![Phase::Errors(all.clone())];
    if inference.nudging.is_some() {
        before.extend([Phase::Nudge, Phase::Errors(all.clone())]);
    }
    before.push(Phase::Direct(all.clone()));
    match inference.updates {
        WeightUpdates::InSweep => (before, Phase::Descend((0..net.parameters.len()).collect())),
        WeightUpdates::Forward => (before, Phase::ForwardUpdate),
        _ => (before, Phase::UpdateWeights(all)),
    }
}

/// The settling loop.
#[derive(Clone, Copy)]
pub(in crate::pc) struct Settling {
    pub depth: usize,
    pub config: InferenceConfig,
    /// Whether an earlier loop has left out its last update of λ, because learning uses λ from before that update.
    pub owes_multipliers: bool,
}

impl Settling {
    /// The phases of step number `step`, counted from 1. They leave the errors fresh, unless they take the gradients.
    fn step(&self, step: usize) -> impl Iterator<Item = Phase> + use<> {
        let config = self.config;
        let all = 0..self.depth;
        let in_sweep = config.updates == WeightUpdates::InSweep;
        let moves = match config.order {
            Order::Parallel => Phase::UpdateStates(0..self.depth + 1),
            Order::ErrorBased => Phase::UpdateErrors,
            Order::Sweep => {
                Phase::Sweep { takes_gradients: in_sweep && (step == config.steps || config.tolerance.is_some()) }
            }
        };
        let phases = [
            (step > 1 && config.updates == WeightUpdates::EveryStep).then(|| Phase::UpdateWeights(all.clone())),
            (config.lagrangian.is_some() && (step > 1 || self.owes_multipliers))
                .then(|| Phase::Multipliers(all.clone())),
            Some(Phase::Errors(all.clone())),
            Some(moves),
            (!in_sweep || step < config.steps).then_some(Phase::Errors(all)),
        ];
        phases.into_iter().flatten()
    }
}

/// Groups a settling loop into plans, with `before` at its start and `after` at its end. Each item is the number of
/// steps that are done once the plan has run, and the plan's phases.
///
/// With `pauses`, a plan ends before the first step and after every step, so that the caller can read the errors.
pub(in crate::pc) fn settling_plans(
    settling: Settling,
    mut before: Vec<Phase>,
    after: Option<Phase>,
    pauses: bool,
) -> impl Iterator<Item = (usize, Vec<Phase>)> {
    let steps = settling.config.steps;
    let length = if pauses { 1 } else { STEPS_IN_A_PLAN };
    let first_end = if pauses { 0 } else { length.min(steps) };
    let ends = std::iter::successors(Some(first_end), move |&end| {
        (end < steps).then(|| steps.min(end.saturating_add(length)))
    });
    before.push(Phase::Errors(0..settling.depth));
    let mut done = 0;
    ends.map(move |end| {
        let mut phases = std::mem::take(&mut before);
        phases.extend((done + 1..=end).flat_map(|step| settling.step(step)));
        if end == steps {
            phases.extend(after.clone());
        }
        done = end;
        (end, phases)
    })
}

/// The phases of each plan of a whole training step, as far as they are known in advance. `extra` runs right before the
/// settling loop.
pub(in crate::pc) fn whole_step(
    net: &Net,
    config: InferenceConfig,
    extra: &[Phase],
) -> impl Iterator<Item = Vec<Phase>> + use<> {
    let (mut before, update) = learning_phases(net, &config);
    before.extend_from_slice(extra);
    // Under a tolerance the number of steps is only an upper limit, which may be huge.
    let pauses = config.tolerance.is_some();
    let config = if pauses { config.with_steps(config.steps.min(STEPS_IN_A_PLAN)) } else { config };
    let settling = Settling { depth: net.depth(), config, owes_multipliers: false };
    let (after, separate_update) = if pauses { (None, Some(vec![update])) } else { (Some(update), None) };
    let first = [vec![Phase::Reset(0..net.states.len())], presentation_phases(net)];
    let settling = settling_plans(settling, before, after, pauses).map(|(_, phases)| phases);
    first.into_iter().chain(settling).chain(separate_update)
}

/// The phases of each plan of the steps that need the most memory, which have one and two settling steps.
///
/// Without direct feedback a plan leaves out the layers that no error has reached yet. So these steps are also planned
/// with every hidden state already moved.
pub(in crate::pc) fn busiest_steps(net: &Net) -> Vec<Vec<Phase>> {
    let all_moved: Vec<Phase> = (1..net.depth()).map(Phase::GivenState).collect();
    let mut plans = Vec::new();
    for steps in [1, 2] {
        let config = InferenceConfig::new().with_steps(steps);
        plans.extend(whole_step(net, config, &[]));
        if net.direct == DirectFeedback::None {
            plans.extend(whole_step(net, config, &all_moved));
        }
    }
    plans
}
