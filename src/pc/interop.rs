//! Working beside ordinary Burn modules: as plain `Linear` layers, and as a head on an encoder.

use burn::{nn::Linear, prelude::*};

use super::{Activation, KppcLayer, KppcLayerConfig, KppcNetwork, Trainer, connection::Connection, stack::member};
use crate::{
    Result,
    kernel::{Activated, Buffer, Nonlinearity, host::lower},
};

impl<B: Backend> KppcLayer<B> {
    /// A layer with the parameters of `linear`, which applies `activation` to its *input*.
    pub fn from_linear(linear: Linear<B>, activation: Activation) -> Self {
        let [d_input, d_output] = linear.weight.dims();
        let config =
            KppcLayerConfig::new(d_input, d_output).with_activation(activation).with_bias(linear.bias.is_some());
        Self { weight: linear.weight, bias: linear.bias, feedback: None, config }
    }

    /// W and b as a Burn layer. Apply the layer's activation before it.
    pub fn to_linear(&self) -> Linear<B> {
        Linear { weight: self.weight.clone(), bias: self.bias.clone() }
    }
}

impl<B: Backend> KppcNetwork<B> {
    /// Each layer as the activation of its input and a Burn `Linear`, so that a trained model can
    /// ship without this crate. [`KppcLayer::from_linear`] is the way back.
    pub fn to_linears(&self) -> Vec<(Activation, Linear<B>)> {
        self.layers.iter().map(|layer| (layer.config.activation, layer.to_linear())).collect()
    }
}

impl<B: Backend> Trainer<B> {
    /// [`step`](Self::step) for a head on an encoder. It also returns the gradient of the mean output
    /// loss by the input, for the encoder's backprop.
    ///
    /// That is the gradient through `forward`, from before the head learned. The first layer's own
    /// error would not do: after direct feedback it points uphill.
    pub fn step_as_head(&mut self, input: Tensor<B, 2>, target: Tensor<B, 2>) -> Result<HeadStep<B>> {
        self.run(|trainer| {
            trainer.present(input, target)?;
            let input_gradient = lower(trainer.input_gradient().get().clone());
            trainer.learn()?;
            Ok(HeadStep { prediction: lower(trainer.first_prediction.get().clone()), input_gradient })
        })
    }

    /// Expects every state to be at its prediction.
    fn input_gradient(&self) -> Buffer<B> {
        let kernels = self.kernels();
        let mut above = Buffer::from(self.activity.output_error().clone() * (-1.0 / self.batch_size() as f64));
        for (stack, states) in self.stacks.iter().zip(&self.activity.states).rev() {
            // A substitute derivative belongs to the local rules alone.
            let (function, mut exact) = (stack.config.activation, Activated::default());
            kernels.activate(&mut exact, Nonlinearity { function, derivative: function }, states.z.get());
            for layer in (0..stack.layers.len()).rev() {
                let (weight, mut below) = (member(stack.weight.value.get(), layer), Buffer::default());
                Connection { weight: &weight, ..stack.connection(kernels) }.send_back(&mut below, above.get());
                kernels.multiply(&mut below, &member(exact.slope.get(), layer));
                above = below;
            }
        }
        above
    }
}

/// What [`Trainer::step_as_head`] returns.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HeadStep<B: Backend> {
    /// The prediction from before the step, `[batch, d_target]`.
    pub prediction: Tensor<B, 2>,
    /// `[batch, d_input]`. Seed the encoder with it: `(features * Tensor::from_inner(gradient)).sum().backward()`.
    pub input_gradient: Tensor<B, 2>,
}
