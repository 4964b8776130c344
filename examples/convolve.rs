//! Trains a convolutional network on images by local rules: a small one, a VGG or a ResNet.

mod common;

use backburn::{batch::Augmentation, tasks::*};
use common::{Outcome, training::TrainingFlags};

/// Trains a convolutional classifier by local rules, and prints its test accuracy.
#[derive(clap::Parser)]
struct Flags {
    /// The network; small has two convolutions and two dense layers
    #[arg(long, default_value = "small", value_parser = ["small", "vgg5", "vgg9", "resnet18", "resnet34", "resnet50", "resnet56"])]
    model: String,
    /// Fine-tune ImageNet's resnet18, resnet34 or resnet50 from this safetensors file of timm's or torchvision's
    #[arg(long, value_name = "FILE", requires = "model", conflicts_with = "width")]
    pretrained: Option<std::path::PathBuf>,
    /// The channels of its first convolution [default: 32 for a VGG, or else 16]
    #[arg(long, value_name = "N")]
    width: Option<usize>,
    /// Random flips, and crops with a padding of 4 [default: flip-crop for CIFAR, crop for other colour images, or none]
    #[arg(long, value_name = "KIND", value_parser = ["none", "flip", "crop", "flip-crop"])]
    augment: Option<String>,
    #[command(flatten)]
    training: TrainingFlags,
}

fn run(Flags { model, pretrained, width, augment, training }: &Flags) -> Outcome {
    let depth = model.trim_start_matches(char::is_alphabetic).parse().unwrap_or(0);
    let architecture = match (model.trim_end_matches(char::is_numeric), pretrained.clone()) {
        ("resnet", Some(path)) => Architecture::Pretrained { depth, path },
        (_, Some(_)) => return Err("--pretrained needs --model resnet18, resnet34 or resnet50".into()),
        ("resnet", None) if depth == 50 => return Err("--model resnet50 needs --pretrained FILE".into()),
        ("resnet", None) => Architecture::ResNet { depth, width: width.unwrap_or(16) },
        ("vgg", None) => Architecture::Vgg { depth, width: width.unwrap_or(32) },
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
