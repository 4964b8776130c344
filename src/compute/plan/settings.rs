//! The numbers that a plan reads anew in each run, so that one plan serves a whole fit.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Setting {
    /// `1 / (B β)`, which turns a sum over the batch into a gradient.
    PerSample,
    /// `1 / B`
    Mean,
    /// β
    Nudge,
    /// The step size of this state.
    InferenceRate(usize),
    /// That of a state's first step, if it is another.
    Spike,
    /// The deviation of the noise in a step of this state.
    Noise(usize),
    /// The rate of the plain rule in this layer.
    DirectRate(usize),
    Momentum,
    /// The Lagrangian's ρ and α.
    Penalty,
    MultiplierRate,
}

impl Setting {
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
