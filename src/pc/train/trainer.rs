//! The value that holds a training run, and its public face.

use std::sync::Arc;

use burn::{prelude::*, tensor::backend::AutodiffBackend};

use super::{
    Diagnosis, FitConfig, HeadStep, LayerGradient, Mismatch, admission, check, diagnostics,
    engine::{Engine, ShardStatus},
    gradient, readings,
    report::Position,
    settings::Settings,
    sizing, step,
};
use crate::{
    Error, Result,
    cluster::Cluster,
    compute::{self, Buffer, Matrices, Slot, host::lower},
    nn::{
        config::{KppcNetworkConfig, Span},
        model::{KppcNetwork, StateDict},
    },
    pc::{
        config::{InferenceConfig, LearningConfig, Method, WeightUpdates},
        rules::Phase,
    },
    support::error::{check_index, check_positive, check_rate, check_shape},
};

type Rule<B> = Arc<dyn Fn(&mut Trainer<B>) -> Result<()> + Send + Sync>;

/// Trains a [`KppcNetwork`] by local rules, without autodiff.
///
/// It holds three things: the parameters, their optimisers' state, and the states and errors of the
/// present batch. [`fit`](Self::fit) and [`step`](Self::step) are made of public phases, each of which
/// takes a [`Span`]: one layer, a range, or `..` for the whole network.
///
/// A network of L layers has the states 0 (the input) to L (the target). Layer `l` predicts state
/// `l + 1` from state `l`. Phases read the errors *as last computed*, so call
/// [`compute_errors`](Self::compute_errors) wherever your schedule wants fresh ones. It does no work
/// for those that are.
///
/// ```
/// use backburn::pc::{KppcNetworkConfig, Trainer};
/// use burn::Tensor;
/// # type B = backburn::DefaultBackend;
///
/// let device = Default::default();
/// let mut trainer = Trainer::<B>::new(KppcNetworkConfig::from_sizes(&[2, 8, 2]).init(&device)?)?;
/// trainer.clamp_input(Tensor::from_data([[0.5, -1.0]], &device))?;
/// trainer.clamp_target(Tensor::from_data([[0.0, 1.0]], &device))?;
/// trainer.initialize(..)?;
/// trainer.compute_errors(..)?;
/// let before = trainer.energy(..)?;
/// trainer.update_states(..)?;
/// trainer.compute_errors(..)?;
/// assert!(trainer.energy(..)? < before);
/// trainer.update_weights(..)?;
/// # Ok::<(), backburn::Error>(())
/// ```
#[derive(Clone)]
pub struct Trainer<B: Backend> {
    pub(super) engine: Engine<B>,
    /// How far the last fit has come.
    pub(super) position: Option<Position>,
    /// What a step does in place of [`learn`](Self::learn).
    pub(super) rule: Option<Rule<B>>,
    /// The output before the last step learned from it.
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
                "A `Trainer` runs local rules, and `backprop` is Burn's autodiff. Choose `sweep` for the same gradient, or train by `tasks`.",
            ));
        }
        let mut trainer = Trainer::new(self.network(network).init(device)?)?;
        trainer.set_inference(self.inference(trainer.depth() - 1))?;
        trainer.configure(.., |layer| layer.inference_rate = self.inference_rate())?;
        Ok(trainer)
    }
}

/// The network and the settings.
impl<B: Backend> Trainer<B> {
    /// A trainer with the [recommended settings](LearningConfig::recommended) for the network's rules.
    #[inline(never)]
    pub fn new(network: KppcNetwork<B>) -> Result<Self> {
        network.config().check::<B>().and_then(|()| network.check_shapes())?;
        network.config().objective().check_code::<B>()?;
        Ok(Self { engine: Engine::new(&network), position: None, rule: None, first_prediction: Buffer::default() })
    }

    /// The network as it is now. Later training does not change it.
    pub fn network(&self) -> KppcNetwork<B> {
        self.engine.network()
    }

    /// Takes over the parameters of a network with the same layers and rules, such as
    /// [`network`](Self::network) after `load_record` or `map`. The optimisers and the states stay.
    pub fn set_network(&mut self, network: KppcNetwork<B>) -> Result<()> {
        network.check_shapes()?;
        let [found, expected] =
            [network.config(), self.network_config()].map(|own| (&own.layers, own.direct, own.objective()));
        if found != expected {
            return Err(Error::invalid("the new network", format!("{found:?}"), format!("{expected:?}")));
        }
        self.engine.set_parts(network.parts());
        Ok(())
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

    /// Suits the defaults to a training set of so many samples. A small one gets more decay in every layer, and, in the
    /// settings that are returned, smaller batches and more epochs. From 2,000 samples up, nothing changes.
    pub fn suit(&mut self, samples: usize) -> Result<FitConfig> {
        self.configure(.., |layer| sizing::regularize(layer, samples)).map(|()| sizing::fit(samples))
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
        check_rate("the rate scale", scale).map(|()| self.engine.set_rate_scale(scale))
    }

    /// Trains data-parallel from now on. All ranks must hold the same run, and make the same calls.
    ///
    /// [`fit`](Self::fit) gives each rank its shard of every batch. [`step`](Self::step) takes this rank's
    /// shard, which may be of any size or empty, and learns as from all shards together. If one rank refuses
    /// its shard, the step is an error on all, and changes no parameter.
    pub fn set_cluster(&mut self, cluster: Cluster) {
        self.engine.set_cluster(cluster);
    }

    /// Makes every step call `rule` in place of [`learn`](Self::learn), once the batch is clamped and has its first errors.
    ///
    /// [`fit`](Self::fit), ranks and the `Learner` then train by your rule. No file holds its code, so set it again
    /// after [`load`](Self::load). The example `feedback_alignment` shows one.
    pub fn set_rule(&mut self, rule: impl Fn(&mut Self) -> Result<()> + Send + Sync + 'static) {
        self.rule = Some(Arc::new(rule));
    }

    /// The number of training steps so far. Under phases that you drive, a batch counts when it first changes a weight.
    pub fn steps_taken(&self) -> u64 {
        self.engine.counts.steps_taken
    }

    /// The stages of a [`step`](Self::step), as text for people to read.
    pub fn plan(&self) -> String {
        (1..).zip(step::list(&self.engine)).map(|(number, stage)| format!("stage {number}: {stage}\n")).collect()
    }

    /// Allocates now what steps on batches of up to `batch_size` rows need, and forgets the present
    /// batch. On the tuned CPU kernels, such steps then allocate no tensor, except inside wrapped modules.
    #[inline(never)]
    pub fn reserve(&mut self, batch_size: usize) -> Result<()> {
        check_positive("the batch size", batch_size).and_then(|()| self.engine.check_memory(batch_size))?;
        step::reserve(&mut self.engine, batch_size)?;
        let like = Tensor::zeros([1, batch_size, self.network_config().d_target()], self.engine.home());
        self.engine.kernels().zero(&mut self.first_prediction, &like);
        Ok(())
    }

    pub(super) fn set_settings(&mut self, settings: Settings) -> Result<()> {
        settings.check(self.network_config()).map(|()| self.engine.set_settings(settings))
    }

    pub(in crate::pc) fn home(&self) -> (&B::Device, burn::tensor::DType) {
        self.engine.home()
    }

    fn depth(&self) -> usize {
        self.learning().len()
    }

    fn layers(&self, span: Span) -> Result<std::ops::Range<usize>> {
        span.resolve("layer", self.depth())
    }

    fn states(&self, span: Span) -> Result<std::ops::Range<usize>> {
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
    /// distribution under cross-entropy. On other devices a step reads nothing back, so it cannot tell.
    ///
    /// # Shapes
    /// `input` is `[batch, d_input]`; `target` and the result are `[batch, d_target]`.
    pub fn step(&mut self, input: Tensor<B, 2>, target: Tensor<B, 2>) -> Result<Tensor<B, 2>> {
        self.take_step(input, target, &[])?;
        Ok(self.own_rows(self.first_prediction.get().clone()))
    }

    /// [`step`](Self::step) for a head on an encoder. It also returns the gradient of the mean output
    /// loss by the input, for the encoder's backprop.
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
        let [prediction, input_gradient] = results.map(|result| self.own_rows(result));
        Ok(HeadStep { prediction, input_gradient })
    }

    /// The part of a step that follows the first errors: [`nudge`](Self::nudge),
    /// [`direct_feedback`](Self::direct_feedback), [`settle`](Self::settle) and
    /// [`update_weights`](Self::update_weights), the last at the configured [times](WeightUpdates). Called by itself, that takes
    /// the errors and activations as they are, and so is never a forward update.
    pub fn learn(&mut self) -> Result<()> {
        step::learn(&mut self.engine, None)
    }

    /// Takes a [`step`](Self::step) of the network's own rule on a copy, and reports on every layer. The trainer does not change.
    pub fn diagnose(&self, input: Tensor<B, 2>, target: Tensor<B, 2>) -> Result<Vec<Diagnosis>> {
        diagnostics::diagnose(self.engine.clone(), input, target)
    }

    /// Takes a [`step`](Self::step) on a copy, by [your rule](Self::set_rule) if there is one, and compares its gradients with
    /// those of the energy under the autodiff backend `A`. The worst comes first.
    ///
    /// The energy is that of the states that the step ends with, and of the weights before it. Each parameter's last gradient is
    /// checked, and each hidden state's in standard settling. A rule that does not descend this energy differs by design, as direct
    /// feedback, nudging, the Lagrangian and any other [time of the updates](WeightUpdates) do. A wrapped module is checked as it
    /// trains, so it must not draw random numbers, or be frozen with a batch norm.
    ///
    /// ```
    /// use backburn::pc::{DirectFeedback, KppcNetworkConfig, Trainer};
    /// use burn::{Tensor, backend::Autodiff};
    /// type B = backburn::DefaultBackend;
    ///
    /// let (config, device) = (KppcNetworkConfig::from_sizes(&[2, 8, 2]), Default::default());
    /// let mut trainer = Trainer::<B>::new(config.with_direct(DirectFeedback::None).init(&device)?)?;
    /// trainer.set_rule(|trainer| trainer.settle().and_then(|_| trainer.update_weights(..)));
    /// let (input, target) = (Tensor::from_data([[0.5, -1.0]], &device), Tensor::from_data([[0.0, 1.0]], &device));
    /// let worst = &trainer.check_gradients::<Autodiff<B>>(input, target)?[0];
    /// assert!(worst.relative < 1e-3, "{worst}");
    /// # Ok::<(), backburn::Error>(())
    /// ```
    pub fn check_gradients<A: AutodiffBackend<InnerBackend = B>>(
        &self,
        input: Tensor<B, 2>,
        target: Tensor<B, 2>,
    ) -> Result<Vec<Mismatch>> {
        admission::something_learns(&self.engine).and_then(|()| check::gradients::<A>(self.clone(), input, target))
    }

    /// `between` runs once the batch has its first errors.
    #[inline(never)]
    pub(super) fn take_step(&mut self, input: Tensor<B, 2>, target: Tensor<B, 2>, between: &[Phase]) -> Result<()> {
        let admitted = step::admit(&mut self.engine, input, target);
        let (batch, status, refusal) = match admitted {
            Ok(Some(batch)) => (batch, ShardStatus::Real, Ok(())),
            Ok(None) => (step::dummy_batch(&self.engine), ShardStatus::Empty, Ok(())),
            Err(refusal) if self.engine.cluster().size() == 1 => return Err(refusal),
            // The other ranks wait for this one's first message, which tells them.
            Err(refusal) => (step::dummy_batch(&self.engine), ShardStatus::Refused, Err(refusal)),
        };
        let steps = self.steps_taken();
        let presented = step::present(&mut self.engine, batch, status, &mut self.first_prediction);
        refusal.and(presented.and_then(|()| self.engine.run(between)).and_then(|()| match self.rule.clone() {
            Some(rule) => rule(self),
            None => self.learn(),
        }))?;
        self.engine.counts.steps_taken = steps + 1;
        Ok(())
    }

    /// A stand-in's row belongs to no sample.
    #[inline(never)]
    fn own_rows(&self, result: Matrices<B>) -> Tensor<B, 2> {
        match self.engine.batch.status {
            ShardStatus::Real => lower(result),
            _ => Tensor::zeros([0, result.dims()[2]], self.home()),
        }
    }
}

/// The phases of a step.
impl<B: Backend> Trainer<B> {
    /// Holds a state at `value`, `[batch, width]`, until it is unclamped or reset.
    ///
    /// The batch size must be that of the other clamped states. If it is new, the free states are
    /// forgotten.
    pub fn clamp(&mut self, state: usize, value: Tensor<B, 2>) -> Result<()> {
        let value = self.admit_state(state, value)?;
        if state == self.depth() {
            admission::target(&self.engine, &value)?;
        }
        if state == 0 && self.engine.batch.status != ShardStatus::Real {
            self.reset(..)?;
        }
        self.give_state(state, value, Some(Phase::Clamp(state)))
    }

    /// Holds a state at `value` where `mask` is true. The other elements are free, and start from
    /// `value` too unless [`initialize`](Self::initialize) sets them. Clamped elements still have errors.
    pub fn clamp_where(&mut self, state: usize, value: Tensor<B, 2>, mask: Tensor<B, 2, Bool>) -> Result<()> {
        check_shape("the mask", &value.dims(), &mask.dims())?;
        let value = self.admit_state(state, value)?;
        let free = value.ones_like().mask_fill(mask.to_device(&value.device()).unsqueeze(), 0.0);
        self.give_state(state, value, None)?;
        self.engine.write(self.engine.net().states[state].free, compute::untracked(free));
        self.engine.run(&[Phase::GivenMask(state)])
    }

    /// Clamps state 0.
    pub fn clamp_input(&mut self, input: Tensor<B, 2>) -> Result<()> {
        self.clamp(0, input)
    }

    /// Clamps the last state.
    pub fn clamp_target(&mut self, target: Tensor<B, 2>) -> Result<()> {
        self.clamp(self.depth(), target)
    }

    /// Frees states to settle from the values that they have.
    pub fn unclamp(&mut self, states: impl Into<Span>) -> Result<()> {
        self.engine.run(&[Phase::Unclamp(self.states(states.into())?)])
    }

    /// Whether the whole of a state is clamped.
    pub fn is_clamped(&self, state: usize) -> Result<bool> {
        check_index("state", state, self.depth() + 1)?;
        Ok(self.engine.net().is_clamped(self.engine.facts(), state))
    }

    /// Unclamps states, and forgets their values and the errors that depend on them.
    pub fn reset(&mut self, states: impl Into<Span>) -> Result<()> {
        let states = self.states(states.into())?;
        step::reset(&mut self.engine, states)
    }

    /// From the bottom up, sets whatever is free of the states that these layers predict to its
    /// prediction. The error of a wholly free hidden state is then exactly zero. It also undoes
    /// a nudge, and clears the multipliers.
    pub fn initialize(&mut self, layers: impl Into<Span>) -> Result<()> {
        self.engine.run(&[Phase::Initialize(self.layers(layers.into())?)])?;
        (self.engine.batch.owes_multipliers, self.engine.batch.is_counted) = (false, false);
        Ok(())
    }

    /// From the top down, sets whatever is free of these layers' input states to what their
    /// [`reverse`](crate::pc::KppcLayerConfig::reverse) predicts. With a label clamped, state 0 is then its image.
    pub fn initialize_from_above(&mut self, layers: impl Into<Span>) -> Result<()> {
        self.engine.run(&[Phase::InitializeFromAbove(self.layers(layers.into())?)])
    }

    /// Computes these layers' predictions, and leaves states and errors alone. A prediction is kept
    /// until the layer's weights or its input state change.
    pub fn predict(&mut self, layers: impl Into<Span>) -> Result<()> {
        self.engine.run(&[Phase::Predict(self.layers(layers.into())?)])
    }

    /// Brings the errors of these layers' predictions, and of their reverses, up to date: `z − μ` for a hidden state, and
    /// `y − μ` or `y − softmax(μ)` for the output.
    pub fn compute_errors(&mut self, layers: impl Into<Span>) -> Result<()> {
        self.engine.run(&[Phase::Errors(self.layers(layers.into())?)])
    }

    /// Moves the output's clamp as the configured [`Nudging`](crate::pc::Nudging) says, and refreshes the errors. From
    /// then on the gradients are divided by β. It acts once, until the output is clamped or
    /// [initialised](Self::initialize) again.
    pub fn nudge(&mut self) -> Result<()> {
        if self.inference().nudging.is_none() {
            return Ok(());
        }
        self.compute_errors(..)?;
        step::prepare_nudge(&mut self.engine);
        self.engine.run(&[Phase::Nudge, Phase::Errors(0..self.depth())])
    }

    /// Brings the output error to these layers by the network's [`DirectFeedback`](crate::pc::DirectFeedback) rule.
    /// The gated and plain rules move their weights and gains, from the output error as last computed. The primed rule moves
    /// the states that they predict. The last layer and the biases stay.
    pub fn direct_feedback(&mut self, layers: impl Into<Span>) -> Result<()> {
        self.engine.run(&[Phase::Direct(self.layers(layers.into())?)])
    }

    /// Moves the free ones of these states at once, from the errors as last computed:
    /// `z += inference_rate · (f′(z) ⊙ e_above Wᵀ − e)`, plus the errors of the layers that skip from it.
    ///
    /// A free input has no error of its own, and a free output none above it. Precisions, reverse layers, momentum, noise
    /// and a spike all act here; the [order](InferenceConfig::order) acts only in [`settle`](Self::settle).
    pub fn update_states(&mut self, states: impl Into<Span>) -> Result<()> {
        self.engine.run(&[Phase::UpdateStates(self.states(states.into())?)])
    }

    /// Runs the [configured](Self::set_inference) settling steps, changes no weight, and ends with
    /// fresh errors. Returns the number of steps, which a tolerance may have cut short.
    pub fn settle(&mut self) -> Result<usize> {
        let config = self.inference().with_updates(WeightUpdates::AfterSettling);
        step::settle(&mut self.engine, config, Vec::new(), None, None)
    }

    /// `λ += α e` for the hidden ones of these layers, from the errors as last computed. λ is zero
    /// in each new batch. Without a [`LagrangianConfig`](crate::pc::LagrangianConfig) it does nothing.
    pub fn update_multipliers(&mut self, layers: impl Into<Span>) -> Result<()> {
        let layers = self.layers(layers.into())?;
        if self.inference().lagrangian.is_some() {
            self.engine.run(&[Phase::Multipliers(layers)])?;
            self.engine.batch.owes_multipliers = false;
        }
        Ok(())
    }

    /// Updates W, b and Ψ of these layers, from the errors as last computed. The first update after
    /// [`initialize`](Self::initialize) also moves the running statistics, by those that it measured.
    ///
    /// The gradients are `−aᵀ e / B` for W and `−mean e` for b. That for Ψ is `−e_outputᵀ a / B` under the gated rule,
    /// `−e_outputᵀ z / B` under the plain one, and `−δᵀ a / B` under the primed one, for the state that the layer predicts.
    pub fn update_weights(&mut self, layers: impl Into<Span>) -> Result<()> {
        self.engine.run(&[Phase::UpdateWeights(self.layers(layers.into())?)]).map(|()| self.count_batch())
    }

    /// Steps one layer down gradients of your own, by its optimisers. Across ranks, give each the mean over its shard.
    pub fn apply_gradient(&mut self, layer: usize, gradient: LayerGradient<B>) -> Result<()> {
        check_index("layer", layer, self.depth())?;
        gradient.apply(&mut self.engine, layer).map(|()| self.count_batch())
    }

    fn count_batch(&mut self) {
        let was_counted = std::mem::replace(&mut self.engine.batch.is_counted, true);
        self.engine.counts.steps_taken += u64::from(!was_counted);
    }

    fn admit_state(&mut self, state: usize, value: Tensor<B, 2>) -> Result<Matrices<B>> {
        check_index("state", state, self.depth() + 1)?;
        let mut others = self.engine.net().states.iter().enumerate().filter(|&(other, _)| other != state);
        let rows = if others.any(|(_, other)| self.engine.facts().has(other.free)) {
            self.engine.batch.rows
        } else {
            value.dims()[0]
        };
        let value = admission::state(&self.engine, state, rows, value)?;
        self.engine.check_memory(rows).map(|()| value)
    }

    #[inline(never)]
    fn give_state(&mut self, state: usize, value: Matrices<B>, then: Option<Phase>) -> Result<()> {
        if self.batch_size() != value.dims()[1] {
            self.reset(..)?;
        }
        (self.engine.batch.rows, self.engine.batch.is_counted) =
            (value.dims()[1], self.engine.batch.is_counted && then.is_none());
        self.engine.batch.first_row = self.engine.cluster().rank() * value.dims()[1];
        self.engine.write(self.engine.net().states[state].z, value);
        self.engine.run(&[Phase::GivenState(state)].into_iter().chain(then).collect::<Vec<_>>())
    }
}

/// The values of the present batch. What is read never changes.
impl<B: Backend> Trainer<B> {
    /// The number of rows in the present batch, or 0 if there is none.
    pub fn batch_size(&self) -> usize {
        readings::rows(&self.engine).unwrap_or(0)
    }

    /// A state's value, `[batch, width]`.
    pub fn state(&self, state: usize) -> Result<Tensor<B, 2>> {
        check_index("state", state, self.depth() + 1)?;
        readings::state(&self.engine, state).map(lower)
    }

    /// Gives a state a value in the present batch, and leaves it as clamped or as free as it was.
    pub fn set_state(&mut self, state: usize, value: Tensor<B, 2>) -> Result<()> {
        check_index("state", state, self.depth() + 1)?;
        let rows = readings::rows(&self.engine).unwrap_or(value.dims()[0]);
        let value = admission::state(&self.engine, state, rows, value)?;
        self.engine.check_memory(rows).and_then(|()| self.give_state(state, value, None))
    }

    /// `a = f(z)` of a state: what the layer above it multiplies.
    pub fn activation(&self, state: usize) -> Result<Tensor<B, 2>> {
        self.require_state(state).map(|()| self.read(self.engine.net().states[state].a))
    }

    /// `f′(z)` of a state.
    pub fn slope(&self, state: usize) -> Result<Tensor<B, 2>> {
        self.require_state(state)?;
        Ok(lower(readings::slope(&self.engine, state)))
    }

    /// The error of a layer's prediction, as last computed, `[batch, d_output]`.
    pub fn error(&self, layer: usize) -> Result<Tensor<B, 2>> {
        check_index("layer", layer, self.depth())?;
        self.engine.net().require_errors(self.engine.facts(), [layer])?;
        Ok(self.read(self.engine.net().layers[layer].error))
    }

    /// Replaces an error that has been computed. Phases use yours until [`compute_errors`](Self::compute_errors) is called again.
    pub fn set_error(&mut self, layer: usize, error: Tensor<B, 2>) -> Result<()> {
        check_index("layer", layer, self.depth())?;
        self.engine.net().require_errors(self.engine.facts(), [layer])?;
        let dims = [self.batch_size(), self.network_config().layers[layer].d_output];
        let error = admission::computed(&self.engine, &format!("the error of layer {layer}"), dims, error)?;
        self.engine.write(self.engine.net().layers[layer].error, error);
        self.engine.run(&[Phase::GivenError(layer)])
    }

    /// A layer's prediction from its present weights and input state, `[batch, d_output]`.
    pub fn prediction(&self, layer: usize) -> Result<Tensor<B, 2>> {
        check_index("layer", layer, self.depth())?;
        let mut copy = self.engine.clone();
        copy.run(&[Phase::Preview(layer)])?;
        Ok(lower(copy.get(copy.net().layers[layer].preview)))
    }

    /// The batch-mean energy in these layers' errors, as last computed. It reads from the device.
    /// In a cluster, all ranks must ask together.
    pub fn energy(&self, layers: impl Into<Span>) -> Result<f64> {
        step::energy(&self.engine, self.layers(layers.into())?)
    }

    /// The gradients that [`update_weights`](Self::update_weights) would take for one layer from this rank's batch.
    pub fn layer_gradient(&mut self, layer: usize) -> Result<LayerGradient<B>> {
        check_index("layer", layer, self.depth()).and_then(|()| LayerGradient::take(&mut self.engine, layer))
    }

    /// The gradients that [`update_weights`](Self::update_weights) would take from this batch, under
    /// the names of the [state dictionary](KppcNetwork::state_dict).
    pub fn gradients(&self) -> Result<StateDict> {
        gradient::all(self.engine.clone())
    }

    fn require_state(&self, state: usize) -> Result<()> {
        check_index("state", state, self.depth() + 1)?;
        self.engine.net().require_states(self.engine.facts(), [state])
    }

    fn read(&self, slot: Slot) -> Tensor<B, 2> {
        lower(self.engine.get(slot))
    }
}
