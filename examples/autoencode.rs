//! Trains a small convolutional autoencoder by local rules, and draws its reconstructions.

mod common;

use backburn::{
    DefaultBackend as B,
    batch::Examples,
    data::{Label, digits},
    pc::{FitConfig, Method, NetworkBuilder, Output},
    tasks::{Rates, image_shape, plot},
};
use common::{data_flags::DataFlags, progress::Bar, rates::RateFlags};

/// Squeezes images through a smaller code, and prints the error of what comes back.
#[derive(clap::Parser)]
struct Flags {
    /// The way to train, as docs/which-rule.md names them. `gated` and `plain` do not learn this task
    #[arg(long, default_value_t)]
    method: Method,
    /// The channels of the code, whose sides are a quarter of the image's
    #[arg(long, default_value_t = 6)]
    code: usize,
    /// Passes over the training set
    #[arg(long, default_value_t = 10)]
    epochs: usize,
    /// Decides the first weights, the order of the images and any held-out set
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Where to draw originals and reconstructions, as SVG or PNG
    #[arg(long, default_value = "autoencode.svg")]
    plot: std::path::PathBuf,
    #[command(flatten)]
    data: DataFlags,
    #[command(flatten)]
    rates: RateFlags,
}

fn run(flags: &Flags) -> common::Outcome {
    plot::check_output(&flags.plot, &flags.data.paths())?;
    let device = common::device()?;
    let mut data = flags.data.load_by(&flags.data.loader(flags.seed).with_label(Label::None))?.unwrap_or_else(digits);
    data.standardize()?;
    let (train, test) = (data.train.samples(), data.test.samples());
    let image @ [channels, height, width] = image_shape(train.shape())?;
    if height % 4 != 0 || width % 4 != 0 {
        return Err(format!("the images are {width} × {height}, but both sides must be multiples of 4").into());
    }

    // Each convolution halves the sides, and each transposed one doubles them.
    let halved = NetworkBuilder::new(&image).conv(16, 4).stride(2).padding(1);
    let code = halved.conv(flags.code, 4).stride(2).padding(1);
    let doubled = code.conv_transposed(16, 4).stride(2).padding(1);
    let network = doubled.conv_transposed(channels, 4).stride(2).padding(1).build()?;
    let mut trainer = flags.method.trainer::<B>(network.with_output(Output::Squared).with_seed(flags.seed), &device)?;
    // The default rates suit a classifier. The feedback's rate is too high for a target as wide as an image.
    trainer.configure(.., |layer| layer.weights.rate = 0.01)?;
    trainer.configure(.., |layer| layer.feedback.rate *= (128.0 / train.width() as f64).min(1.0))?;
    flags.rates.rates().apply(&mut trainer)?;
    common::note(format!("{}\n{}", trainer.network_config().table(), Rates::describe(&trainer)));

    let (config, bar) = (FitConfig::new().with_epochs(flags.epochs).with_seed(flags.seed), Bar::new());
    let report = trainer.fit(&Examples::new(train.clone(), train.clone())?, None, &config, |progress| {
        bar.update(progress.report.steps, progress.report.total_steps, format!("loss {:.3}", progress.running.loss));
        Ok(())
    })?;
    drop(bar);
    if let Some(warning) = report.warning {
        common::note(format!("warning: {warning}"));
    }

    let baseline = test.to_tensor::<B>(&device) - train.to_tensor(&device).mean_dim(0);
    // The loss is half the sum of squares over an image.
    let loss = trainer.network().evaluate(&Examples::new(test.clone(), test.clone())?)?.loss;
    common::print(format!("test error of the mean image: {:.4}", baseline.square().mean().into_scalar()))?;
    common::print(format!("test error of the autoencoder: {:.4}", 2.0 * loss / test.width() as f64))?;

    // The picture shows 16 images from all over the test set.
    let shown = Vec::from_iter((0..test.count()).step_by((test.count() / 16).max(1)).take(16));
    let originals = test.select(&shown)?.to_tensor(&device);
    let reconstructions = ("Reconstructions".into(), trainer.network().forward(originals.clone()));
    common::images::draw(&flags.plot, vec![("Originals".into(), originals), reconstructions], test, 4)
}

fn main() -> std::process::ExitCode {
    common::main(run)
}
