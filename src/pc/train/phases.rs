//! The present batch, and the phases that move its states and the weights.

use burn::prelude::*;

use super::{LayerGradient, Trainer, checks, engine::ShardStatus, readings, step};
use crate::{
    Result,
    compute::{self, Matrix},
    nn::config::Span,
    pc::{config::WeightUpdates, rules::Phase},
    support::error::{check_index, check_shape},
};

/// The phases of a step, for rules and schedules of your own.
///
/// A network of L layers has the states 0 (the input) to L (the target). Layer `l` predicts state `l + 1` from state
/// `l`. Each phase takes a [`Span`]: one layer or state, a range, or `..` for the whole network. Phases read the errors
/// *as last computed*, so call [`compute_errors`](Self::compute_errors) wherever your schedule wants fresh ones. It
/// does no work for those that are fresh already.
///
/// ```
/// use backburn::pc::{KppcNetworkConfig, Method};
/// use burn::Tensor;
/// # type B = backburn::DefaultBackend;
///
/// let device = Default::default();
/// let mut trainer = Method::Pc.trainer::<B>(KppcNetworkConfig::from_sizes(&[2, 8, 2]), &device)?;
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
impl<B: Backend> Trainer<B> {
    /// Holds a state at `value`, `[batch, width]`, until it is unclamped or reset.
    ///
    /// The batch size must be that of the other clamped states. If it is new, the free states are
    /// forgotten.
    pub fn clamp(&mut self, state: usize, value: Tensor<B, 2>) -> Result<()> {
        let value = self.check_clamp(state, value)?;
        if state == self.depth() {
            checks::target(&self.engine, &value)?;
        }
        if state == 0 && self.engine.batch.status != ShardStatus::Real {
            self.reset(..)?;
        }
        self.write_state(state, value, Some(Phase::Clamp(state)))
    }

    /// Holds a state at `value` where `mask` is true. The other elements are free, and start from
    /// `value` too unless [`initialize`](Self::initialize) sets them. Clamped elements still have errors.
    pub fn clamp_where(&mut self, state: usize, value: Tensor<B, 2>, mask: Tensor<B, 2, Bool>) -> Result<()> {
        check_shape("the mask", &value.dims(), &mask.dims())?;
        let value = self.check_clamp(state, value)?;
        let free = value.ones_like().mask_fill(mask.to_device(&value.device()), 0.0);
        self.write_state(state, value, None)?;
        self.engine.write(self.engine.net().states[state].free, compute::untracked(free));
        self.engine.run(&[Phase::GivenMask(state)])
    }

    /// [Clamps](Self::clamp) the input, which is state 0.
    pub fn clamp_input(&mut self, input: Tensor<B, 2>) -> Result<()> {
        self.clamp(0, input)
    }

    /// [Clamps](Self::clamp) the output, which is the last state, at its target.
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

    /// The forward pass: from the bottom up, sets the free elements of the states that these layers predict to their
    /// predictions. The error of a wholly free hidden state is then exactly zero. It also undoes a nudge, and clears
    /// the multipliers.
    pub fn initialize(&mut self, layers: impl Into<Span>) -> Result<()> {
        self.engine.run(&[Phase::Initialize(self.layers(layers.into())?)])?;
        self.engine.batch.owes_multipliers = false;
        self.engine.batch.is_counted = false;
        Ok(())
    }

    /// From the top down, sets the free elements of these layers' input states to the predictions of their
    /// [reverses](crate::pc::KppcLayerConfig::reverse). With a label clamped, state 0 is then an image of that label.
    pub fn initialize_from_above(&mut self, layers: impl Into<Span>) -> Result<()> {
        self.engine.run(&[Phase::InitializeFromAbove(self.layers(layers.into())?)])
    }

    /// Computes these layers' predictions, and leaves states and errors alone. A prediction is kept
    /// until the layer's weights or its input state change.
    pub fn predict(&mut self, layers: impl Into<Span>) -> Result<()> {
        self.engine.run(&[Phase::Predict(self.layers(layers.into())?)])
    }

    /// Brings the errors of these layers' predictions, and of their reverses, up to date: `z − μ` for a hidden state,
    /// and `y − μ` or `y − softmax(μ)` for the output.
    pub fn compute_errors(&mut self, layers: impl Into<Span>) -> Result<()> {
        self.engine.run(&[Phase::Errors(self.layers(layers.into())?)])
    }

    /// Moves the output's clamp as the configured [`Nudging`](crate::pc::Nudging) says, and refreshes the errors. From
    /// then on the gradients are divided by β. It acts once, until the output is clamped or
    /// [initialised](Self::initialize) again.
    pub fn nudge(&mut self) -> Result<()> {
        if self.engine.settings().inference.nudging.is_none() {
            return Ok(());
        }
        self.compute_errors(..)?;
        step::prepare_nudge(&mut self.engine);
        self.engine.run(&[Phase::Nudge, Phase::Errors(0..self.depth())])
    }

    /// Brings the output error to these layers by the network's [`DirectFeedback`](crate::pc::DirectFeedback) rule.
    /// The default rule, `primed`, moves the states that these layers predict. The gated and plain rules move the
    /// layers' weights and gains, from the output error as last computed. The last layer and the biases do not change.
    pub fn direct_feedback(&mut self, layers: impl Into<Span>) -> Result<()> {
        self.engine.run(&[Phase::Direct(self.layers(layers.into())?)])
    }

    /// Moves those of these states that are free, all at once and from the errors as last computed:
    /// `z += inference_rate · (f′(z) ⊙ e_above Wᵀ − e)`, plus the errors of the layers that skip from it.
    ///
    /// A free input has no error of its own, and a free output none above it. Precisions, reverse layers, momentum,
    /// noise and a spike all act here; the [order](crate::pc::InferenceConfig::order) acts only in
    /// [`settle`](Self::settle).
    pub fn update_states(&mut self, states: impl Into<Span>) -> Result<()> {
        self.engine.run(&[Phase::UpdateStates(self.states(states.into())?)])
    }

    /// Runs the [configured](Self::set_inference) settling steps, changes no weight, and ends with
    /// fresh errors. Returns the number of steps, which a tolerance may have cut short.
    pub fn settle(&mut self) -> Result<usize> {
        let config = self.engine.settings().inference.with_updates(WeightUpdates::AfterSettling);
        step::settle(&mut self.engine, config, Vec::new(), None, None)
    }

    /// Applies `λ += α e` in those of these layers that are hidden, from the errors as last computed. λ is zero
    /// in each new batch. Without a [`LagrangianConfig`](crate::pc::LagrangianConfig) it does nothing.
    pub fn update_multipliers(&mut self, layers: impl Into<Span>) -> Result<()> {
        let layers = self.layers(layers.into())?;
        if self.engine.settings().inference.lagrangian.is_some() {
            self.engine.run(&[Phase::Multipliers(layers)])?;
            self.engine.batch.owes_multipliers = false;
        }
        Ok(())
    }

    /// Updates W, b and Ψ of these layers, from the errors as last computed. The first update after
    /// [`initialize`](Self::initialize) also moves the running statistics, by those that it measured.
    ///
    /// The gradients are `−aᵀ e / B` for W and `−mean e` for b. That for Ψ is `−e_outputᵀ a / B` under the gated rule,
    /// `−e_outputᵀ z / B` under the plain one, and `−δᵀ a / B` under the primed one, for the state that the layer
    /// predicts.
    pub fn update_weights(&mut self, layers: impl Into<Span>) -> Result<()> {
        self.engine.run(&[Phase::UpdateWeights(self.layers(layers.into())?)])?;
        self.count_batch();
        Ok(())
    }

    /// Updates one layer by its optimisers, from gradients of your own. In a cluster, each rank gives the mean over its
    /// shard.
    pub fn apply_gradient(&mut self, layer: usize, gradient: LayerGradient<B>) -> Result<()> {
        check_index("layer", layer, self.depth())?;
        gradient.apply(&mut self.engine, layer)?;
        self.count_batch();
        Ok(())
    }

    /// Counts the present batch as a step, unless it has been counted already.
    fn count_batch(&mut self) {
        if !self.engine.batch.is_counted {
            self.engine.batch.is_counted = true;
            self.engine.counts.steps_taken += 1;
        }
    }

    /// Checks a value at which a state is to be clamped. It must have as many rows as any other clamped state.
    fn check_clamp(&mut self, state: usize, value: Tensor<B, 2>) -> Result<Matrix<B>> {
        check_index("state", state, self.depth() + 1)?;
        let mut others = self.engine.net().states.iter().enumerate().filter(|&(other, _)| other != state);
        let rows = if others.any(|(_, other)| self.engine.facts().has(other.free)) {
            self.engine.batch.rows
        } else {
            value.dims()[0]
        };
        let value = checks::state(&self.engine, state, rows, value)?;
        self.engine.check_memory(rows, None)?;
        Ok(value)
    }

    /// Writes a checked value into a state, and runs the phase that clamps it, if one is given.
    #[inline(never)]
    pub(super) fn write_state(&mut self, state: usize, value: Matrix<B>, clamp: Option<Phase>) -> Result<()> {
        let rows = value.dims()[0];
        if readings::rows(&self.engine).unwrap_or(0) != rows {
            self.reset(..)?;
        }
        self.engine.batch.rows = rows;
        self.engine.batch.first_row = self.engine.cluster().rank() * rows;
        if clamp.is_some() {
            // A newly clamped value makes this a new batch.
            self.engine.batch.is_counted = false;
        }
        self.engine.write(self.engine.net().states[state].z, value);
        self.engine.run(&[Phase::GivenState(state)].into_iter().chain(clamp).collect::<Vec<_>>())
    }
}
