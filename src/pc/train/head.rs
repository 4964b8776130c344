//! A network as a head on an encoder that learns by backprop.

use burn::{prelude::*, tensor::backend::AutodiffBackend};

use crate::compute::graph;

/// What [`Trainer::step_as_head`](super::Trainer::step_as_head) returns.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HeadStep<B: Backend> {
    /// The prediction from before the step, `[batch, d_target]`.
    pub prediction: Tensor<B, 2>,
    /// The gradient of the mean output loss with respect to the head's input, `[batch, d_input]`.
    pub input_gradient: Tensor<B, 2>,
}

impl<B: Backend> HeadStep<B> {
    /// Backpropagates through the encoder that made `features`, the head's input. Any Burn optimiser can use the
    /// result.
    pub fn backward<A: AutodiffBackend<InnerBackend = B>>(&self, features: Tensor<A, 2>) -> A::Gradients {
        graph::backward_from(features, self.input_gradient.clone())
    }
}
