//! The numbers that a plan reads anew in each run, so that one plan serves a whole fit.

/// A number that a plan refers to, and whose value each run supplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Setting {
    /// `1 / (B β)`, which turns a sum over the batch into a gradient.
    PerSample,
    /// `1 / B`
    Mean,
    /// β, the strength of the nudge.
    Nudge,
    /// The step size of this state.
    InferenceRate(usize),
    /// The size of a state's first settling step, where that differs from the later ones.
    Spike,
    /// The deviation of the noise in a step of this state.
    Noise(usize),
    /// The rate of the plain rule in this layer.
    DirectRate(usize),
    /// The momentum of the states.
    Momentum,
    /// ρ, the Lagrangian's weight on the squared errors.
    Penalty,
    /// α, the step size of the Lagrangian's multipliers.
    MultiplierRate,
}

impl Setting {
    /// The setting's name in the listing of a plan.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::PerSample | Self::Mean => "1/B",
            Self::Nudge => "β",
            Self::InferenceRate(_) | Self::DirectRate(_) => "rate",
            Self::Spike => "spike",
            Self::Noise(_) => "noise",
            Self::Momentum => "momentum",
            Self::Penalty => "ρ",
            Self::MultiplierRate => "α",
        }
    }
}
