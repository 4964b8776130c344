//! Trains two convolutions and two dense layers on images, by local rules with one inference step.

mod common;

use backburn::{
    DefaultBackend as B,
    pc::{Convolution, DirectFeedback, FitConfig, KppcLayerConfig, KppcNetworkConfig, Trainer},
};
use clap::Parser;
use common::{Outcome, rates::Rates, results::RunFlags};

/// Trains a convolutional predictive-coding classifier by local rules.
#[derive(Parser)]
struct Flags {
    /// Passes over the training set
    #[arg(long, value_name = "N", default_value_t = 5)]
    epochs: usize,
    /// The rule
    #[arg(long, value_name = "primed|gated|plain|none", default_value_t = common::rates::BEST_RULE)]
    direct: DirectFeedback,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    rates: Rates,
}

fn run(flags: &Flags) -> Outcome {
    let (device, data) = (common::device()?, flags.run.load()?);
    let image = match *data.train.samples().shape() {
        [height, width] => [1, height, width],
        [channels, height, width] => [channels, height, width],
        ref shape => return Err(format!("the samples have the shape {shape:?}, and so are no images").into()),
    };
    let first = Convolution::new(image, 16, 3).with_padding(1).with_max_pool(2);
    let second = Convolution::new(first.output(), 32, 3).with_padding(1).with_max_pool(2);
    let layers = vec![
        KppcLayerConfig::convolution(first),
        KppcLayerConfig::convolution(second),
        KppcLayerConfig::new(second.output().iter().product(), 128),
        KppcLayerConfig::new(128, data.train.d_target()),
    ];
    let network = KppcNetworkConfig::new(layers).with_activation(backburn::Activation::Gelu);
    let mut trainer = Trainer::new(network.with_direct(flags.direct).with_seed(flags.run.seed).init::<B>(&device)?)?;
    flags.rates.configure(&mut trainer)?;
    common::rates::announce(&trainer);

    let config = FitConfig::new().with_epochs(flags.epochs).with_seed(flags.run.seed);
    flags.run.conclude(&flags.run.fit(&mut trainer, &data, &config)?, &data, &config)
}

fn main() -> std::process::ExitCode {
    common::report(run(&Flags::parse()))
}
