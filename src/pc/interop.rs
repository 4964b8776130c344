//! Working beside ordinary Burn modules: as plain `Linear` layers, and as a head on an encoder.

use burn::{nn::Linear, prelude::*};

use super::{Activation, KppcLayer, KppcLayerConfig, KppcNetwork, Trainer};
use crate::{Error, Result, kernel::host::lower};

impl<B: Backend> KppcLayer<B> {
    /// A layer with the parameters of `linear`, which applies `activation` to its *input*.
    pub fn from_linear(linear: Linear<B>, activation: Activation) -> Self {
        let [d_input, d_output] = linear.weight.dims();
        let config =
            KppcLayerConfig::new(d_input, d_output).with_activation(activation).with_bias(linear.bias.is_some());
        Self { weight: linear.weight, bias: linear.bias, feedback: None, config }
    }

    /// W and b as a Burn layer. Apply the layer's activation before it.
    pub fn to_linear(&self) -> Result<Linear<B>> {
        if !self.config.is_bare_dense() {
            let found =
                format!("{:?} with scale {} and skip {:?}", self.config.kind, self.config.scale, self.config.skip);
            return Err(Error::invalid("a layer", found, "dense with scale 1 and no skip, to become a `Linear`"));
        }
        Ok(Linear { weight: self.weight.clone(), bias: self.bias.clone() })
    }
}

impl<B: Backend> KppcNetwork<B> {
    /// Each layer as the activation of its input and a Burn `Linear`, so that a trained model can
    /// ship without this crate. [`KppcLayer::from_linear`] is the way back.
    pub fn to_linears(&self) -> Result<Vec<(Activation, Linear<B>)>> {
        self.layers.iter().map(|layer| Ok((layer.config.activation, layer.to_linear()?))).collect()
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
    /// `[batch, d_input]`. Seed the encoder with it: `(features * Tensor::from_inner(gradient)).sum().backward()`.
    pub input_gradient: Tensor<B, 2>,
}
