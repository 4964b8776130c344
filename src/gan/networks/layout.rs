//! A network without its values, as a file describes it.

use burn::tensor::backend::AutodiffBackend;
use serde::{Deserialize, Serialize};

use super::{
    architecture::Architecture, dcgan::DcganDesign, individual::Individual, mlp::MlpConfig, planned::Design, roles,
};
use crate::{
    Activation, Error, Result,
    support::error::{check_shape, check_size, size_of_shape},
};

#[derive(Serialize, Deserialize, PartialEq)]
pub(in crate::gan) struct Layout {
    /// The shape of each parameter.
    shapes: Vec<Vec<usize>>,
    input_shape: Vec<usize>,
    /// The activation, if the network is an `Mlp`.
    mlp: Option<Activation>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    dcgan: Option<DcganDesign>,
}

impl Layout {
    pub fn of<B: AutodiffBackend>(network: &Individual<B>) -> Self {
        let (mlp, dcgan) = match network.planned().map(|planned| &planned.design) {
            Some(Design::Mlp { activation, .. }) => (Some(*activation), None),
            Some(Design::Dcgan(design)) => (None, Some(design.clone())),
            None => (None, None),
        };
        let shapes = network.architecture.parameters.iter().map(|info| info.shape.clone()).collect();
        Self { shapes, input_shape: network.input_shape.clone(), mlp, dcgan }
    }

    /// Checks that these networks fit into memory, before a file's description of them is believed.
    pub fn check_sizes<'a>(all: impl Iterator<Item = &'a Self>) -> Result<()> {
        let sizes = all.flat_map(|layout| &layout.shapes).map(|shape| (size_of_shape(shape) as u64).saturating_mul(4));
        check_size("its networks", sizes.fold(0, u64::saturating_add), crate::memory_limit())
    }

    /// The configuration of the `Mlp` that this describes.
    fn as_mlp(&self) -> Result<MlpConfig> {
        let Some(activation) = self.mlp else {
            return Err(Error::other(
                "It holds a module of your own, whose code no file can hold. Build the run from the same founders, and call `restore`.",
            ));
        };
        // The shapes are those of a weight and a bias for each layer.
        let input = self.shapes.iter().flatten().take(1);
        let outputs = self.shapes.iter().skip(1).step_by(2).flatten();
        Ok(MlpConfig::new(input.chain(outputs).copied().collect()).with_activation(activation))
    }

    /// Builds such a network with fresh values. That is possible only for an `Mlp` or a DCGAN.
    pub fn build<B: AutodiffBackend>(&self, device: &B::Device) -> Result<Individual<B>> {
        let (architecture, values) = match &self.dcgan {
            Some(DcganDesign { config, logits: None }) => {
                check_shape("the input of a DCGAN's generator", &[config.d_noise], &self.input_shape)?;
                // The generator takes its noise and any condition as whole rows.
                Architecture::new(&config.generator::<B>(device)?, roles::generate, roles::generate)
            }
            Some(DcganDesign { config, logits: Some(logits) }) => {
                check_shape("the input of a DCGAN's discriminator", &config.image, &self.input_shape)?;
                let discriminator = config.discriminator::<B>(*logits, device)?;
                match config.d_condition {
                    0 => Architecture::new(&discriminator, roles::discriminate, roles::discriminate),
                    _ => Architecture::new(&discriminator, roles::discriminate_given, roles::discriminate_given),
                }
            }
            // An `Mlp` takes whole rows in either role, with a condition or without, so one role serves for all.
            None => Architecture::new(&self.as_mlp()?.init::<B>(device)?, roles::generate, roles::generate),
        }?;
        Ok(Individual::new(architecture, self.input_shape.clone(), values))
    }
}
