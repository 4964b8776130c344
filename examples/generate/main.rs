//! Draws images by Monte Carlo or by bidirectional predictive coding.

mod bidirectional;
#[path = "../common/mod.rs"]
mod common;
mod monte_carlo;

use backburn::{
    DefaultBackend as B,
    pc::{FitConfig, Method},
    tasks::{ClassifierConfig, image_shape, plot},
};

/// Trains a predictive-coding network on images, and draws with it.
#[derive(clap::Parser)]
struct Flags {
    /// `monte-carlo` draws new images and completes hidden halves; `bidirectional` draws an image for each label
    #[arg(long, default_value = "monte-carlo")]
    method: Method,
    /// Passes over the training set
    #[arg(long, default_value_t = 30)]
    epochs: usize,
    /// Decides the first weights, the order of the samples and the noise
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Measure on a tenth of the training set instead of the test set, for tuning
    #[arg(long)]
    validate: bool,
    /// Where to draw, as SVG or PNG
    #[arg(long, default_value = "generate.svg")]
    plot: std::path::PathBuf,
    #[command(flatten)]
    data: common::data_flags::DataFlags,
}

fn run(flags: &Flags) -> common::Outcome {
    let generate = match flags.method {
        Method::MonteCarlo => monte_carlo::run,
        Method::Bidirectional => bidirectional::run,
        other => return Err(format!("`{other}` draws no images. Choose `monte-carlo` or `bidirectional`.").into()),
    };
    plot::check_output(&flags.plot, &flags.data.paths())?;
    let (device, mut data) = (common::device()?, flags.data.load(flags.seed)?);
    image_shape(data.train.samples().shape())?;
    if flags.validate {
        (data.train, data.test) = data.train.hold_out(0.1, 0)?;
    }
    // An ordinary classifier judges the drawn images. Its network takes them standardised as the data is.
    data.standardize()?;
    let judge = ClassifierConfig::new().fit::<B>(&data, &device)?;
    let fit = FitConfig::new().with_epochs(flags.epochs).with_seed(flags.seed);
    common::images::draw(&flags.plot, generate(&data, &fit, judge.network(), &device)?, data.train.samples(), 10)
}

fn main() -> std::process::ExitCode {
    common::main(run)
}
