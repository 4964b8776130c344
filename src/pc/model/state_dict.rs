//! A network's parameters by name.

use std::collections::BTreeMap;

use burn::{module::Param, prelude::*};

use super::KppcNetwork;
use crate::{
    Result,
    checkpoint::Tensors,
    kernel,
    pc::{config::KppcNetworkConfig, rules::Part},
};

/// Tensors by name: `layers.0.weight`, `layers.0.bias`, `layers.0.feedback` and so on.
pub type StateDict = BTreeMap<String, TensorData>;

/// A parameter's name, and its shape as users see it.
pub(in crate::pc) struct Entry {
    pub name: String,
    pub shape: Vec<usize>,
}

fn name(layer: usize, part: Part) -> String {
    format!("layers.{layer}.{}", ["weight", "bias", "feedback"][part as usize])
}

/// W, b and Ψ of each layer in turn, as far as they exist.
pub(in crate::pc) fn entries(config: &KppcNetworkConfig) -> Vec<Entry> {
    let entry = |layer: usize, part: Part| {
        let dims = part.dims(config, layer)?;
        Some(Entry { name: name(layer, part), shape: dims[usize::from(part == Part::Bias)..].to_vec() })
    };
    (0..config.layers.len())
        .flat_map(|layer| Part::ALL.into_iter().filter_map(move |part| entry(layer, part)))
        .collect()
}

impl<B: Backend> KppcNetwork<B> {
    /// A copy of every parameter, on the host.
    #[inline(never)]
    pub fn state_dict(&self) -> StateDict {
        let mut state = StateDict::new();
        for (index, layer) in self.layers().iter().enumerate() {
            state.insert(name(index, Part::Weight), kernel::to_data(layer.weight()));
            state.extend(layer.bias().map(|bias| (name(index, Part::Bias), kernel::to_data(bias))));
            state.extend(layer.feedback().map(|feedback| (name(index, Part::Feedback), kernel::to_data(feedback))));
        }
        state
    }

    /// Replaces every parameter. A missing, extra, misshapen or non-finite tensor is an error, and
    /// then nothing changes.
    pub fn load_state_dict(&mut self, state: StateDict) -> Result<()> {
        let (mut layers, mut state) = (self.layers().to_vec(), Tensors(state));
        for (index, layer) in layers.iter_mut().map(|layer| &mut layer.fields).enumerate() {
            load(&mut layer.weight, name(index, Part::Weight), &mut state)?;
            layer.bias.iter_mut().try_for_each(|bias| load(bias, name(index, Part::Bias), &mut state))?;
            layer.feedback.iter_mut().try_for_each(|own| load(own, name(index, Part::Feedback), &mut state))?;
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
    let dims = parameter.dims();
    let tensor = kernel::untracked(state.take(&name, &dims, dims, (&parameter.device(), parameter.dtype()))?);
    *parameter = parameter.clone().transform_for_load(tensor, parameter.id);
    Ok(())
}
