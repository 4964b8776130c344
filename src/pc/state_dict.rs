//! A network's parameters by name.

use std::collections::BTreeMap;

use burn::{module::Param, prelude::*};

use super::{KppcNetwork, KppcNetworkConfig};
use crate::{Result, checkpoint::Tensors, kernel};

/// Tensors by name: `layers.0.weight`, `layers.0.bias`, `layers.0.feedback` and so on.
pub type StateDict = BTreeMap<String, TensorData>;

fn name(layer: usize, part: &str) -> String {
    format!("layers.{layer}.{part}")
}

/// The names and shapes of a layer's W, b and Ψ, as far as they exist.
pub(super) fn layout(config: &KppcNetworkConfig, layer: usize) -> Vec<(String, Vec<usize>)> {
    let own = &config.layers[layer];
    let shapes = [
        ("weight", Some(own.weight_shape().into())),
        ("bias", own.bias_width().map(|width| vec![width])),
        ("feedback", config.feedback_shape(layer).map(Vec::from)),
    ];
    shapes.into_iter().filter_map(|(part, shape)| Some((name(layer, part), shape?))).collect()
}

impl<B: Backend> KppcNetwork<B> {
    /// A copy of every parameter, on the host.
    pub fn state_dict(&self) -> StateDict {
        let mut state = StateDict::new();
        for (index, layer) in self.layers.iter().enumerate() {
            state.insert(name(index, "weight"), layer.weight().into_data());
            state.extend(layer.bias().map(|bias| (name(index, "bias"), bias.into_data())));
            state.extend(layer.feedback().map(|feedback| (name(index, "feedback"), feedback.into_data())));
        }
        state
    }

    /// Replaces every parameter. A missing, extra, misshapen or non-finite tensor is an error, and
    /// then nothing changes.
    pub fn load_state_dict(&mut self, state: StateDict) -> Result<()> {
        let (mut layers, mut state) = (self.layers.clone(), Tensors(state));
        for (index, layer) in layers.iter_mut().enumerate() {
            load(&mut layer.weight, name(index, "weight"), &mut state)?;
            layer.bias.iter_mut().try_for_each(|bias| load(bias, name(index, "bias"), &mut state))?;
            layer.feedback.iter_mut().try_for_each(|feedback| load(feedback, name(index, "feedback"), &mut state))?;
        }
        state.finish()?;
        self.layers = layers;
        Ok(())
    }
}

fn load<B: Backend, const D: usize>(
    parameter: &mut Param<Tensor<B, D>>,
    name: String,
    state: &mut Tensors,
) -> Result<()> {
    let tensor = kernel::untracked(state.take(
        &name,
        &parameter.dims(),
        parameter.dims(),
        (&parameter.device(), parameter.dtype()),
    )?);
    *parameter = parameter.clone().transform_for_load(tensor, parameter.id);
    Ok(())
}
