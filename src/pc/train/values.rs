//! Reading and replacing the values of the present batch.

use burn::prelude::*;

use super::{LayerGradient, Trainer, checks, gradient, readings, step};
use crate::{
    Result,
    compute::Slot,
    nn::{config::Span, model::StateDict},
    pc::rules::Phase,
    support::error::check_index,
};

/// The values of the present batch. A tensor that these methods return is a copy, which later phases do not change.
impl<B: Backend> Trainer<B> {
    /// The number of rows in the present batch, or 0 if there is none.
    pub fn batch_size(&self) -> usize {
        readings::rows(&self.engine).unwrap_or(0)
    }

    /// A state's value, `[batch, width]`.
    pub fn state(&self, state: usize) -> Result<Tensor<B, 2>> {
        check_index("state", state, self.depth() + 1)?;
        readings::state(&self.engine, state)
    }

    /// Gives a state a value in the present batch, and leaves it as clamped or as free as it was.
    pub fn set_state(&mut self, state: usize, value: Tensor<B, 2>) -> Result<()> {
        check_index("state", state, self.depth() + 1)?;
        let rows = readings::rows(&self.engine).unwrap_or(value.dims()[0]);
        let value = checks::state(&self.engine, state, rows, value)?;
        self.engine.check_memory(rows, None)?;
        self.write_state(state, value, None)
    }

    /// A state's activation `a = f(z)`, which is the input of the layer above it.
    pub fn activation(&self, state: usize) -> Result<Tensor<B, 2>> {
        self.require_state(state)?;
        Ok(self.read(self.engine.net().states[state].a))
    }

    /// The slope `f′(z)` of a state's activation.
    pub fn slope(&self, state: usize) -> Result<Tensor<B, 2>> {
        self.require_state(state)?;
        Ok(readings::slope(&self.engine, state))
    }

    /// The error of a layer's prediction, as last computed, `[batch, d_output]`.
    pub fn error(&self, layer: usize) -> Result<Tensor<B, 2>> {
        check_index("layer", layer, self.depth())?;
        self.engine.require_errors([layer])?;
        Ok(self.read(self.engine.net().layers[layer].error))
    }

    /// Replaces an error that has been computed. The phases use yours until [`compute_errors`](Self::compute_errors) is
    /// called again.
    pub fn set_error(&mut self, layer: usize, error: Tensor<B, 2>) -> Result<()> {
        check_index("layer", layer, self.depth())?;
        self.engine.require_errors([layer])?;
        self.engine.net().require_cut(layer + 1)?;
        let dims = [self.batch_size(), self.engine.config().layers[layer].d_output()];
        let error = checks::computed(&self.engine, &format!("the error of layer {layer}"), dims, error)?;
        self.engine.write(self.engine.net().layers[layer].error, error);
        self.engine.run(&[Phase::GivenError(layer)])
    }

    /// A layer's prediction from its present weights and input state, `[batch, d_output]`.
    pub fn prediction(&self, layer: usize) -> Result<Tensor<B, 2>> {
        check_index("layer", layer, self.depth())?;
        let mut copy = self.engine.clone();
        copy.run(&[Phase::Preview(layer)])?;
        Ok(copy.get(copy.net().layers[layer].preview))
    }

    /// The batch-mean energy in these layers' errors, as last computed. It reads from the device.
    /// In a cluster, all ranks must ask together.
    pub fn energy(&self, layers: impl Into<Span>) -> Result<f64> {
        step::energy(&self.engine, self.layers(layers.into())?)
    }

    /// The gradients that [`update_weights`](Self::update_weights) would take for one layer from this rank's batch.
    pub fn layer_gradient(&mut self, layer: usize) -> Result<LayerGradient<B>> {
        check_index("layer", layer, self.depth())?;
        LayerGradient::take(&mut self.engine, layer)
    }

    /// The gradients that [`update_weights`](Self::update_weights) would take from this batch, under
    /// the names of the [state dictionary](crate::pc::KppcNetwork::state_dict).
    pub fn gradients(&self) -> Result<StateDict> {
        gradient::all(self.engine.clone())
    }

    fn require_state(&self, state: usize) -> Result<()> {
        check_index("state", state, self.depth() + 1)?;
        self.engine.require_states([state])
    }

    fn read(&self, slot: Slot) -> Tensor<B, 2> {
        self.engine.get(slot)
    }
}
