//! Models of stock modules, as a Burn user writes them. `benches/peers/torch_stock.py` has the same.

use backburn::{
    nn::{
        BatchNorm, BatchNormConfig, Linear, LinearConfig, PaddingConfig2d,
        conv::{Conv2d, Conv2dConfig},
    },
    pc::States,
};
use burn::{
    prelude::*,
    tensor::{
        activation::{gelu, relu},
        module::{adaptive_avg_pool2d, max_pool2d},
    },
};

pub const CLASSES: usize = 10;

/// A convolution without a bias, and batch norm.
#[derive(Module, Debug)]
struct Normed<B: Backend> {
    convolution: Conv2d<B>,
    norm: BatchNorm<B>,
}

impl<B: Backend> Normed<B> {
    fn new(channels: [usize; 2], size: usize, stride: usize) -> Self {
        let padding = PaddingConfig2d::Explicit(size / 2, size / 2, size / 2, size / 2);
        let convolution = Conv2dConfig::new(channels, [size; 2]).with_stride([stride; 2]).with_padding(padding);
        let device = Default::default();
        Self {
            convolution: convolution.with_bias(false).init(&device),
            norm: BatchNormConfig::new(channels[1]).init(&device),
        }
    }

    fn forward(&self, x: Tensor<B, 4>) -> Tensor<B, 4> {
        self.norm.forward(self.convolution.forward(x))
    }
}

/// Three blocks of convolution, batch norm, ReLU and pooling, for images of 32 × 32.
#[derive(Module, Debug)]
pub struct Cnn<B: Backend> {
    blocks: Vec<Normed<B>>,
    head: Linear<B>,
}

impl<B: Backend> Cnn<B> {
    pub fn new() -> Self {
        let blocks = [[3, 16], [16, 32], [32, 64]].map(|channels| Normed::new(channels, 3, 1));
        Self { blocks: blocks.into(), head: LinearConfig::new(64 * 4 * 4, CLASSES).init(&Default::default()) }
    }

    pub fn forward(&self, mut x: Tensor<B, 4>, states: &mut States<B>) -> Tensor<B, 2> {
        for block in &self.blocks {
            x = states.mark(max_pool2d(relu(block.forward(x)), [2; 2], [2; 2], [0; 2], [1; 2], false));
        }
        self.head.forward(x.flatten(1, 3))
    }
}

#[derive(Module, Debug)]
struct Block<B: Backend> {
    first: Normed<B>,
    second: Normed<B>,
    shortcut: Option<Normed<B>>,
}

/// ImageNet's ResNet-18.
#[derive(Module, Debug)]
pub struct ResNet<B: Backend> {
    stem: Normed<B>,
    blocks: Vec<Block<B>>,
    head: Linear<B>,
}

impl<B: Backend> ResNet<B> {
    pub fn new() -> Self {
        let block = |widths: &[usize]| {
            let (channels, stride) = ([widths[0], widths[1]], widths[1] / widths[0]);
            let shortcut = (stride > 1).then(|| Normed::new(channels, 1, stride));
            Block { first: Normed::new(channels, 3, stride), second: Normed::new([widths[1]; 2], 3, 1), shortcut }
        };
        let blocks = [64, 64, 64, 128, 128, 256, 256, 512, 512].windows(2).map(block).collect();
        Self {
            stem: Normed::new([3, 64], 7, 2),
            blocks,
            head: LinearConfig::new(512, CLASSES).init(&Default::default()),
        }
    }

    pub fn forward(&self, x: Tensor<B, 4>, states: &mut States<B>) -> Tensor<B, 2> {
        let mut x = max_pool2d(relu(self.stem.forward(x)), [3; 2], [2; 2], [1; 2], [1; 2], false);
        for Block { first, second, shortcut } in &self.blocks {
            let skipped = shortcut.iter().fold(x.clone(), |x, shortcut| shortcut.forward(x));
            x = states.mark(relu(second.forward(relu(first.forward(x))) + skipped));
        }
        self.head.forward(adaptive_avg_pool2d(x, [1; 2]).flatten(1, 3))
    }
}

/// 784-512-512-10 with GELU.
#[derive(Module, Debug)]
pub struct Mlp<B: Backend> {
    layers: Vec<Linear<B>>,
}

impl<B: Backend> Mlp<B> {
    pub const SIZES: [usize; 4] = [784, 512, 512, CLASSES];

    pub fn new() -> Self {
        let layer = |sizes: &[usize]| LinearConfig::new(sizes[0], sizes[1]).init(&Default::default());
        Self { layers: Self::SIZES.windows(2).map(layer).collect() }
    }

    pub fn forward(&self, x: Tensor<B, 2>, states: &mut States<B>) -> Tensor<B, 2> {
        self.layers[2].forward(self.layers[..2].iter().fold(x, |x, layer| gelu(states.mark(layer.forward(x)))))
    }
}
