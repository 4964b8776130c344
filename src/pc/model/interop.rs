//! Converting to and from Burn's plain `Linear` layers.

use burn::{nn::Linear, prelude::*};

use super::{KppcLayer, KppcNetwork};
use crate::{Activation, Error, Result, pc::config::KppcLayerConfig};

impl<B: Backend> KppcLayer<B> {
    /// A layer with the parameters of `linear`, which applies `activation` to its *input*.
    pub fn from_linear(linear: Linear<B>, activation: Activation) -> Self {
        let [d_input, d_output] = linear.weight.dims();
        let config =
            KppcLayerConfig::new(d_input, d_output).with_activation(activation).with_bias(linear.bias.is_some());
        Self::new(config, linear.weight, linear.bias)
    }

    /// W and b as a Burn layer. Apply the layer's activation before it.
    pub fn to_linear(&self) -> Result<Linear<B>> {
        if !self.config().is_bare_dense() {
            let found = format!(
                "{:?} with scale {} and skip {:?}",
                self.config().kind,
                self.config().scale,
                self.config().skip
            );
            return Err(Error::invalid("a layer", found, "dense with scale 1 and no skip, to become a `Linear`"));
        }
        Ok(Linear { weight: self.fields.weight.clone(), bias: self.fields.bias.clone() })
    }
}

impl<B: Backend> KppcNetwork<B> {
    /// Each layer as the activation of its input and a Burn `Linear`, so that a trained model can
    /// ship without this crate. [`KppcLayer::from_linear`] is the way back.
    pub fn to_linears(&self) -> Result<Vec<(Activation, Linear<B>)>> {
        self.layers().iter().map(|layer| Ok((layer.config().activation, layer.to_linear()?))).collect()
    }
}
