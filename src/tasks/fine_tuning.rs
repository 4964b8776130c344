//! All that differs when a task starts from a pretrained network: the scaling, the rates and the length of the fit.

use std::path::Path;

use burn::prelude::Backend;

use super::image_shape;
use crate::{
    Error, OptimizerConfig, OptimizerKind, Result,
    batch::{Samples, Standardizer},
    compute,
    nn::model::ResNetFile,
    pc::{FitConfig, KppcLayer, Trainer},
};

/// The rate of the pretrained layers, over the size of their weights. Below a norm only that ratio matters, and
/// published files differ tenfold in size: the rate that suits timm's wrecks torchvision's.
const RELATIVE_RATE: f64 = 0.01;
/// The rate of the new head, over that of the pretrained layers.
const HEAD_FACTOR: f64 = 5.0;
/// A small set gets no more than this, since decay only erases what was pretrained.
const DECAY: f64 = 0.1;
const BATCH: usize = 32;
/// A tiny set gets smaller batches, so that an epoch has this many, but none below [`LEAST_BATCH`].
const LEAST_BATCHES: usize = 4;
const LEAST_BATCH: usize = 8;
const LEAST_EPOCHS: usize = 3;
/// A small set gets more epochs, so that a fit has this many steps.
const LEAST_STEPS: usize = 100;
/// The share of the steps in which only the head and the readouts learn.
const READOUTS_FIRST: f64 = 0.1;

/// ImageNet's scaling, for pixels from 0 to 255, or from 0 to 1 if no value is larger.
pub(super) fn standardizer(samples: &Samples) -> Result<Standardizer> {
    let image = image_shape(samples.shape())?;
    let [least, most] = samples.raw_range();
    if least < 0.0 || most > 255.0 {
        let requirement = "within 0 to 255, or 0 to 1, for a pretrained network, which brings its own scaling";
        return Err(Error::invalid("the range of the pixels", format!("{least} to {most}"), requirement));
    }
    Standardizer::imagenet(image, if most <= 1.0 { 1.0 } else { 255.0 })
}

/// Gives a new trainer the file's weights, in all layers but the head.
pub(super) fn load<B: Backend>(trainer: &mut Trainer<B>, depth: usize, path: &Path) -> Result<()> {
    let mut network = trainer.network();
    ResNetFile::open(path, depth)?.load(&mut network, false)?;
    trainer.set_network(network)
}

/// The rate for the root mean square of these layers' first weights, rounded to one digit.
fn hidden_rate<B: Backend>(layers: &[KppcLayer<B>]) -> f64 {
    let weights = layers.iter().flat_map(|layer| compute::to_f64s(layer.weight()));
    let (sum, count) = weights.fold((0.0, 0.0), |(sum, count), weight: f64| (sum + weight * weight, count + 1.0));
    format!("{:.0e}", RELATIVE_RATE * f64::sqrt(sum / count)).parse().expect("a number was printed")
}

/// Sets a new trainer's rates, and gives the settings of a fit on so many samples.
pub(super) fn suit<B: Backend>(trainer: &mut Trainer<B>, samples: usize) -> Result<FitConfig> {
    let adam_w = |rate: f64| OptimizerConfig::new(OptimizerKind::AdamW, rate).with_decay(DECAY);
    let head = trainer.learning().len() - 1;
    let rate = hidden_rate(&trainer.network().layers()[..head]);
    trainer.configure(..head, |layer| layer.weights = adam_w(rate))?;
    trainer.configure(head, |layer| layer.weights = adam_w(HEAD_FACTOR * rate))?;

    let batch = (samples / LEAST_BATCHES).clamp(LEAST_BATCH, BATCH);
    let epochs = LEAST_STEPS.div_ceil(samples.div_ceil(batch)).max(LEAST_EPOCHS);
    Ok(FitConfig::new().with_batch_size(batch).with_epochs(epochs).with_readouts_first(READOUTS_FIRST))
}
