//! The kinds of network that a task can build around its data.

use std::path::PathBuf;

use crate::{
    Activation, Error, Result,
    batch::Examples,
    nn::model::ResNetFile,
    pc::{Convolution, KppcLayerConfig, KppcNetworkConfig},
};

/// The width of the hidden dense layer of [`Architecture::Convolutional`].
const HEAD_WIDTH: usize = 128;

/// The layers of a task's network. The data gives the widths of the input and of the output.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Architecture {
    /// Dense layers, with hidden states of these widths.
    Dense(Vec<usize>),
    /// Dense layers of one width, without skips.
    Deep {
        /// The number of hidden states.
        depth: usize,
        /// The width of each.
        width: usize,
    },
    /// Dense layers of one width with skips, as [`KppcNetworkConfig::residual`] builds them.
    Residual {
        /// The number of hidden states.
        depth: usize,
        /// The width of each.
        width: usize,
    },
    /// For images: two convolutions with pooling, and two dense layers.
    Convolutional {
        /// The channels of the first convolution. The second has twice as many.
        width: usize,
    },
    /// For images: [`KppcNetworkConfig::vgg`].
    Vgg {
        /// 5 or 9.
        depth: usize,
        /// The channels of the first convolution.
        width: usize,
    },
    /// For images: [`KppcNetworkConfig::resnet`].
    ResNet {
        /// 18, 34 or 56.
        depth: usize,
        /// The channels of the first convolution.
        width: usize,
    },
    /// For images: [`pretrained_resnet`](crate::pc::KppcNetwork::pretrained_resnet) with a new head. The task then
    /// scales the pixels as ImageNet's were, and takes rates that suit fine-tuning.
    Pretrained {
        /// 18, 34 or 50.
        depth: usize,
        /// A safetensors file with timm's or torchvision's names.
        path: PathBuf,
    },
    /// A network of your own, whose two ends must fit the data. It keeps its direct feedback, its loss and its seed
    /// unless the task sets them.
    Custom(KppcNetworkConfig),
}

impl From<KppcNetworkConfig> for Architecture {
    fn from(network: KppcNetworkConfig) -> Self {
        Self::Custom(network)
    }
}

impl Architecture {
    /// The network for this training set.
    pub(super) fn network(&self, train: &Examples) -> Result<KppcNetworkConfig> {
        let (d_input, d_target) = (train.d_input(), train.d_target());
        let image = || image_shape(train.samples().shape());
        match *self {
            Self::Dense(ref hidden) => {
                Ok(KppcNetworkConfig::from_sizes(&[&[d_input], &hidden[..], &[d_target]].concat()))
            }
            Self::Deep { depth, width } => {
                // `residual` refuses a depth that does not fit into memory, before it lists the layers.
                let sizes = KppcNetworkConfig::residual(d_input, width, depth, d_target)?.sizes();
                Ok(KppcNetworkConfig::from_sizes(&sizes))
            }
            Self::Residual { depth, width } => KppcNetworkConfig::residual(d_input, width, depth, d_target),
            Self::Convolutional { width } => Ok(convolutional(image()?, width, d_target)),
            Self::Vgg { depth, width } => KppcNetworkConfig::vgg(depth, image()?, width, d_target),
            Self::ResNet { depth, width } => KppcNetworkConfig::resnet(depth, image()?, width, d_target),
            Self::Pretrained { depth, ref path } => ResNetFile::open(path, depth)?.config(image()?, Some(d_target)),
            Self::Custom(ref network) => Ok(network.clone()),
        }
    }

    /// The [`network`](Self::network) to compare with that of a saved run, which lends what the architecture leaves open.
    pub(super) fn network_to_resume(&self, train: &Examples, saved: &KppcNetworkConfig) -> Result<KppcNetworkConfig> {
        let (first, last) = (&saved.layers[0].unit, &saved.layers[saved.layers.len() - 1].unit);
        let network = match *self {
            // The default activation of dense layers depends on the data.
            Self::Dense(_) => self.network(train)?.with_activation(last.activation),
            // The run holds all weights, so the file may be gone.
            Self::Pretrained { depth, .. } => {
                let image = image_shape(train.samples().shape())?;
                KppcNetworkConfig::imagenet_resnet(depth, image, first.channels(), train.d_target())?
            }
            _ => self.network(train)?,
        };
        Ok(network.with_cuts_of(saved))
    }
}

fn convolutional(image: [usize; 3], width: usize, d_target: usize) -> KppcNetworkConfig {
    let first = Convolution::new(image, width, 3).with_padding(1).with_max_pool(2);
    let second = Convolution::new(first.output(), width.saturating_mul(2), 3).with_padding(1).with_max_pool(2);
    let [_, features] = second.widths();
    let layers = vec![
        KppcLayerConfig::convolution(first),
        KppcLayerConfig::convolution(second),
        KppcLayerConfig::new(features, HEAD_WIDTH),
        KppcLayerConfig::new(HEAD_WIDTH, d_target),
    ];
    KppcNetworkConfig::new(layers).with_activation(Activation::Gelu)
}

/// The shape of a sample as `[channels, height, width]`, or an error if such samples are not images.
pub fn image_shape(shape: &[usize]) -> Result<[usize; 3]> {
    match *shape {
        [height, width] => Ok([1, height, width]),
        [channels, height, width] => Ok([channels, height, width]),
        _ => Err(Error::other(format!("the samples have the shape {shape:?}, and so are no images"))),
    }
}
