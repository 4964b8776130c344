//! Predictive coding, as its users call it.

#[path = "../common/mod.rs"]
mod common;

mod checkpoint;
mod fit;
#[cfg(feature = "ndarray")]
mod gradients;
mod interop;
mod network;
mod phases;
mod settings;

use backburn::{
    OptimizerConfig, OptimizerKind,
    pc::{DirectFeedback, KppcNetworkConfig, Trainer},
};
use burn::prelude::*;

const RULES: [DirectFeedback; 3] = [DirectFeedback::Gated, DirectFeedback::Plain, DirectFeedback::None];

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
