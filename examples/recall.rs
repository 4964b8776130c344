//! Stores images in an associative memory, and recalls them from their top halves and from noise.

mod common;

use backburn::{
    DefaultBackend as B,
    batch::{DenseBreeder, Fill, Samples},
    pc::AssociativeMemoryConfig,
    tasks::{image_shape, plot},
};
use burn::prelude::*;

/// Stores images by predictive coding, and counts those that a half or a noisy copy brings back.
#[derive(clap::Parser)]
struct Flags {
    /// The number of training images to store, which are drawn at random
    #[arg(long, default_value_t = 100)]
    images: usize,
    /// The variance of the noise [default: 0.2, or 0.02 for images of up to 256 values]
    #[arg(long)]
    variance: Option<f64>,
    /// Decides the images and the noise
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Where to draw cue, recall and original, as SVG or PNG
    #[arg(long, default_value = "recall.svg")]
    plot: std::path::PathBuf,
    #[command(flatten)]
    data: common::data_flags::DataFlags,
}

fn run(flags: &Flags) -> common::Outcome {
    plot::check_output(&flags.plot, &flags.data.paths())?;
    let (device, train) = (common::device()?, flags.data.load(flags.seed)?.train);
    let shape = image_shape(train.samples().shape())?;
    let breeder = DenseBreeder::new(flags.images)?.with_shuffle(flags.seed).with_drop_last(true);
    let images = breeder.batches::<B, _, _>(&train, 0, &device)?.next().ok_or("there are no images")??.inputs;
    // The memory's defaults suit values from 0 to 1.
    let images = images.clone() - images.min().unsqueeze();
    let images = images.clone() / images.max().clamp_min(1e-9).unsqueeze();
    let memory = AssociativeMemoryConfig::new().store(images.clone())?;

    let is_top = common::images::top_halves(flags.images, shape, &device);
    let half = images.clone() * is_top.clone().float();
    let variance = flags.variance.unwrap_or(if train.d_input() > 256 { 0.2 } else { 0.02 });
    let noisy = images.clone() + Fill::normal(variance.sqrt()).with_seed(flags.seed).tensor(images.dims(), &device)?;
    let (shown, mut sheets) = (flags.images.min(5), Vec::new());
    for (name, cue, recall) in [
        ("the top half".into(), half.clone(), memory.complete(half, is_top)?),
        (format!("noise of variance {variance}"), noisy.clone(), memory.denoise(noisy)?),
    ] {
        // An image counts as recalled below a mean squared error of 0.005.
        let recalled = (recall.clone() - images.clone()).square().mean_dim(1).lower_elem(0.005).int().sum();
        common::print(format!("from {name}: {} of {} recalled", recalled.into_scalar(), flags.images))?;
        let rows = [cue, recall, images.clone()].map(|images| images.narrow(0, 0, shown));
        sheets.push((format!("Cue, recall and original: {name}"), Tensor::cat(rows.into(), 0)));
    }
    common::images::draw(&flags.plot, sheets, &Samples::from_tensor(images)?.with_shape(&shape)?, shown)
}

fn main() -> std::process::ExitCode {
    common::main(run)
}
