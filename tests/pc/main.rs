//! Predictive coding, as its users call it.

#[path = "../common/mod.rs"]
mod common;

mod beyond;
mod building;
#[cfg(feature = "flex")]
mod checking;
mod checkpoint;
#[cfg(feature = "flex")]
mod cuts;
mod defaults;
#[cfg(feature = "flex")]
mod depth;
#[cfg(feature = "flex")]
mod exact;
mod fit;
mod frozen;
#[cfg(feature = "flex")]
mod gradients;
#[cfg(feature = "flex")]
mod images;
mod interop;
mod layers;
mod losses;
mod methods;
mod network;
mod own_rule;
mod phases;
mod plans;
#[cfg(feature = "flex")]
mod primed;
mod records;
mod settings;
mod spoiled;
mod stored;
mod tables;
mod wavefront;
mod wrapped;

use backburn::{
    Activation, OptimizerConfig, OptimizerKind,
    pc::{Convolution, DirectFeedback, KppcLayerConfig, KppcNetworkConfig, NetworkBuilder, NormKind, Trainer},
};
use burn::prelude::*;

const RULES: [DirectFeedback; 4] =
    [DirectFeedback::Gated, DirectFeedback::Plain, DirectFeedback::None, DirectFeedback::Primed];

/// A trainer with large rates, and an epsilon that keeps Adam from magnifying rounding.
fn trainer<B: Backend>(config: &KppcNetworkConfig) -> Trainer<B> {
    let mut trainer = Trainer::new(config.init(&Default::default()).unwrap()).unwrap();
    let adam = OptimizerConfig::new(OptimizerKind::AdamW, 0.02).with_decay(0.05).with_epsilon(1e-2);
    trainer
        .configure(.., |layer| {
            (layer.weights, layer.feedback, layer.inference_rate, layer.direct_rate) = (adam, adam, 0.2, 0.05)
        })
        .unwrap();
    trainer
}

/// Convolutions with both poolings, a skip over two of them, and dense layers with a skip over one.
fn mixed() -> KppcNetworkConfig {
    let same = |input: [usize; 3]| Convolution::new(input, 2, 3).with_padding(1);
    let layers = vec![
        KppcLayerConfig::convolution(same([1, 7, 6]).with_max_pool(2)),
        KppcLayerConfig::convolution(same([2, 3, 3])),
        KppcLayerConfig::convolution(same([2, 3, 3])).with_skip(Some(2)),
        KppcLayerConfig::convolution(Convolution::new([2, 3, 3], 5, 2).with_average_pool(2)),
        KppcLayerConfig::new(5, 5).with_skip(Some(1)).with_scale(0.5),
        KppcLayerConfig::new(5, 3),
    ];
    KppcNetworkConfig::new(layers).with_activation(Activation::Tanh).with_direct(DirectFeedback::Gated)
}

/// Every kind of norm, dropout, a projected block, upsampling and global pooling.
fn modern() -> KppcNetworkConfig {
    let stem = NetworkBuilder::new(&[2, 6, 8]).conv(4, 3).batch_norm().max_pool(2);
    let block =
        stem.conv(6, 3).stride(2).batch_norm().dropout(0.2).conv(6, 3).groups(2).batch_norm().join().residual(1);
    let wider = block.upsample(2).conv_transposed(4, 3).dilation(2).norm(NormKind::Group(2));
    wider
        .global_average_pool()
        .dense(7)
        .norm(NormKind::Layer)
        .dropout(0.3)
        .dense(3)
        .build()
        .unwrap()
        .with_direct(DirectFeedback::Gated)
}

/// Random inputs and one-hot targets.
fn batch<B: Backend>(config: &KppcNetworkConfig, rows: usize, seed: u64) -> (Tensor<B, 2>, Tensor<B, 2>) {
    let sizes = config.sizes();
    (common::uniform([rows, sizes[0]], seed), common::one_hot([rows, sizes[sizes.len() - 1]]))
}

/// Clamps a batch, initialises the states and computes the errors.
fn present<B: Backend>(trainer: &mut Trainer<B>, rows: usize) {
    let (input, target) = batch(trainer.network_config(), rows, 1);
    trainer.reset(..).unwrap();
    trainer.clamp_input(input).unwrap();
    trainer.clamp_target(target).unwrap();
    trainer.initialize(..).unwrap();
    trainer.compute_errors(..).unwrap();
}
