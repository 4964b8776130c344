//! A rule of your own, from outside the crate: direct feedback alignment (Nøkland, 2016).
//!
//! The output's error reaches each hidden state through a fixed random matrix, and no state settles.

mod common;

use backburn::{
    DefaultBackend as B, Result,
    pc::{DirectFeedback, FitConfig, KppcNetworkConfig, LayerGradient, Trainer},
};
use burn::{prelude::*, tensor::Distribution};

/// A step calls this once the batch has gone through the network, and the output has its error.
fn align(trainer: &mut Trainer<B>, feedback: &[Tensor<B, 2>]) -> Result<()> {
    let (last, rows) = (feedback.len(), trainer.batch_size() as f64);
    let output_error = trainer.error(last)?;
    for (layer, matrix) in feedback.iter().enumerate() {
        let error = trainer.slope(layer + 1)? * output_error.clone().matmul(matrix.clone());
        // `set_error` and `update_weights` would do the same, for any kind of layer.
        let mut gradient = LayerGradient::default();
        gradient.weight = Some(-trainer.activation(layer)?.transpose().matmul(error.clone()) / rows);
        gradient.bias = Some(-error.mean_dim(0).squeeze_dim(0));
        trainer.apply_gradient(layer, gradient)?;
    }
    trainer.update_weights(last)
}

/// Trains on the embedded digits by direct feedback alignment.
#[derive(clap::Parser)]
struct Flags {}

fn run(_: &Flags) -> common::Outcome {
    let (device, mut digits) = (common::device()?, backburn::data::digits());
    digits.standardize()?;
    let network = KppcNetworkConfig::from_sizes(&[64, 128, 128, 128, 10]).with_direct(DirectFeedback::None);
    B::seed(&device, 0);
    let feedback = [128, 128, 128].map(|width| Tensor::random([10, width], Distribution::Normal(0.0, 0.1), &device));
    let mut trainer = Trainer::<B>::new(network.init(&device)?)?;
    trainer.set_rule(move |trainer| align(trainer, &feedback));
    trainer.fit(&digits.train, None, &FitConfig::new().with_epochs(10), |_| Ok(()))?;

    let accuracy = trainer.network().evaluate(&digits.test)?.accuracy.unwrap_or(0.0);
    Ok(common::print(format!("test accuracy by direct feedback alignment: {:.2}%", 100.0 * accuracy))?)
}

fn main() -> std::process::ExitCode {
    common::main(run)
}
