//! The description of a Burn module that a layer wraps.

use std::{any::Any, sync::Arc};

use burn::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, compute::Callee};

/// A module inside a [`LayerKind`](super::LayerKind), as [`KppcLayerConfig::module`](super::KppcLayerConfig::module)
/// makes it. A file holds its sizes but not its code.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WrappedModule {
    pub(crate) name: String,
    #[serde(flatten)]
    pub(crate) sizes: ModuleSizes,
    #[serde(skip)]
    pub(crate) code: Option<Arc<ModuleCode>>,
}

/// The sizes of a wrapped module, as a file stores them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ModuleSizes {
    pub d_input: usize,
    pub d_output: usize,
    /// The number of trainable values in the module's matrices.
    pub weight_count: usize,
    /// The number of trainable values in the module's vectors.
    pub bias_count: usize,
    /// The number of values in the module's running statistics.
    #[serde(default)]
    pub statistic_count: usize,
    /// A checksum of the frozen parameters. They are not saved, so a restored module must bring the same ones.
    pub frozen_checksum: u32,
}

/// The comparison ignores the name, since a type can move or be renamed between a save and a load.
impl PartialEq for WrappedModule {
    fn eq(&self, other: &Self) -> bool {
        self.sizes == other.sizes
    }
}

/// The parts of a wrapped module that a file cannot hold.
#[derive(Debug)]
pub(crate) struct ModuleCode {
    /// The initial values of W, of b and of the running statistics.
    pub first_values: [Vec<f64>; 3],
    /// The shapes of one sample of the input and of the output.
    pub shapes: [Vec<usize>; 2],
    pub functions: ModuleFunctions,
    /// Rebuilds the user's module from W, b and the running statistics.
    pub build: Box<dyn Any + Send + Sync>,
}

/// The functions through which a plan calls a wrapped module.
///
/// Each takes the input and W, and then b and the running statistics if there are any. The two backward functions take
/// the error at the output before these.
#[derive(Clone, Debug, Default)]
pub(crate) struct ModuleFunctions {
    /// Returns the output in training mode, and the next running statistics.
    pub forward: Callee,
    /// Returns the output in inference mode.
    pub infer: Callee,
    /// Returns the gradient of the input.
    pub to_input: Callee,
    /// Returns the gradients of W and b.
    pub to_parameters: Callee,
}

impl WrappedModule {
    pub(crate) fn widths(&self) -> [usize; 2] {
        [self.sizes.d_input, self.sizes.d_output]
    }

    /// The shape of W. A module without matrices gets one unused weight, as not all backends support empty tensors.
    pub(crate) fn weight_shape(&self) -> [usize; 2] {
        [1, self.sizes.weight_count.max(1)]
    }

    pub(crate) fn bias_width(&self) -> Option<usize> {
        Some(self.sizes.bias_count).filter(|&count| count > 0)
    }

    pub(crate) fn statistics_width(&self) -> Option<usize> {
        Some(self.sizes.statistic_count).filter(|&count| count > 0)
    }

    /// Whether the module has parameters, and all of them were frozen when it was wrapped.
    pub(crate) fn is_frozen(&self) -> bool {
        self.sizes.weight_count + self.sizes.bias_count == 0 && self.sizes.frozen_checksum != 0
    }

    /// The module's functions. If it has no code they are empty, which is enough to make a plan but not to run one.
    pub(crate) fn functions(&self) -> ModuleFunctions {
        self.code.as_ref().map(|code| code.functions.clone()).unwrap_or_default()
    }

    /// Checks that the module has code for this backend.
    pub(crate) fn check<B: Backend>(&self, layer: &str) -> Result<()> {
        let name = &self.name;
        match &self.code {
            Some(code) if code.functions.forward.function::<B>().is_some() => Ok(()),
            Some(_) => Err(Error::other(format!(
                "The `{name}` in {layer} was made on another backend. Make it on this backend, or on `Autodiff` of it."
            ))),
            None => Err(Error::other(format!(
                "The `{name}` in {layer} has no code, as a file cannot hold code. \
                 Build the network yourself, and then call `restore`."
            ))),
        }
    }
}
