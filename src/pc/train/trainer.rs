//! The trainer: its settings, and whole training steps.

use std::{ops::Range, sync::Arc};

use burn::{prelude::*, tensor::DType};

use super::{
    FitConfig, HeadStep, checks,
    engine::{Engine, ShardStatus},
    fit_config,
    report::Position,
    settings::Settings,
    step,
    upper::Upper,
};
use crate::{
    Error, Result,
    cluster::Cluster,
    compute::{Buffer, Matrix},
    nn::{
        config::{KppcNetworkConfig, Span},
        model::KppcNetwork,
    },
    pc::{
        config::{InferenceConfig, LearningConfig, Method},
        rules::{Phase, Wavefront},
    },
    support::error::{check_positive, check_rate},
};

/// What a step does once its batch has the first errors.
#[derive(Clone)]
pub(super) enum Rule<B: Backend> {
    /// The step calls [`Trainer::learn`].
    BuiltIn,
    /// The step calls the closure that was given to [`Trainer::set_rule`].
    Custom(CustomRule<B>),
    /// The run was saved with a rule of the user's own, whose code no file holds.
    Missing,
}

type CustomRule<B> = Arc<dyn Fn(&mut Trainer<B>) -> Result<()> + Send + Sync>;

/// Trains a [`KppcNetwork`] by local rules, without autodiff.
///
/// The rule is that of the network's configuration, which is [`primed`](Method::Primed) by default. [`Method::trainer`]
/// makes a trainer for any other method.
///
/// A trainer owns a run: the parameters, their optimisers, the settings, and how far a [`fit`](Self::fit) has come. It
/// takes whole [steps](Self::step). A step is made of public phases, from [`clamp`](Self::clamp) to
/// [`update_weights`](Self::update_weights), between which the [states](Self::state) and [errors](Self::error) can be
/// read.
///
/// ```
/// use backburn::pc::{KppcNetworkConfig, Trainer};
/// use burn::Tensor;
/// # type B = backburn::DefaultBackend;
///
/// let device = Default::default();
/// let mut trainer = Trainer::<B>::new(KppcNetworkConfig::from_sizes(&[2, 8, 2]).init(&device)?)?;
/// trainer.step(Tensor::from_data([[0.5, -1.0]], &device), Tensor::from_data([[0.0, 1.0]], &device))?;
/// assert_eq!(trainer.steps_taken(), 1);
/// # Ok::<(), backburn::Error>(())
/// ```
#[derive(Clone)]
pub struct Trainer<B: Backend> {
    pub(super) engine: Engine<B>,
    /// In a pipeline, the layers that the engine does not hold.
    pub(super) upper: Option<Upper>,
    /// How far the last fit has come.
    pub(super) position: Option<Position>,
    pub(super) rule: Rule<B>,
    /// What [`set_wavefront`](Self::set_wavefront) was given.
    pub(super) wavefront: Option<bool>,
    /// The output of the engine's layers in the last step, from before that step's update.
    pub(super) first_prediction: Buffer<B>,
}

impl<B: Backend> std::fmt::Debug for Trainer<B> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = formatter.debug_struct("Trainer");
        fields.field("network", self.network_config()).field("settings", self.engine.settings());
        fields.field("steps_taken", &self.steps_taken()).finish_non_exhaustive()
    }
}

impl Method {
    /// A trainer for a new network of these layers, with this method's feedback, settling and rates.
    #[inline(never)]
    pub fn trainer<B: Backend>(self, network: KppcNetworkConfig, device: &B::Device) -> Result<Trainer<B>> {
        if self == Self::Backprop {
            return Err(Error::other(
                "A `Trainer` runs local rules, and `backprop` is Burn's autodiff. \
                 Choose `sweep` for the same gradient, or train by `tasks`.",
            ));
        }
        let mut trainer = Trainer::new(self.network(network).init(device)?)?;
        trainer.set_inference(self.inference_for(trainer.network_config()))?;
        trainer.configure(.., |layer| layer.inference_rate = self.inference_rate())?;
        Ok(trainer)
    }
}

/// The settings.
impl<B: Backend> Trainer<B> {
    /// A trainer with the [recommended settings](LearningConfig::recommended) for the network's rules.
    #[inline(never)]
    pub fn new(network: KppcNetwork<B>) -> Result<Self> {
        network.config().check::<B>()?;
        network.check_shapes()?;
        network.config().objective().check_code::<B>()?;
        Ok(Self::on(Engine::new(&network)))
    }

    pub(super) fn on(engine: Engine<B>) -> Self {
        let first_prediction = Buffer::default();
        Self { engine, upper: None, position: None, rule: Rule::BuiltIn, wavefront: None, first_prediction }
    }

    /// The sizes, activations and rules of the network.
    pub fn network_config(&self) -> &KppcNetworkConfig {
        self.engine.config()
    }

    /// Each layer's rates and optimisers.
    pub fn learning(&self) -> &[LearningConfig] {
        &self.engine.settings().learning
    }

    /// Changes the rates and optimisers of some layers. If any result is invalid, none is kept.
    ///
    /// ```
    /// # use backburn::pc::{KppcNetworkConfig, Trainer};
    /// # let network = KppcNetworkConfig::from_sizes(&[2, 8, 2]).init(&Default::default())?;
    /// # let mut trainer = Trainer::<backburn::DefaultBackend>::new(network)?;
    /// trainer.configure(.., |layer| layer.weights.rate = 1e-3)?;
    /// trainer.configure(0, |layer| layer.weights.decay = 0.0)?;
    /// # Ok::<(), backburn::Error>(())
    /// ```
    pub fn configure(&mut self, layers: impl Into<Span>, change: impl FnMut(&mut LearningConfig)) -> Result<()> {
        let mut settings = self.engine.settings().clone();
        settings.learning[self.layers(layers.into())?].iter_mut().for_each(change);
        self.set_settings(settings)
    }

    /// Adapts the defaults to a training set of this many samples, and returns the settings for [`fit`](Self::fit).
    ///
    /// A small set gets more weight decay in every layer, smaller batches and more epochs. From 2,000 samples up,
    /// nothing changes. A second call replaces the decay that the first has added.
    pub fn suit(&mut self, samples: usize) -> Result<FitConfig> {
        let mut settings = self.engine.settings().clone();
        settings.set_extra_decay(fit_config::extra_decay(samples));
        self.set_settings(settings)?;
        Ok(fit_config::for_samples(samples))
    }

    /// How the states settle.
    pub fn inference(&self) -> InferenceConfig {
        self.engine.settings().inference
    }

    /// Changes how the states settle.
    pub fn set_inference(&mut self, inference: InferenceConfig) -> Result<()> {
        self.set_settings(Settings { inference, ..self.engine.settings().clone() })
    }

    /// Sets the factor on every learning, feedback and direct rate, as a
    /// [`Schedule`](crate::Schedule) gives it. Inference rates are not scaled.
    pub fn set_rate_scale(&mut self, scale: f64) -> Result<()> {
        check_rate("the rate scale", scale)?;
        self.engine.set_rate_scale(scale);
        Ok(())
    }

    /// Trains data-parallel from now on. All ranks must hold the same run, and make the same calls.
    ///
    /// [`fit`](Self::fit) gives each rank its shard of every batch. [`step`](Self::step) takes this rank's
    /// shard, which may be of any size or empty, and learns as from all shards together. If one rank refuses
    /// its shard, the step is an error on all, and changes no parameter.
    pub fn set_cluster(&mut self, cluster: Cluster) {
        self.engine.set_cluster(cluster);
    }

    /// Makes every step call `rule` in place of [`learn`](Self::learn), once the batch is clamped and has its first
    /// errors.
    ///
    /// [`fit`](Self::fit), ranks and the `Learner` then train by your rule. No file holds its code, so a run that
    /// was saved with it takes no step after [`load`](Self::load) until it is set again. The example
    /// `feedback_alignment` shows one.
    pub fn set_rule(&mut self, rule: impl Fn(&mut Self) -> Result<()> + Send + Sync + 'static) {
        self.rule = Rule::Custom(Arc::new(rule));
    }

    /// The number of training steps so far. If you call the phases yourself, a batch counts when it first changes a
    /// weight.
    pub fn steps_taken(&self) -> u64 {
        self.engine.counts.steps_taken
    }

    /// The stages of a [`step`](Self::step), as text for people to read. [`fit_plan`](Self::fit_plan) has a fit's.
    pub fn plan(&self) -> String {
        step::list(&self.engine, self.step_wavefront())
    }

    /// Allocates now what [steps](Self::step) on batches of up to `batch_size` rows need, and forgets the present
    /// batch. On the tuned CPU kernels, such steps then allocate no tensor, except inside wrapped modules.
    #[inline(never)]
    pub fn reserve(&mut self, batch_size: usize) -> Result<()> {
        check_positive("the batch size", batch_size)?;
        let wavefront = self.step_wavefront();
        self.engine.check_memory(batch_size, wavefront)?;
        step::reserve(&mut self.engine, batch_size, wavefront)?;
        let like = Tensor::zeros([batch_size, self.network_config().d_target()], self.engine.home());
        self.engine.kernels().zero(&mut self.first_prediction, &like);
        Ok(())
    }

    pub(super) fn set_settings(&mut self, settings: Settings) -> Result<()> {
        settings.check(self.network_config())?;
        self.engine.set_settings(settings);
        Ok(())
    }

    pub(in crate::pc) fn home(&self) -> (&B::Device, DType) {
        self.engine.home()
    }

    pub(super) fn depth(&self) -> usize {
        self.engine.net().depth()
    }

    pub(super) fn layers(&self, span: Span) -> Result<Range<usize>> {
        span.resolve("layer", self.depth())
    }

    pub(super) fn states(&self, span: Span) -> Result<Range<usize>> {
        span.resolve("state", self.depth() + 1)
    }
}

/// Whole steps.
impl<B: Backend> Trainer<B> {
    /// Trains on one batch of any size, and returns the prediction from before it learned.
    ///
    /// It resets the states, clamps both ends, and runs [`initialize`](Self::initialize),
    /// [`compute_errors`](Self::compute_errors) and [`learn`](Self::learn). On the tuned CPU kernels a
    /// non-finite input, target or prediction is an error that changes nothing, and so is a target that is no
    /// distribution under cross-entropy. On other devices a step reads nothing back, so it cannot tell. Under a
    /// [wavefront](Self::set_wavefront) the layers have learned by the time that the prediction is checked.
    ///
    /// # Shapes
    /// `input` is `[batch, d_input]`; `target` and the result are `[batch, d_target]`.
    pub fn step(&mut self, input: Tensor<B, 2>, target: Tensor<B, 2>) -> Result<Tensor<B, 2>> {
        self.take_step_as(input, target, &[], self.step_wavefront())?;
        Ok(self.without_dummy_row(self.first_prediction.get().clone()))
    }

    /// Like [`step`](Self::step), for a head on an encoder. It also returns the gradient of the mean output
    /// loss with respect to the input, for the encoder's backprop.
    ///
    /// That is the gradient through `forward`, from before the head learned. The first layer's own
    /// error would not do: after direct feedback it points uphill.
    ///
    /// ```
    /// use backburn::pc::{KppcNetworkConfig, Trainer};
    /// use burn::{Tensor, nn::LinearConfig};
    /// type B = backburn::DefaultBackend;
    ///
    /// let device = Default::default();
    /// let encoder = LinearConfig::new(3, 4).init::<burn::backend::Autodiff<B>>(&device);
    /// let mut head = Trainer::<B>::new(KppcNetworkConfig::from_sizes(&[4, 8, 2]).init(&device)?)?;
    /// let features = encoder.forward(Tensor::ones([1, 3], &device));
    /// let step = head.step_as_head(features.clone().inner(), Tensor::from_data([[0.0, 1.0]], &device))?;
    /// assert!(encoder.weight.grad(&step.backward(features)).is_some());
    /// # Ok::<(), backburn::Error>(())
    /// ```
    pub fn step_as_head(&mut self, input: Tensor<B, 2>, target: Tensor<B, 2>) -> Result<HeadStep<B>> {
        self.take_step(input, target, &[Phase::Backpropagate])?;
        let results = [self.first_prediction.get().clone(), self.engine.get(self.engine.net().input_gradient)];
        let [prediction, input_gradient] = results.map(|result| self.without_dummy_row(result));
        Ok(HeadStep { prediction, input_gradient })
    }

    /// The part of a step that follows the first errors: [`nudge`](Self::nudge),
    /// [`direct_feedback`](Self::direct_feedback), [`settle`](Self::settle) and
    /// [`update_weights`](Self::update_weights). The weights are updated at the configured
    /// [times](crate::pc::WeightUpdates), whereas `update_weights` by itself takes the errors and activations as they
    /// are, and so is never a forward update.
    pub fn learn(&mut self) -> Result<()> {
        step::learn(&mut self.engine, None)
    }

    /// Takes one step with all layers side by side. The phases `between` run once the batch has its first errors, before
    /// the rule does.
    pub(super) fn take_step(&mut self, input: Tensor<B, 2>, target: Tensor<B, 2>, between: &[Phase]) -> Result<()> {
        self.take_step_as(input, target, between, None)
    }

    /// Takes one step, as a wavefront if one is given. A wavefront has no place for phases `between`.
    #[inline(never)]
    pub(super) fn take_step_as(
        &mut self,
        input: Tensor<B, 2>,
        target: Tensor<B, 2>,
        between: &[Phase],
        wavefront: Option<Wavefront>,
    ) -> Result<()> {
        self.check_rule()?;
        if self.engine.cluster().size() == 1 {
            checks::batch_size(&self.engine, input.dims()[0])?;
        }
        let checked = step::check_batch(&mut self.engine, input, target, wavefront);
        let (batch, status, refusal) = match checked {
            Ok(Some(batch)) => (batch, ShardStatus::Real, Ok(())),
            Ok(None) => (step::dummy_batch(&self.engine), ShardStatus::Empty, Ok(())),
            Err(refusal) if self.engine.cluster().size() == 1 => return Err(refusal),
            // The other ranks are waiting for this rank's first message, which will tell them of the refusal.
            Err(refusal) => (step::dummy_batch(&self.engine), ShardStatus::Refused, Err(refusal)),
        };
        let steps = self.steps_taken();
        // A rank that has refused its batch still takes the step, as far as the first message.
        let learned = match wavefront {
            Some(wavefront) => step::run_wavefront(&mut self.engine, batch, wavefront, &mut self.first_prediction),
            None => self.present_and_learn(batch, status, between),
        };
        refusal.and(learned)?;
        self.engine.counts.steps_taken = steps + 1;
        Ok(())
    }

    fn present_and_learn(&mut self, batch: [Matrix<B>; 2], status: ShardStatus, between: &[Phase]) -> Result<()> {
        step::present(&mut self.engine, batch, status, &mut self.first_prediction)?;
        self.engine.run(between)?;
        match self.rule.clone() {
            Rule::Custom(rule) => rule(self),
            _ => self.learn(),
        }
    }

    /// Refuses to train a run that was saved with a custom rule until that rule is set again.
    pub(super) fn check_rule(&self) -> Result<()> {
        match self.rule {
            Rule::Missing => Err(Error::other(
                "This run was saved with a rule of your own, whose code a file cannot hold. \
                 Call `set_rule` again before you continue it.",
            )),
            _ => Ok(()),
        }
    }

    /// A result of the step, without the row of a dummy batch.
    #[inline(never)]
    fn without_dummy_row(&self, result: Matrix<B>) -> Tensor<B, 2> {
        match self.engine.batch.status {
            ShardStatus::Real => result,
            _ => Tensor::zeros([0, result.dims()[1]], self.home()),
        }
    }
}
