//! The settings of a rule for marked models.

use serde::{Deserialize, Serialize};

use super::segments::CutRequest;
use crate::{
    Error, OptimizerConfig, Result,
    nn::config::DirectFeedback,
    pc::{
        Cuts,
        config::{InferenceConfig, LearningConfig, Method, Order, WeightUpdates},
    },
    support::error::check_rate,
};

/// The inference rate of `primed` when the model's head is the readout.
const RATE_BY_HEAD: f64 = 0.8;

/// Configuration of a [`MarkedRule`](super::MarkedRule).
///
/// The method sets the direct feedback, the settling and the inference rate together. Each of those that you set
/// yourself takes the place of the method's, in whichever order you set them.
///
/// With none of those set, a model whose states are sequences or images gets a few [cuts](Self::with_cuts), and
/// any other a state at every mark.
///
/// ```
/// use backburn::pc::{MarkedRuleConfig, Method};
/// # type A = burn::backend::Autodiff<backburn::DefaultBackend>;
///
/// let rule = MarkedRuleConfig::new().with_method(Method::Pc).init::<A>()?;
/// # Ok::<(), backburn::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct MarkedRuleConfig {
    /// One of [`METHODS`](Self::METHODS). The default is `Method::Primed`.
    pub method: Method,
    /// `Primed`, `Gated`, or `None` for standard predictive coding.
    pub direct: Option<DirectFeedback>,
    /// Its steps, momentum and tolerance apply, and the error-based order. Its other options are refused.
    pub inference: Option<InferenceConfig>,
    /// The step size of the states. The default is that of native layers, or 0.8 for `primed` in
    /// [`gradients_by_head`](super::MarkedRule::gradients_by_head).
    pub inference_rate: Option<f64>,
    /// The optimiser of the readouts Ψ. The default is that of native layers.
    pub feedback: OptimizerConfig,
    /// Decides the first Ψ, and what the model draws from Burn's generator, such as dropout masks. The default is 0.
    pub seed: u64,
    /// Whether `Primed` at T = 0 frees each block's graph at its mark, if the first step finds that safe. It is on by
    /// default. Turn it off for a model whose graph depends on the batch in more than its sizes, or whose output has
    /// another length than its first state, as an encoder-decoder's has.
    pub frees_graphs: bool,
    cuts: Option<CutRequest>,
}

impl Default for MarkedRuleConfig {
    fn default() -> Self {
        Self {
            method: Method::default(),
            direct: None,
            inference: None,
            inference_rate: None,
            feedback: LearningConfig::recommended_feedback(),
            seed: 0,
            frees_graphs: true,
            cuts: None,
        }
    }
}

impl MarkedRuleConfig {
    /// The methods that marked models have. The others need native layers.
    pub const METHODS: &[Method] =
        &[Method::Primed, Method::Gated, Method::Pc, Method::Sweep, Method::ErrorBased, Method::Backprop];

    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets [`method`](Self::method).
    pub fn with_method(self, method: Method) -> Self {
        Self { method, ..self }
    }

    /// Sets [`direct`](Self::direct).
    pub fn with_direct(self, direct: DirectFeedback) -> Self {
        Self { direct: Some(direct), ..self }
    }

    /// Sets [`inference`](Self::inference).
    pub fn with_inference(self, inference: InferenceConfig) -> Self {
        Self { inference: Some(inference), ..self }
    }

    /// Sets [`inference_rate`](Self::inference_rate).
    pub fn with_inference_rate(self, inference_rate: Option<f64>) -> Self {
        Self { inference_rate, ..self }
    }

    /// Sets [`feedback`](Self::feedback).
    pub fn with_feedback(self, feedback: OptimizerConfig) -> Self {
        Self { feedback, ..self }
    }

    /// Sets [`seed`](Self::seed).
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets [`frees_graphs`](Self::frees_graphs).
    pub fn with_frees_graphs(self, frees_graphs: bool) -> Self {
        Self { frees_graphs, ..self }
    }

    /// Uses only so many of the marks, or those with these numbers from 0. The others pass their argument through.
    ///
    /// A count is spread so that the segments' states have like sizes, over the marks that no other state crosses.
    /// Unless this is `Cuts::All`, the method must be `primed`, and it takes no inference steps by default.
    pub fn with_cuts(self, cuts: impl Into<Cuts>) -> Self {
        Self { cuts: Some(cuts.into().into()), ..self }
    }

    /// Which marks to use. It is `None` if the model's states decide that.
    pub(super) fn chosen_cuts(&self) -> Option<CutRequest> {
        self.cuts.or((self.method != Method::Primed || self.has_settings()).then_some(CutRequest::All))
    }

    /// The settings of a step that uses only some of the marks.
    pub(super) fn for_segments(&self) -> Self {
        self.with_inference(self.inference.unwrap_or(InferenceConfig::new().with_steps(0)))
    }

    fn has_settings(&self) -> bool {
        self.direct.is_some() || self.inference.is_some() || self.inference_rate.is_some()
    }

    pub(super) fn chosen_direct(&self) -> DirectFeedback {
        self.direct.unwrap_or(self.method.direct())
    }

    pub(super) fn chosen_inference(&self, marks: usize) -> InferenceConfig {
        self.inference.unwrap_or(self.method.inference(marks))
    }

    pub(super) fn chosen_rate(&self, by_head: bool) -> f64 {
        self.inference_rate.unwrap_or(match self.chosen_direct() {
            DirectFeedback::Primed if by_head => RATE_BY_HEAD,
            direct if direct == self.method.direct() => self.method.inference_rate(),
            direct => LearningConfig::recommended_inference_rate(direct),
        })
    }

    /// Whether there are any inference steps. That does not depend on the number of marks.
    pub(super) fn settles(&self) -> bool {
        self.chosen_inference(1).steps > 0
    }

    /// Whether each block could learn at its mark, if the model's graph allows it.
    pub(super) fn may_stream(&self) -> bool {
        self.frees_graphs && self.chosen_direct() == DirectFeedback::Primed && !self.settles()
    }

    /// Whether a step is one `backward` through the whole graph. One sweep at rate 1 computes just that.
    pub(super) fn is_backprop(&self) -> bool {
        let is_one_sweep = self.chosen_direct() == DirectFeedback::None
            && self.chosen_inference(1) == Method::Sweep.inference(1)
            && self.chosen_rate(false) == 1.0;
        self.method == Method::Backprop || is_one_sweep
    }

    pub(super) fn check(&self) -> Result<()> {
        if !Self::METHODS.contains(&self.method) {
            let names: Vec<String> = Self::METHODS.iter().map(|method| format!("`{method}`")).collect();
            return Err(Error::other(format!(
                "marked models do not have the method `{}`. Choose one of {}, or use native layers",
                self.method,
                names.join(", ")
            )));
        }
        self.check_cuts()?;
        if self.method == Method::Backprop && self.has_settings() {
            return Err(Error::other(
                "the method `backprop` has no direct feedback, inference steps or inference rate. Leave those unset",
            ));
        }
        let (direct, inference) = (self.chosen_direct(), self.chosen_inference(1));
        inference.check(direct, &[])?;
        self.feedback.check("feedback", "the rule")?;
        check_rate("the inference rate", self.chosen_rate(false))?;
        if self.is_backprop() {
            return Ok(());
        }
        let native_options = [
            (direct == DirectFeedback::Plain, "the `plain` rule"),
            (inference.nudging.is_some(), "nudging"),
            (inference.lagrangian.is_some(), "the Lagrangian"),
            (inference.order == Order::Sweep, "any sweep but the single one at rate 1 of the method `sweep`"),
            (inference.noise > 0.0, "noise"),
            (inference.spike.is_some(), "spikes"),
            (inference.updates == WeightUpdates::Forward, "forward updates"),
            (inference.updates != WeightUpdates::AfterSettling, "updates during settling"),
        ];
        match native_options.into_iter().find(|&(is_set, _)| is_set) {
            Some((_, option)) => Err(Error::other(format!(
                "marked models do not have {option}. Leave that setting out, or use native layers"
            ))),
            None => Ok(()),
        }
    }

    fn check_cuts(&self) -> Result<()> {
        match self.cuts {
            None | Some(CutRequest::All) => Ok(()),
            Some(CutRequest::Beyond(mark)) => {
                Err(Error::invalid("the mark of a cut", mark, "below 64. Give a count of cuts, or set fewer marks"))
            }
            Some(_) if self.chosen_direct() == DirectFeedback::Primed && !self.is_backprop() => Ok(()),
            Some(_) => Err(Error::other(format!(
                "only `primed` can use some of the marks, but the method is `{}` with the direct feedback `{}`. \
                 Leave the cuts unset",
                self.method,
                self.chosen_direct()
            ))),
        }
    }
}

impl burn::config::Config for MarkedRuleConfig {}

impl std::fmt::Display for MarkedRuleConfig {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&burn::config::config_to_json(self))
    }
}
