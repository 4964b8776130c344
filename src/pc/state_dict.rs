//! A network's parameters by name.

use std::collections::BTreeMap;

use burn::{module::Param, prelude::*};

use super::KppcNetwork;
use crate::{Error, Result, error::check_shape, kernel};

/// Tensors by name: `layers.0.weight`, `layers.0.bias`, `layers.0.feedback` and so on.
pub type StateDict = BTreeMap<String, TensorData>;

pub(super) fn name(layer: usize, part: &str) -> String {
    format!("layers.{layer}.{part}")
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
    pub fn load_state_dict(&mut self, mut state: StateDict) -> Result<()> {
        let mut layers = self.layers.clone();
        for (index, layer) in layers.iter_mut().enumerate() {
            load(&mut layer.weight, name(index, "weight"), &mut state)?;
            layer.bias.iter_mut().try_for_each(|bias| load(bias, name(index, "bias"), &mut state))?;
            layer.feedback.iter_mut().try_for_each(|feedback| load(feedback, name(index, "feedback"), &mut state))?;
        }
        if let Some(extra) = state.keys().next() {
            return Err(Error::invalid(
                format!("the tensor `{extra}`"),
                "extra",
                "left out: the network has no such parameter",
            ));
        }
        self.layers = layers;
        Ok(())
    }
}

fn load<B: Backend, const D: usize>(
    parameter: &mut Param<Tensor<B, D>>,
    name: String,
    state: &mut StateDict,
) -> Result<()> {
    let what = format!("the tensor `{name}`");
    let data = state.remove(&name).ok_or_else(|| Error::invalid(&what, "missing", "present"))?;
    check_shape(&what, &parameter.dims(), &data.shape)?;
    if let Some(value) = data.iter::<f64>().find(|value| !value.is_finite()) {
        return Err(Error::invalid(format!("a value of {what}"), value, "finite"));
    }
    let tensor = kernel::untracked(Tensor::from_data(data, (&parameter.device(), parameter.dtype())));
    *parameter = parameter.clone().transform_for_load(tensor, parameter.id);
    Ok(())
}
