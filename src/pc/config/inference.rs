//! The settings of the settling loop.

use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    nn::config::{DirectFeedback, KppcLayerConfig},
    support::{
        config::config,
        error::{check_fraction, check_rate},
    },
};

/// In which order the states move in a settling step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Order {
    /// All states move at once, from the same errors. The output error then needs one step to cross each layer.
    Parallel,
    /// The states move one at a time from the top, each from the errors that the moves above it have left.
    Sweep,
    /// Error-based predictive coding: the hidden errors move, by the loss's derivative through all layers above them,
    /// and the states follow from the bottom up. It has the same fixed points, and reaches every layer in one step.
    ErrorBased,
}

/// When a training step takes its gradients.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WeightUpdates {
    /// Once, from the errors that settling ends with.
    AfterSettling,
    /// After every settling step: incremental predictive coding.
    EveryStep,
    /// As the last [sweep](Order::Sweep) passes each layer, before the state below it moves. With one
    /// step at inference rate 1 and no direct feedback, that is backprop's gradient by local steps.
    /// The errors, and so the energy, stay as the sweep passed them.
    InSweep,
    /// Once, from how far each settled state lies from its prediction in the forward pass, and from that pass's
    /// activations: forward updates. The errors, and so the energy, are then those.
    Forward,
}

/// Clamps the output to `μ + β (y − μ)` instead of `y`, and divides the gradients by β. It is refused
/// with direct feedback and with [`WeightUpdates::EveryStep`], whose errors do not shrink with β.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Nudging {
    /// Nudges towards the target. β is this number, from 0.001 to 1.
    Positive(f64),
    /// Nudges away from the target. β is minus this number.
    Negative(f64),
    /// β's sign is drawn for each batch, from the network's seed, so that the two biases cancel.
    Centered(f64),
}

config! {
    /// The augmented Lagrangian: each hidden error acts as `ρ e + λ`, and `λ += α e` after a settling step.
    #[derive(Copy, Debug, PartialEq)]
    pub struct LagrangianConfig {} defaults {
        /// The penalty ρ on the error.
        pub penalty: f64 = 1.0,
        /// The step size α of the multipliers λ.
        pub rate: f64 = 1.0,
    }
}

config! {
    /// How the states settle. Options that do not combine are refused, with the reason.
    #[derive(Copy, Debug, PartialEq)]
    pub struct InferenceConfig {} defaults {
        /// Settling stops early once a step changes the energy by less than this, times β² under
        /// nudging. It reads from the device in every step.
        pub tolerance: Option<f64> = None,
        /// A weaker clamp on the output.
        pub nudging: Option<Nudging> = None,
        /// Adds Lagrange multipliers to the hidden errors.
        pub lagrangian: Option<LagrangianConfig> = None,
        /// T, the number of settling steps in a training step.
        pub steps: usize = 1,
        /// The order in which the states move.
        pub order: Order = Order::Parallel,
        /// The momentum m of the states, in `v = m v + step` and `z += v`. v starts at zero whenever a state is set.
        pub momentum: f64 = 0.0,
        /// The noise level σ² of Monte Carlo predictive coding. Each step adds normal noise of variance
        /// `2 · rate · σ² · (1 − m)`, so at σ² = 1 the free states sample the model's posterior. The noise follows from
        /// the network's seed.
        pub noise: f64 = 0.0,
        /// Spiking precision: a state's step size in the step in which an error first reaches it. A spike of 1 passes
        /// the whole error on.
        pub spike: Option<f64> = None,
        /// When the gradients are taken.
        pub updates: WeightUpdates = WeightUpdates::AfterSettling,
    }
}

impl InferenceConfig {
    pub(in crate::pc) fn check(&self, direct: DirectFeedback, layers: &[KppcLayerConfig]) -> Result<()> {
        check_rate("the noise", self.noise)?;
        check_rate("the spike", self.spike.unwrap_or(0.0))?;
        check_fraction("the momentum of the states", self.momentum)?;
        check_rate("the tolerance", self.tolerance.unwrap_or(0.0))?;
        if let Some(lagrangian) = self.lagrangian {
            check_rate("the Lagrangian's penalty", lagrangian.penalty)?;
            check_rate("the Lagrangian's rate", lagrangian.rate)?;
        }
        if let Some(Nudging::Positive(size) | Nudging::Negative(size) | Nudging::Centered(size)) = self.nudging
            && !(1e-3..=1.0).contains(&size)
        {
            return Err(Error::invalid(
                "the size of the nudge",
                size,
                "from 0.001 to 1, as f32 rounds a smaller nudge away",
            ));
        }
        if self.nudging.is_some() && (direct != DirectFeedback::None || self.updates == WeightUpdates::EveryStep) {
            let found = format!("combined with the direct feedback `{direct}` and {:?}", self.updates);
            let requirement = "used without direct feedback and `EveryStep`, as a weight that moves within a batch \
                               leaves errors that do not shrink with β";
            return Err(Error::invalid("nudging", found, requirement));
        }
        if self.updates == WeightUpdates::InSweep && (self.order != Order::Sweep || self.steps == 0) {
            let found = format!("set to {} steps in {:?} order", self.steps, self.order);
            let requirement = "at least one sweep under `InSweep`, which takes its gradients during a sweep";
            return Err(Error::invalid("settling", found, requirement));
        }
        self.check_pairs(direct, layers)
    }

    /// Refuses options that do not go with one another, or with these layers.
    fn check_pairs(&self, direct: DirectFeedback, layers: &[KppcLayerConfig]) -> Result<()> {
        let direct = (direct != DirectFeedback::None, "direct feedback");
        let error_based = (self.order == Order::ErrorBased, "error-based settling");
        let forward = (self.updates == WeightUpdates::Forward, "a forward update");
        let every_step = (self.updates == WeightUpdates::EveryStep, "`EveryStep`");
        let noise = (self.noise > 0.0, "noise");
        let spike = (self.spike.is_some(), "a spike");
        let nudging = (self.nudging.is_some(), "nudging");
        let lagrangian = (self.lagrangian.is_some(), "the Lagrangian");
        let precision = (layers.iter().any(|layer| layer.precision.is_some()), "a precision");
        let reverse = (layers.iter().any(|layer| layer.reverse.is_some()), "a reverse layer");
        refuse(direct, &[error_based, forward, spike], "each is a separate way to reach deep layers")?;
        refuse(noise, &[direct, spike, nudging, lagrangian], "the states would not sample the posterior")?;
        refuse(spike, &[every_step, reverse], "the states would move before the output's error has reached them")?;
        refuse(error_based, &[forward], "the states would take no steps of their own to learn from")?;
        refuse(reverse, &[error_based, forward], "that option needs states that only the layers below predict")?;
        refuse(nudging, &[forward, precision, reverse], "the gradients would not shrink with β")?;
        let reason = "the multipliers apply only to the plain errors of states";
        refuse(lagrangian, &[error_based, forward, precision, reverse], reason)
    }
}

/// Refuses an option that is set together with any of the `others`. Each option is a pair of whether it is set, and its
/// name.
fn refuse((is_set, name): (bool, &str), others: &[(bool, &str)], reason: &str) -> Result<()> {
    match others.iter().find(|&&(other_is_set, _)| is_set && other_is_set) {
        Some((_, other)) => {
            Err(Error::invalid(name, format!("combined with {other}"), format!("used without it, as {reason}")))
        }
        None => Ok(()),
    }
}
