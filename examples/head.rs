//! A predictive-coding head that learns by local rules, on an encoder that learns by backprop.

mod common;

use backburn::{DefaultBackend as B, batch::DenseBreeder, pc::*};
use burn::{backend::Autodiff, module::AutodiffModule, nn::LinearConfig, optim::*, prelude::*};

/// Trains a predictive-coding head on the embedded digits, once on a frozen encoder and once on one that learns.
#[derive(clap::Parser)]
struct Flags {
    /// The way to train the head, as docs/which-rule.md names them
    #[arg(long, default_value_t)]
    method: Method,
    /// Passes over the training set
    #[arg(long, default_value_t = 10)]
    epochs: usize,
    /// Decides the first weights and the order of the samples
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

fn run(flags: &Flags) -> common::Outcome {
    let (device, mut data) = (common::device()?, backburn::data::digits());
    data.standardize()?;
    let test = DenseBreeder::new(data.test.samples().count())?.breed::<B, _>(&data.test, &device)?.remove(0);
    for (name, encoder_rate) in [("frozen", 0.0), ("learning", 3e-3)] {
        B::seed(&device, flags.seed);
        let mut encoder = LinearConfig::new(64, 8).init::<Autodiff<B>>(&device);
        let mut optimizer = AdamConfig::new().init();
        let network = KppcNetworkConfig::from_sizes(&[8, 64, 10]).with_seed(flags.seed);
        let mut head = flags.method.trainer::<B>(network, &device)?;
        for epoch in 0..flags.epochs {
            for batch in DenseBreeder::new(64)?.with_shuffle(flags.seed).batches(&data.train, epoch, &device)? {
                let batch = batch?;
                let features = encoder.forward(batch.inputs);
                let step = head.step_as_head(features.clone().inner(), batch.targets.inner())?;
                let gradients = GradientsParams::from_grads(step.backward(features), &encoder);
                encoder = optimizer.step(encoder_rate, encoder, gradients);
            }
        }
        let guesses = head.network().forward(encoder.valid().forward(test.inputs.clone())).argmax(1);
        let accuracy = guesses.equal(test.targets.clone().argmax(1)).float().mean().into_scalar();
        common::print(format!("{name} encoder: test accuracy {:.2}%", 100.0 * accuracy))?;
    }
    Ok(())
}

fn main() -> std::process::ExitCode {
    common::main(run)
}
