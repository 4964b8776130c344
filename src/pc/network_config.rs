//! How a network is laid out, and how it gets its first parameters.

use burn::prelude::*;

use super::{Activation, DirectFeedback, KppcLayerConfig, KppcNetwork, Memory, Output};
use crate::{
    Error, Result,
    error::{MEMORY_LIMIT, check_size},
    random::{self, Purpose},
};

/// Configuration of a [`KppcNetwork`].
#[derive(Config, Debug, PartialEq)]
#[non_exhaustive]
pub struct KppcNetworkConfig {
    /// The layers, from the input up.
    pub layers: Vec<KppcLayerConfig>,
    /// The direct-feedback rule.
    #[config(default = "DirectFeedback::Gated")]
    pub direct: DirectFeedback,
    /// The output loss.
    #[config(default = "Output::CrossEntropy")]
    pub output: Output,
    /// Decides the first parameters, which are the same on every backend.
    #[config(default = 0)]
    pub seed: u64,
    /// A network or a batch that needs more bytes than this is refused before it is allocated.
    /// The default is 16 GiB.
    #[config(default = "MEMORY_LIMIT")]
    pub memory_limit: u64,
}

impl KppcNetworkConfig {
    /// Dense layers between states of these widths, input first, with GELU on the hidden states.
    pub fn from_sizes(sizes: &[usize]) -> Self {
        let layers = sizes.windows(2).map(|pair| KppcLayerConfig::new(pair[0], pair[1]));
        Self::new(layers.collect()).with_activation(Activation::Gelu)
    }

    /// Sets the activation of every hidden state. The input keeps its own.
    pub fn with_activation(mut self, activation: Activation) -> Self {
        self.layers.iter_mut().skip(1).for_each(|layer| layer.activation = activation);
        self
    }

    /// The widths of the states: the input's, the hidden ones and the target's.
    pub fn sizes(&self) -> Vec<usize> {
        let input = self.layers.first().map(|layer| layer.d_input);
        input.into_iter().chain(self.layers.iter().map(|layer| layer.d_output)).collect()
    }

    /// The bytes that training on batches of `batch_size` will hold. Nothing is allocated.
    pub fn memory<B: Backend>(&self, batch_size: usize) -> Memory {
        Memory::new::<B>(self, batch_size)
    }

    /// A network with W and Ψ drawn from `N(0, 2 / (rows + columns))`, and zero biases.
    pub fn init<B: Backend>(&self, device: &B::Device) -> Result<KppcNetwork<B>> {
        self.check::<B>()?;
        let draw = |(index, layer): (usize, &KppcLayerConfig)| {
            layer.draw(&mut random::generator(self.seed, Purpose::Weights, index as u64), device)
        };
        Ok(KppcNetwork::assemble(self.layers.iter().enumerate().map(draw).collect(), self))
    }

    pub(super) fn check<B: Backend>(&self) -> Result<()> {
        if self.layers.is_empty() {
            return Err(Error::invalid("the number of layers", 0, "at least 1, which takes two sizes"));
        }
        for (index, layer) in self.layers.iter().enumerate() {
            layer.check(&format!("layer {index}"))?;
        }
        for (index, pair) in self.layers.windows(2).enumerate() {
            if pair[0].d_output != pair[1].d_input {
                let requirement = format!("{}, the output width of layer {index}", pair[0].d_output);
                return Err(Error::invalid(
                    format!("the input width of layer {}", index + 1),
                    pair[1].d_input,
                    requirement,
                ));
            }
        }
        if self.output == Output::CrossEntropy && self.d_target() == 1 {
            return Err(Error::invalid(
                "the output width",
                1,
                "at least 2 under cross-entropy; for regression choose `Output::Squared`",
            ));
        }
        self.check_memory::<B>(1)
    }

    pub(super) fn check_memory<B: Backend>(&self, batch_size: usize) -> Result<()> {
        let what =
            format_args!("training {} layers on batches of {batch_size} (see `memory_limit`)", self.layers.len());
        check_size(what, self.memory::<B>(batch_size).total(), self.memory_limit)
    }

    pub(super) fn d_target(&self) -> usize {
        self.layers.last().map_or(0, |layer| layer.d_output)
    }

    /// The shape of a layer's Ψ, if it has one.
    pub(super) fn feedback_shape(&self, layer: usize) -> Option<[usize; 2]> {
        let present = self.direct != DirectFeedback::None && layer + 1 < self.layers.len();
        present.then(|| [self.d_target(), self.layers[layer].d_output])
    }
}
