//! A discriminator as a run holds it.

use burn::{module::AutodiffModule, tensor::backend::AutodiffBackend};

use crate::{
    Result,
    gan::networks::{
        Architecture, ConditionalDiscriminator, Discriminator, Individual, Inner, Optimizer, Update, roles,
    },
};

#[derive(Clone)]
pub(in crate::gan) struct DiscriminatorState<B: AutodiffBackend> {
    pub network: Individual<B>,
    /// Whether each logit depends on its own row alone.
    pub rows_are_independent: bool,
    /// The factor on the configured learning rate.
    pub rate: f64,
    /// The sum of the discriminator's losses since the last selection among discriminators.
    pub loss: f64,
}

impl<B: AutodiffBackend> DiscriminatorState<B> {
    pub fn new(network: Individual<B>, rows_are_independent: bool) -> Self {
        Self { network, rows_are_independent, rate: 1.0, loss: 0.0 }
    }

    /// A copy of a module. The run that takes it sets the shape of its input.
    pub fn of<const D: usize, M>(module: &M) -> Result<Self>
    where
        M: Discriminator<B, D> + AutodiffModule<B, InnerModule: Discriminator<Inner<B>, D> + 'static> + 'static,
    {
        let (architecture, values) = Architecture::new(module, roles::discriminate, roles::discriminate)?;
        Ok(Self::new(Individual::new(architecture, Vec::new(), values), module.rows_are_independent()))
    }

    /// [`of`](Self::of) for a module that takes conditions.
    pub fn conditional<const D: usize, M>(module: &M) -> Result<Self>
    where
        M: ConditionalDiscriminator<B, D>
            + AutodiffModule<B, InnerModule: ConditionalDiscriminator<Inner<B>, D> + 'static>
            + 'static,
    {
        let (architecture, values) = Architecture::new(module, roles::discriminate_given, roles::discriminate_given)?;
        Ok(Self::new(Individual::new(architecture, Vec::new(), values), module.rows_are_independent_given()))
    }

    /// Takes one optimiser step, with `rate_scale` as a further factor on the rate.
    pub fn learn(&mut self, optimizer: &Optimizer<Inner<B>>, rate_scale: f64, update: Update<B>) {
        self.network.descend(optimizer, rate_scale * self.rate, update.gradients);
        self.network.keep_statistics(update.statistics);
    }
}
