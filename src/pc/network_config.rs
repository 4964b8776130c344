//! How a network is laid out, and how it gets its first parameters.

use burn::prelude::*;

use super::{Activation, DirectFeedback, KppcLayerConfig, KppcNetwork, MemoryUse, Output};
use crate::{
    Error, Result,
    error::{MEMORY_LIMIT, check_positive, check_size},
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

    /// A residual network with `depth` hidden states of one width, GELU and no biases:
    /// `z₁ = x W`, then `z ← z + depth^−½ f(z) W`, then `f(z) W`, with every W from `N(0, 1 / d_input)`.
    pub fn residual(d_input: usize, width: usize, depth: usize, d_target: usize) -> Result<Self> {
        let mut config = Self::mu_pc(d_input, width, depth, d_target)?;
        for layer in &mut config.layers {
            layer.deviation = Some((layer.d_input as f64).powf(-0.5));
            layer.scale = if layer.skip.is_some() { (depth as f64).powf(-0.5) } else { 1.0 };
        }
        Ok(config)
    }

    /// The same layers under μPC's scaling: W from `N(0, 1)`, and the factors `d_input^−½` on the first
    /// layer, `(width · depth)^−½` on the hidden ones and `1 / width` on the last. It needs far larger
    /// learning rates.
    pub fn mu_pc(d_input: usize, width: usize, depth: usize, d_target: usize) -> Result<Self> {
        check_positive("the depth", depth)?;
        let bytes = (depth as u64)
            .saturating_mul(size_of::<KppcLayerConfig>() as u64 + (width as u64).saturating_pow(2).saturating_mul(4));
        check_size(format_args!("a network of {depth} layers of {width}"), bytes, MEMORY_LIMIT)?;
        let layer = |d_input: usize, d_output: usize, scale: f64| {
            KppcLayerConfig::new(d_input, d_output).with_bias(false).with_scale(scale).with_deviation(Some(1.0))
        };
        let mut layers = vec![layer(d_input, width, (d_input as f64).powf(-0.5))];
        layers.resize(depth, layer(width, width, (width as f64 * depth as f64).powf(-0.5)).with_skip(Some(1)));
        layers.push(layer(width, d_target, 1.0 / width as f64));
        Ok(Self::new(layers).with_activation(Activation::Gelu))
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
    pub fn memory<B: Backend>(&self, batch_size: usize) -> MemoryUse {
        MemoryUse::new::<B>(self, batch_size)
    }

    /// A network with W as its layers say, Ψ from `N(0, 2 / (rows + columns))`, and zero biases.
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
            layer.check::<B>(&format!("layer {index}"))?;
            let Some(skip) = layer.skip else { continue };
            let source = (index + 1).checked_sub(skip).map(|source| self.layers[source].d_input);
            if source != Some(layer.d_output) {
                let found = source.map_or("below the input".into(), |width| format!("from a state of width {width}"));
                let requirement = format!("from a state of its output's width, {}", layer.d_output);
                return Err(Error::invalid(
                    format!("the skip of layer {index}"),
                    format!("{skip}, {found}"),
                    requirement,
                ));
            }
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
