//! The order of the phases in a training step.

use super::Phase;
use crate::{
    nn::wiring::Net,
    pc::config::{InferenceConfig, Order, WeightUpdates},
};

/// The part of a step that changes no parameter. It follows a reset, and the writing of the input and the target.
pub(in crate::pc) fn presenting(net: &Net) -> [Phase; 6] {
    let depth = net.depth();
    let [input, target] = [0, depth];
    [
        Phase::GivenState(input),
        Phase::Clamp(input),
        Phase::GivenState(target),
        Phase::Clamp(target),
        Phase::Initialize(0..depth),
        Phase::Errors(0..depth),
    ]
}

/// The rest of a step: what comes before settling, and what follows it.
pub(in crate::pc) fn learning(net: &Net, inference: &InferenceConfig) -> (Vec<Phase>, Phase) {
    let all = 0..net.depth();
    let nudge = inference.nudging.iter().flat_map(|_| [Phase::Nudge, Phase::Errors(all.clone())]);
    let before = [Phase::Errors(all.clone())].into_iter().chain(nudge).chain([Phase::Direct(all.clone())]).collect();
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
    /// Whether an earlier loop ended before its update of λ, since learning uses λ from before that.
    pub owes_multipliers: bool,
}

impl Settling {
    /// Step number `step`, counted from 1. It expects fresh errors, and leaves them so unless gradients were taken in it.
    pub fn step(&self, step: usize) -> impl Iterator<Item = Phase> + use<> {
        let (config, all) = (self.config, 0..self.depth);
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
