//! The augmented Lagrangian: multipliers that gather the hidden errors over the settling steps.

use std::ops::Range;

use burn::prelude::*;

use super::{Span, Trainer};
use crate::{Result, kernel};

impl<B: Backend> Trainer<B> {
    /// `λ += α e` for the hidden ones of these layers, from the errors as last computed. λ is zero
    /// in each new batch. Without a [`LagrangianConfig`](super::LagrangianConfig) it does nothing.
    pub fn update_multipliers(&mut self, layers: impl Into<Span>) -> Result<()> {
        let groups = self.layer_groups(layers.into())?;
        let (groups, Some(config)) = (self.hidden(groups), self.inference.lagrangian) else { return Ok(()) };
        self.require_errors(groups.clone())?;
        self.activity.owes_multipliers = false;
        self.run(|trainer| {
            let kernels = trainer.kernels();
            kernel::each(
                kernels,
                trainer.activity.errors[groups].iter_mut().filter(|errors| !errors.zero),
                &|errors| {
                    if !std::mem::replace(&mut errors.has_multiplier, true) {
                        kernels.zero(&mut errors.multiplier, errors.error.get());
                    }
                    kernels.blend(&mut errors.multiplier, 1.0, &[config.rate], errors.error.get());
                },
            );
        });
        Ok(())
    }

    /// Forms `ρ e + λ` where it differs from `e`. To be called before the errors of `groups` act.
    pub(super) fn augment(&mut self, groups: Range<usize>) {
        let (kernels, groups, config) = (self.kernels(), self.hidden(groups), self.inference.lagrangian);
        let errors = &mut self.activity.errors[groups];
        for errors in errors.iter_mut() {
            let differs = config.is_some_and(|config| errors.has_multiplier || config.penalty != 1.0);
            errors.is_augmented = differs && errors.computed_from.is_some();
        }
        let Some(config) = config else { return };
        kernel::each(kernels, errors.iter_mut().filter(|errors| errors.is_augmented), &|errors| {
            match errors.has_multiplier {
                true => kernels.copy(&mut errors.augmented, errors.multiplier.get()),
                false => kernels.zero(&mut errors.augmented, errors.error.get()),
            }
            kernels.blend(&mut errors.augmented, 1.0, &[config.penalty], errors.error.get());
        });
    }
}
