//! Trains a deep network by any method: `cargo run --release --example deep -- --help`.

mod common;

use backburn::{pc::Method, tasks::*};
use common::{Outcome, training::TrainingFlags};

/// Trains a classifier of any depth, by default for 1 epoch in batches of 128, and prints its test accuracy. --plot draws
/// how the error spreads with and without direct feedback, and each layer's energy and angle to backprop.
#[derive(clap::Parser)]
struct Flags {
    /// Dense layers with skips or without them, or two convolutions and two dense layers
    #[arg(long, default_value = "residual", value_parser = ["residual", "dense", "convolutional"])]
    network: String,
    /// The number of hidden states, unless it is convolutional
    #[arg(long, value_name = "N", default_value_t = 32)]
    depth: usize,
    /// Their width, or the channels of the first convolution
    #[arg(long, value_name = "N", default_value_t = 64)]
    width: usize,
    #[command(flatten)]
    training: TrainingFlags,
}

fn run(&Flags { ref network, depth, width, ref training }: &Flags) -> Outcome {
    let is_split = training.split == common::Parallelism::Layers;
    if training.plot.is_some()
        && (is_split || matches!(training.method, Some(Method::Backprop | Method::Bidirectional)))
    {
        return Err("--plot needs all layers in one process, and a local method that can take direct feedback".into());
    }
    let config: ClassifierConfig = training.config().with_architecture(match network.as_str() {
        "dense" => Architecture::Deep { depth, width },
        "convolutional" => Architecture::Convolutional { width },
        _ => Architecture::Residual { depth, width },
    });
    let config = config.with_epochs(training.epochs.unwrap_or(1)).with_batch_size(training.batch.unwrap_or(128));
    let model = training.run(config, backburn::data::digits())?;
    if let Some((path, model)) = training.plot.as_ref().zip(model).filter(|_| common::leads()) {
        plot::save(path, &model.diagnostic_panels()?)?;
    }
    Ok(())
}

fn main() -> std::process::ExitCode {
    common::main(run)
}
