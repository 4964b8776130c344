//! A network as a head on an encoder that learns by backprop.

use burn::{prelude::*, tensor::backend::AutodiffBackend};

use super::Trainer;
use crate::{Result, graph, kernel::host::lower};

impl<B: Backend> Trainer<B> {
    /// [`step`](Self::step) for a head on an encoder. It also returns the gradient of the mean output
    /// loss by the input, for the encoder's backprop.
    ///
    /// That is the gradient through `forward`, from before the head learned. The first layer's own
    /// error would not do: after direct feedback it points uphill.
    ///
    /// ```
    /// use backburn::pc::{KppcNetworkConfig, Trainer};
    /// use burn::{Tensor, nn::LinearConfig};
    /// type B = backburn::DefaultBackend;
    ///
    /// let device = Default::default();
    /// let encoder = LinearConfig::new(3, 4).init::<burn::backend::Autodiff<B>>(&device);
    /// let mut head = Trainer::<B>::new(KppcNetworkConfig::from_sizes(&[4, 8, 2]).init(&device)?)?;
    /// let features = encoder.forward(Tensor::ones([1, 3], &device));
    /// let step = head.step_as_head(features.clone().inner(), Tensor::from_data([[0.0, 1.0]], &device))?;
    /// assert!(encoder.weight.grad(&step.backward(features)).is_some());
    /// # Ok::<(), backburn::Error>(())
    /// ```
    pub fn step_as_head(&mut self, input: Tensor<B, 2>, target: Tensor<B, 2>) -> Result<HeadStep<B>> {
        self.run(|trainer| {
            trainer.present(input, target)?;
            let input_gradient = lower(trainer.backpropagate(&mut |_, _, _| {}));
            trainer.learn()?;
            Ok(HeadStep { prediction: lower(trainer.first_prediction.get().clone()), input_gradient })
        })
    }
}

/// What [`Trainer::step_as_head`] returns.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HeadStep<B: Backend> {
    /// The prediction from before the step, `[batch, d_target]`.
    pub prediction: Tensor<B, 2>,
    /// `[batch, d_input]`
    pub input_gradient: Tensor<B, 2>,
}

impl<B: Backend> HeadStep<B> {
    /// The gradients of the encoder that made `features`, the head's input, for any Burn optimiser.
    pub fn backward<A: AutodiffBackend<InnerBackend = B>>(&self, features: Tensor<A, 2>) -> A::Gradients {
        graph::backward_from(features, self.input_gradient.clone())
    }
}
