//! The settings of a rule for marked models, and of one mark.

use crate::{
    Activation, Error, OptimizerConfig, Result,
    nn::config::DirectFeedback,
    pc::config::{InferenceConfig, LearningConfig, Order, WeightUpdates},
    support::{config::config, error::check_rate},
};

config! {
    /// Configuration of a [`MarkedRule`](super::MarkedRule). The names are those of the native layers' settings.
    #[derive(Copy, Debug, PartialEq)]
    pub struct MarkedRuleConfig {} defaults {
        /// `Primed`, `Gated`, or `None` for standard predictive coding.
        pub direct: DirectFeedback = DirectFeedback::Primed,
        /// Its steps, momentum and tolerance apply, and the error-based order. Its other options are refused.
        pub inference: InferenceConfig = InferenceConfig::new(),
        /// The step size of the states, if not the one that is recommended for the rule.
        pub inference_rate: Option<f64> = None,
        /// The optimiser of Ψ.
        pub feedback: OptimizerConfig = LearningConfig::recommended_feedback(),
        /// Decides the first Ψ, and what the model draws from Burn's generator, such as dropout masks.
        pub seed: u64 = 0,
        /// Whether `Primed` at T = 0 frees each block's graph at its mark, if the first step finds that safe. Turn it
        /// off for a model whose graph depends on the batch in more than its sizes, or whose output has another
        /// length than its first state, as an encoder-decoder's has.
        pub frees_graphs: bool = true,
    }
}

impl MarkedRuleConfig {
    pub(super) fn rate(&self) -> f64 {
        self.inference_rate.unwrap_or(LearningConfig::recommended_inference_rate(self.direct))
    }

    pub(super) fn may_stream(&self) -> bool {
        self.frees_graphs && self.direct == DirectFeedback::Primed && self.inference.steps == 0
    }

    pub(super) fn check(&self) -> Result<()> {
        self.inference.check(self.direct, &[])?;
        self.feedback.check("feedback", "the rule")?;
        check_rate("the inference rate", self.rate())?;
        let native = [
            (self.direct == DirectFeedback::Plain, "the `plain` rule"),
            (self.inference.nudging.is_some(), "nudging"),
            (self.inference.lagrangian.is_some(), "the Lagrangian"),
            (self.inference.order == Order::Sweep, "a sweep"),
            (self.inference.noise > 0.0, "noise"),
            (self.inference.spike.is_some(), "a spike"),
            (self.inference.updates == WeightUpdates::Forward, "a forward update"),
            (self.inference.updates != WeightUpdates::AfterSettling, "an update during settling"),
        ];
        native.into_iter().find(|option| option.0).map_or(Ok(()), |(_, option)| {
            Err(Error::invalid(option, "set for a marked model", "left out: only native layers have it"))
        })
    }
}

config! {
    /// How a readout sees a state, for [`States::mark_as`](super::States::mark_as).
    #[derive(Copy, Debug, PartialEq)]
    pub struct MarkConfig {} defaults {
        /// What the readout applies first. Without it, that is GELU, or nothing for a sequence.
        pub activation: Option<Activation> = None,
        /// The axis of the features. Without it, that is the last of three axes, or else axis 1. A state with more than
        /// two axes is a sequence if its features come last, and an image otherwise.
        pub features: Option<usize> = None,
        /// Marks with the same number here are the time steps of one state. They share its readout, and their count may
        /// differ from batch to batch.
        pub series: Option<usize> = None,
    }
}
