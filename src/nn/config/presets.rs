//! Ready-made architectures: residual MLPs, VGG and ResNet.

use super::{Cuts, KppcLayerConfig, KppcNetworkConfig, NetworkBuilder, network::LAYER_BYTES};
use crate::{
    Activation, Error, Result,
    support::error::{check_positive, check_size},
};

/// The cuts of ResNet-18. State `b + 1` is the output of block number `b`, counted from 1.
const RESNET_18_CUTS: [usize; 2] = [5, 7];

impl KppcNetworkConfig {
    /// A residual network with `depth` hidden states of one width, GELU and no biases:
    /// `z₁ = x W`, then `z ← z + depth^−½ f(z) W`, then `f(z) W`, with every W from `N(0, 1 / d_input)`.
    pub fn residual(d_input: usize, width: usize, depth: usize, d_target: usize) -> Result<Self> {
        let mut config = Self::mu_pc(d_input, width, depth, d_target)?;
        for layer in &mut config.layers {
            layer.unit.deviation = Some((layer.d_input() as f64).powf(-0.5));
            layer.unit.scale = if layer.skip.is_some() { (depth as f64).powf(-0.5) } else { 1.0 };
        }
        Ok(config)
    }

    /// The layers of [`residual`](Self::residual) under μPC's scaling, which needs far larger learning rates.
    ///
    /// W is drawn from `N(0, 1)`. The first layer is scaled by `d_input^−½`, the hidden ones by `(width · depth)^−½`,
    /// and the last by `1 / width`.
    pub fn mu_pc(d_input: usize, width: usize, depth: usize, d_target: usize) -> Result<Self> {
        check_positive("the depth", depth)?;
        let bytes = (depth as u64)
            .saturating_mul((width as u64).saturating_pow(2).saturating_mul(4).saturating_add(LAYER_BYTES));
        check_size(format_args!("a network of {depth} layers of {width}"), bytes, crate::memory_limit())?;
        let layer = |d_input: usize, d_output: usize, scale: f64| {
            KppcLayerConfig::new(d_input, d_output).with_bias(false).with_scale(scale).with_deviation(Some(1.0))
        };
        let mut layers = vec![layer(d_input, width, (d_input as f64).powf(-0.5))];
        layers.resize(depth, layer(width, width, (width as f64 * depth as f64).powf(-0.5)).with_skip(Some(1)));
        layers.push(layer(width, d_target, 1.0 / width as f64));
        Ok(Self::new(layers).with_activation(Activation::Gelu))
    }

    /// VGG-5 or VGG-9 with batch norm and GELU, for images of `[channels, height, width]`.
    ///
    /// VGG-5 has 3 × 3 convolutions of 1, 2, 4 and 4 times `width` channels, each with 2 × 2 max pooling, and a dense
    /// layer. VGG-9 follows each of those by one more, without pooling. The published networks have a width of 128.
    pub fn vgg(depth: usize, image: [usize; 3], width: usize, classes: usize) -> Result<Self> {
        if depth != 5 && depth != 9 {
            return Err(Error::invalid("the depth of a VGG", depth, "5 or 9"));
        }
        let stage = |network: NetworkBuilder, channels: usize| {
            let pooled = network.conv(channels, 3).batch_norm().max_pool(2);
            if depth == 9 { pooled.conv(channels, 3).batch_norm() } else { pooled }
        };
        let channels = [1, 2, 4, 4].map(|factor| width.saturating_mul(factor));
        channels.into_iter().fold(NetworkBuilder::new(&image), stage).dense(classes).build()
    }

    /// ResNet-18, 34 or 56 for small images of `[channels, height, width]`, with batch norm and ReLU.
    ///
    /// A 3 × 3 convolution is followed by four stages of 1, 2, 4 and 8 times `width` channels, global average pooling
    /// and a dense layer. Each block of two convolutions is one layer. The published networks have a width of 64.
    /// ResNet-56 has only the first three stages, and a published width of 16.
    ///
    /// They come with 2, 3 and 4 [cuts](Self::with_cuts).
    pub fn resnet(depth: usize, image: [usize; 3], width: usize, classes: usize) -> Result<Self> {
        let (stages, cuts) = match depth {
            18 => (vec![2; 4], Cuts::At(RESNET_18_CUTS.into())),
            34 => (vec![3, 4, 6, 3], Cuts::Count(3)),
            56 => (vec![9; 3], Cuts::Count(4)),
            _ => return Err(Error::invalid("the depth of a ResNet", depth, "18, 34 or 56")),
        };
        let mut network = NetworkBuilder::new(&image).conv(width, 3).batch_norm();
        for (stage, blocks) in stages.into_iter().enumerate() {
            for block in 0..blocks {
                let channels = width.saturating_mul(1 << stage);
                let stride = if stage > 0 && block == 0 { 2 } else { 1 };
                network = network
                    .conv(channels, 3)
                    .stride(stride)
                    .batch_norm()
                    .conv(channels, 3)
                    .batch_norm()
                    .join()
                    .residual(1);
            }
        }
        network.global_average_pool().dense(classes).build()?.with_activation(Activation::Relu).with_cuts(cuts)
    }
}
