//! Trains a convolutional network on images by local rules: a small one, a VGG or a ResNet.

mod common;

use backburn::{
    batch::Augmentation,
    tasks::{Architecture, ClassifierConfig},
};
use common::{Outcome, training::TrainingFlags};

/// Trains a convolutional classifier by local rules, and prints its test accuracy.
#[derive(clap::Parser)]
struct Flags {
    /// The network; small has two convolutions and two dense layers
    #[arg(long, default_value = "small", value_parser = ["small", "vgg5", "vgg9", "resnet18"])]
    model: String,
    /// The channels of its first convolution [default: 32 for a VGG, or else 16]
    #[arg(long, value_name = "N")]
    width: Option<usize>,
    /// Random flips, and crops with a padding of 4 [default: flip-crop for CIFAR, crop for other colour images, or none]
    #[arg(long, value_name = "KIND", value_parser = ["none", "flip", "crop", "flip-crop"])]
    augment: Option<String>,
    #[command(flatten)]
    training: TrainingFlags,
}

fn run(Flags { model, width, augment, training }: &Flags) -> Outcome {
    let architecture = match model.as_str() {
        "vgg5" => Architecture::Vgg { depth: 5, width: width.unwrap_or(32) },
        "vgg9" => Architecture::Vgg { depth: 9, width: width.unwrap_or(32) },
        "resnet18" => Architecture::ResNet { depth: 18, width: width.unwrap_or(16) },
        _ => Architecture::Convolutional { width: width.unwrap_or(16) },
    };
    let augmentation = augment.as_ref().map(|kind| {
        Augmentation::new().with_flip(kind.contains("flip")).with_padding(if kind.contains("crop") { 4 } else { 0 })
    });
    let config: ClassifierConfig = training.config().with_architecture(architecture).with_augmentation(augmentation);
    training.plot_history(training.run(config, backburn::data::digits())?.as_ref())
}

fn main() -> std::process::ExitCode {
    common::main(run)
}
