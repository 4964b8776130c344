//! A network's parameters by name.

use std::collections::BTreeMap;

use burn::{module::Param, prelude::*};

use super::{KppcNetwork, layer::other_entries};
use crate::{Result, checkpoint::Tensors, compute};

/// Tensors by name: `layers.0.weight`, `layers.0.bias`, `layers.0.feedback`, `layers.0.gain` and so on.
pub type StateDict = BTreeMap<String, TensorData>;

impl<B: Backend> KppcNetwork<B> {
    /// A copy of every parameter and running statistic, on the host.
    #[inline(never)]
    pub fn state_dict(&self) -> StateDict {
        let mut state = StateDict::new();
        for (index, layer) in self.layers().iter().enumerate() {
            let name = |own: &str| format!("layers.{index}.{own}");
            state.insert(name("weight"), compute::to_data(layer.weight()));
            state.extend(layer.bias().map(|bias| (name("bias"), compute::to_data(bias))));
            state.extend(layer.feedback().map(|feedback| (name("feedback"), compute::to_data(feedback))));
            for (other, entry) in layer.others().iter().zip(other_entries(layer.config())) {
                let mut data = compute::to_data(other.val());
                if other.dims() == entry.dims {
                    data.shape = entry.shape().to_vec().into();
                }
                state.insert(name(&entry.name), data);
            }
        }
        state
    }

    /// Replaces every parameter. A missing, extra, misshapen or non-finite tensor is an error, and
    /// then nothing changes.
    pub fn load_state_dict(&mut self, state: StateDict) -> Result<()> {
        let (mut layers, mut state) = (self.layers().to_vec(), Tensors(state));
        for (index, layer) in layers.iter_mut().enumerate() {
            let (name, entries) = (|own: &str| format!("layers.{index}.{own}"), other_entries(layer.config()));
            let own = &mut layer.fields;
            load(&mut own.weight, name("weight"), None, &mut state)?;
            own.bias.iter_mut().try_for_each(|bias| load(bias, name("bias"), None, &mut state))?;
            own.feedback.iter_mut().try_for_each(|feedback| load(feedback, name("feedback"), None, &mut state))?;
            for (other, entry) in own.others.iter_mut().flatten().zip(entries) {
                let shape = Some(entry.shape()).filter(|_| other.dims() == entry.dims);
                load(other, name(&entry.name), shape, &mut state)?;
            }
        }
        state.finish()?;
        layers.iter_mut().for_each(|layer| layer.refusal = None);
        self.fields.layers = layers;
        Ok(())
    }
}

/// It is stored in its own shape, unless another is given.
fn load<B: Backend, const D: usize>(
    parameter: &mut Param<Tensor<B, D>>,
    name: String,
    shape: Option<&[usize]>,
    state: &mut Tensors,
) -> Result<()> {
    let dims = parameter.dims();
    let tensor = state.take(&name, shape.unwrap_or(&dims), dims, (&parameter.device(), parameter.dtype()))?;
    *parameter = parameter.clone().transform_for_load(compute::untracked(tensor), parameter.id);
    Ok(())
}
