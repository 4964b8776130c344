//! The ResNets that are trained on ImageNet, in the form that timm and torchvision give them.

use super::{Cuts, KppcNetworkConfig, NetworkBuilder};
use crate::{
    Activation, Error, Result,
    compute::{Pooling, Window},
};

/// The number of blocks in each of the four stages.
pub(crate) fn imagenet_stages(depth: usize) -> Result<[usize; 4]> {
    match depth {
        18 => Ok([2; 4]),
        34 | 50 => Ok([3, 4, 6, 3]),
        _ => Err(Error::invalid("the depth of an ImageNet ResNet", depth, "18, 34 or 50")),
    }
}

impl KppcNetworkConfig {
    /// ImageNet's ResNet-18, 34 or 50 for images of `[channels, height, width]`, with batch norm and ReLU.
    ///
    /// A 7 × 7 convolution and max pooling, each of stride 2, are followed by four stages, global average pooling and a
    /// dense layer. Each block is one layer. The published networks have a `width` of 64, and
    /// [`pretrained_resnet`](crate::pc::KppcNetwork::pretrained_resnet) loads their weights.
    ///
    /// It has one [cut](Self::with_cuts), after the first stage. A later one costs accuracy in fine-tuning.
    pub fn imagenet_resnet(depth: usize, image: [usize; 3], width: usize, classes: usize) -> Result<Self> {
        let stages = imagenet_stages(depth)?;
        let block = if depth == 50 { bottleneck_block } else { basic_block };
        let pooling = Pooling::Max(Window::new([3; 2], [2; 2], [1; 2]));
        let mut network = NetworkBuilder::new(&image).conv(width, 7).stride(2).batch_norm().pool(pooling);
        for (stage, blocks) in stages.into_iter().enumerate() {
            for index in 0..blocks {
                let stride = if stage > 0 && index == 0 { 2 } else { 1 };
                network = block(network, width.saturating_mul(1 << stage), stride);
            }
        }
        let network = network.global_average_pool().dense(classes).build()?.with_activation(Activation::Relu);
        network.with_cuts(Cuts::At(vec![1 + stages[0]]))
    }
}

fn basic_block(network: NetworkBuilder, channels: usize, stride: usize) -> NetworkBuilder {
    network.conv(channels, 3).stride(stride).batch_norm().conv(channels, 3).batch_norm().join().residual(1)
}

fn bottleneck_block(network: NetworkBuilder, channels: usize, stride: usize) -> NetworkBuilder {
    let narrow = network.conv(channels, 1).batch_norm().conv(channels, 3).stride(stride).batch_norm().join();
    narrow.conv(channels.saturating_mul(4), 1).batch_norm().join().residual(1)
}
