//! What a task chooses for itself where nothing is set. Each choice follows from the standardised data.

use burn::prelude::Backend;

use super::{Architecture, fine_tuning, table_defaults};
use crate::{
    Activation, OptimizerConfig, OptimizerKind, Result,
    batch::Augmentation,
    data::Split,
    pc::{FitConfig, KppcNetworkConfig, LearningConfig, Trainer},
};

/// From so many images up, a convolutional network needs only a few epochs.
const MANY_IMAGES: usize = 2000;
const EPOCHS_ON_MANY_IMAGES: usize = 5;
/// From so many rows up, a table is learned better with ReLU's kinks. A smaller one gains from GELU's smoothness.
const MANY_ROWS: usize = 1000;
/// The pixels by which a crop may be off centre.
const CROP_PADDING: usize = 4;

pub(super) fn architecture(_data: &Split) -> Architecture {
    Architecture::Dense(vec![128, 128])
}

/// Whether the network is a plain dense one, and reads the rows of a table.
pub(super) fn is_dense_on_table(architecture: &Architecture, data: &Split) -> bool {
    matches!(architecture, Architecture::Dense(_)) && data.table().is_some()
}

/// The architecture's network for this data.
pub(super) fn network(architecture: &Architecture, data: &Split) -> Result<KppcNetworkConfig> {
    let network = architecture.network(&data.train)?;
    let has_many_rows = is_dense_on_table(architecture, data) && data.train.samples().count() >= MANY_ROWS;
    Ok(if has_many_rows { network.with_activation(Activation::Relu) } else { network })
}

/// The epochs that a fit waits for a lower held-out loss. Without a number, it takes all its epochs.
pub(super) fn patience(_data: &Split) -> Option<usize> {
    None
}

/// Suits a new trainer's rates to the data, and gives the settings of its fit. The user's overrides come afterwards.
pub(super) fn suit<B: Backend>(
    trainer: &mut Trainer<B>,
    architecture: &Architecture,
    data: &Split,
) -> Result<FitConfig> {
    if is_dense_on_table(architecture, data) {
        return table_defaults::fit(trainer, data.train.samples().count());
    }
    let samples = data.train.samples().count();
    if let Architecture::Pretrained { .. } = architecture {
        return Ok(fine_tuning::suit(trainer, samples)?.with_augmentation(augmentation(data)));
    }
    let mut fit = trainer.suit(samples)?;
    if convolves(trainer.network_config()) {
        fit.augmentation = augmentation(data);
        if samples >= MANY_IMAGES {
            fit.epochs = EPOCHS_ON_MANY_IMAGES;
        }
    }
    Ok(fit)
}

/// The optimiser of `Method::Backprop`. On a table it takes the decay of the `suited` local rule.
pub(super) fn backprop_optimizer(
    architecture: &Architecture,
    data: &Split,
    suited: &[LearningConfig],
) -> OptimizerConfig {
    let rate = if matches!(architecture, Architecture::Dense(_)) { 3e-3 } else { 2e-3 };
    let decay = if is_dense_on_table(architecture, data) { suited[0].weights.decay } else { 0.1 };
    OptimizerConfig::new(OptimizerKind::AdamW, rate).with_decay(decay)
}

pub(super) fn convolves(network: &KppcNetworkConfig) -> bool {
    network.layers.iter().flat_map(|layer| layer.units()).any(|unit| unit.convolves().is_some())
}

/// Colour images are cropped. Grey ones are often centred digits or letters, and a target may depend on positions.
/// A mirrored image may be of another class, so only data that is known to allow it is flipped.
fn augmentation(data: &Split) -> Augmentation {
    let is_colour = matches!(data.train.samples().shape(), [3 | 4, _, _]);
    if !is_colour || data.train.class_names().is_empty() {
        return Augmentation::new();
    }
    Augmentation::new().with_flip(data.may_mirror).with_padding(CROP_PADDING)
}
