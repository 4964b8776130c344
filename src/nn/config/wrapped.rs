//! What a layer knows of a Burn module that it wraps.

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
    pub(crate) outline: Outline,
    #[serde(skip)]
    pub(crate) code: Option<Arc<Code>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Outline {
    pub d_input: usize,
    pub d_output: usize,
    /// The trainable values in its matrices.
    pub weight_count: usize,
    /// Those in its vectors.
    pub bias_count: usize,
    /// Those in its running statistics.
    #[serde(default)]
    pub statistic_count: usize,
    /// Frozen parameters are not saved, so a restored module must bring the same ones.
    pub frozen_checksum: u32,
}

/// The name is left out, since a type can move or be renamed between a save and a load.
impl PartialEq for WrappedModule {
    fn eq(&self, other: &Self) -> bool {
        self.outline == other.outline
    }
}

#[derive(Debug)]
pub(crate) struct Code {
    /// Of W, of b and of the running statistics.
    pub first_values: [Vec<f64>; 3],
    /// Of one sample of the input, and of the output.
    pub shapes: [Vec<usize>; 2],
    pub passes: Passes,
    /// What makes the module again from those.
    pub build: Box<dyn Any + Send + Sync>,
}

/// Each takes the input and W, and then b and the running statistics if there are any. The last two take an error at the
/// output before those.
#[derive(Clone, Debug, Default)]
pub(crate) struct Passes {
    /// Gives the output in training, and the next running statistics.
    pub forward: Callee,
    pub infer: Callee,
    /// Gives the input's gradient.
    pub to_input: Callee,
    /// Gives those of W and b.
    pub to_parameters: Callee,
}

impl WrappedModule {
    pub(crate) fn widths(&self) -> [usize; 2] {
        [self.outline.d_input, self.outline.d_output]
    }

    /// A module without matrices gets one unused weight, as backends dislike empty tensors.
    pub(crate) fn weight_shape(&self) -> [usize; 2] {
        [1, self.outline.weight_count.max(1)]
    }

    pub(crate) fn bias_width(&self) -> Option<usize> {
        Some(self.outline.bias_count).filter(|&count| count > 0)
    }

    pub(crate) fn statistics_width(&self) -> Option<usize> {
        Some(self.outline.statistic_count).filter(|&count| count > 0)
    }

    /// Whether it has parameters, and all were frozen when it was wrapped.
    pub(crate) fn is_frozen(&self) -> bool {
        self.outline.weight_count + self.outline.bias_count == 0 && self.outline.frozen_checksum != 0
    }

    /// Without its code they can be planned, but not run.
    pub(crate) fn passes(&self) -> Passes {
        self.code.as_ref().map(|code| code.passes.clone()).unwrap_or_default()
    }

    pub(crate) fn check<B: Backend>(&self, layer: &str) -> Result<()> {
        let (fault, remedy) = match &self.code {
            Some(code) if code.passes.forward.function::<B>().is_some() => return Ok(()),
            Some(_) => ("of another backend", "made on this backend, or on `Autodiff` of it"),
            None => ("without its code, which no file holds", "built by you, and then filled by `restore`"),
        };
        Err(Error::invalid(layer, format!("a `{}` {fault}", self.name), remedy))
    }
}
