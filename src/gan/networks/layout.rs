//! A network without its values, as a file describes it.

use burn::tensor::backend::AutodiffBackend;
use serde::{Deserialize, Serialize};

use super::{Architecture, Individual, MlpConfig, dcgan::Design, roles};
use crate::{
    Activation, Error, Result,
    support::error::{check_size, size_of_shape},
};

#[derive(Serialize, Deserialize, PartialEq)]
pub(in crate::gan) struct Layout {
    shapes: Vec<Vec<usize>>,
    input_shape: Vec<usize>,
    /// The activation, if it is an `Mlp`.
    mlp: Option<Activation>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    dcgan: Option<Design>,
}

impl Layout {
    pub fn of<B: AutodiffBackend>(network: &Individual<B>) -> Self {
        let Architecture { parameters, mlp, planned, .. } = &*network.architecture;
        Self {
            shapes: parameters.iter().map(|info| info.shape.clone()).collect(),
            input_shape: network.input_shape.clone(),
            mlp: *mlp,
            dcgan: planned.as_ref().map(|planned| planned.design.clone()),
        }
    }

    /// The description alone must not be able to make us allocate without end.
    pub fn check_sizes<'a>(all: impl Iterator<Item = &'a Self>) -> Result<()> {
        let sizes = all.flat_map(|layout| &layout.shapes).map(|shape| (size_of_shape(shape) as u64).saturating_mul(4));
        check_size("its networks", sizes.fold(0, u64::saturating_add), crate::memory_limit())
    }

    pub fn as_mlp(&self) -> Result<MlpConfig> {
        let remedy = "an `Mlp` to be loaded alone: build the evolution from your founders, and call `restore`";
        let activation = self.mlp.ok_or_else(|| Error::invalid("a network", "a module of your own", remedy))?;
        let (input, outputs) = (self.shapes.iter().flatten().take(1), self.shapes.iter().skip(1).step_by(2).flatten());
        Ok(MlpConfig::new(input.chain(outputs).copied().collect()).with_activation(activation))
    }

    /// Such a network with fresh values, if it is one of our own.
    pub fn build<B: AutodiffBackend>(&self, device: &B::Device) -> Result<Individual<B>> {
        let (architecture, values) = match &self.dcgan {
            Some(Design { config, logits: None }) => {
                Architecture::new(&config.generator::<B>(device)?, roles::generate, roles::generate)
            }
            Some(Design { config, logits: Some(logits) }) => Architecture::new(
                &config.discriminator::<B>(*logits, device)?,
                roles::discriminate,
                roles::discriminate,
            ),
            // With a condition or without, and in either role, it sees whole rows.
            None => Architecture::new(&self.as_mlp()?.init::<B>(device)?, roles::generate, roles::generate),
        }?;
        Ok(Individual::new(architecture, self.input_shape.clone(), values))
    }
}
