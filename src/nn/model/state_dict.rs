//! A network's parameters by name.

use std::collections::BTreeMap;

use burn::{module::Param, prelude::*};

use super::{KppcNetwork, layer::other_entries};
use crate::{Result, checkpoint::Tensors, compute};

/// Tensors by name: `layers.0.weight`, `layers.0.bias`, `layers.0.feedback`, `layers.0.gain` and so on.
pub type StateDict = BTreeMap<String, TensorData>;

impl<B: Backend> KppcNetwork<B> {
    /// A copy of every parameter and running statistic, on the host.
    ///
    /// # Panics
    /// After a `load_record` that was refused, with the error of [`try_load_record`](Self::try_load_record).
    #[inline(never)]
    pub fn state_dict(&self) -> StateDict {
        let mut state = StateDict::new();
        for (index, layer) in self.layers().iter().enumerate() {
            layer.assert_loaded();
            let name = |tensor: &str| format!("layers.{index}.{tensor}");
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
        let mut layers = self.layers().to_vec();
        let mut state = Tensors(state);
        for (index, layer) in layers.iter_mut().enumerate() {
            let name = |tensor: &str| format!("layers.{index}.{tensor}");
            let entries = other_entries(layer.config());
            layer.refusal = None;
            let fields = &mut layer.fields;
            load(&mut fields.weight, name("weight"), None, &mut state)?;
            if let Some(bias) = &mut fields.bias {
                load(bias, name("bias"), None, &mut state)?;
            }
            if let Some(feedback) = &mut fields.feedback {
                load(feedback, name("feedback"), None, &mut state)?;
            }
            for (other, entry) in fields.others.iter_mut().flatten().zip(entries) {
                let shape = Some(entry.shape()).filter(|_| other.dims() == entry.dims);
                load(other, name(&entry.name), shape, &mut state)?;
            }
        }
        state.finish()?;
        self.fields.layers = layers;
        Ok(())
    }
}

/// Replaces a parameter by the tensor called `name`. That tensor must have `shape`, or else the parameter's shape.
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
