//! The settings of an evolution.

use serde::{Deserialize, Serialize};

use crate::{
    Error, OptimizerConfig, OptimizerKind, Result, Schedule,
    support::{
        config::config,
        error::{check_fraction, check_positive, check_rate},
    },
};

/// What rewards a child for varied samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Diversity {
    /// `−log ‖∇(L_real + L_fake)‖` by the discriminator's parameters, as in E-GAN.
    Gradient,
    /// The mean absolute distance between a batch and shuffles of it, as in IE-GAN. It needs no
    /// backward pass.
    Distance,
}

crate::support::names::by_name!(Diversity, "the diversity score");

/// Which children become the next parents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Selection {
    /// The best of all children.
    Overall,
    /// Each parent's best child, so that every founder keeps a line.
    PerParent,
    /// No evolution: each parent has one child, by the first mutation, and nothing is scored. With
    /// the default mutations this is an ordinary GAN.
    None,
}

crate::support::names::by_name!(Selection, "the selection");

fn adam(rate: f64) -> OptimizerConfig {
    OptimizerConfig::new(OptimizerKind::Adam, rate).with_beta_1(0.5).with_beta_2(0.99)
}

config! {
    /// Configuration of an [`Evolution`](super::Evolution).
    #[derive(Debug, PartialEq)]
    pub struct EvolutionConfig {} defaults {
        /// The number of rows in each batch of noise and of real samples.
        pub batch_size: usize = 128,
        /// The generators' optimiser.
        pub generator_optimizer: OptimizerConfig = adam(1e-3),
        /// The discriminator's optimiser.
        pub discriminator_optimizer: OptimizerConfig = adam(3e-3),
        /// The number of the discriminator's steps in each generation of `fit`.
        pub discriminator_steps: usize = 1,
        /// The factor on both learning rates over a `fit`.
        pub schedule: Schedule = Schedule::new(),
        /// The diversity score.
        pub diversity: Diversity = Diversity::Gradient,
        /// γ, in `fitness = quality + γ · diversity`.
        pub diversity_weight: f64 = 0.05,
        /// Which children become the next parents.
        pub selection: Selection = Selection::Overall,
        /// Whether each parent has one more child, which imitates the better of it and the next parent.
        pub crossover: bool = false,
        /// Whether the members' shares of the mixture evolve. Otherwise they stay equal.
        pub mixture: bool = false,
        /// The decay of the running average of each generator's weights, which a child inherits. Samples come from that
        /// average, so with 0 they come from the generator itself.
        pub averaging: f64 = 0.0,
        /// The number of samples that the discriminator sees at once, side by side along axis 1.
        pub packing: usize = 1,
        /// The deviation of noise on all that the discriminator sees, at the start of a `fit`. It falls
        /// to `last_instance_noise` by half-way, so that modes get their shares before they get their shape.
        pub instance_noise: f64 = 0.0,
        /// The deviation of the instance noise in the second half of a fit. Data that lies on a thin manifold, as images do, needs some.
        pub last_instance_noise: f64 = 0.0,
        /// The number of fixed random points that the generators' noise lies around, or 0 for `N(0, 1)`. Such points
        /// let a continuous generator leave the gaps between modes empty.
        pub noise_centers: usize = 0,
        /// The deviation of the noise around its centre.
        pub noise_deviation: f64 = 0.02,
        /// Decides all noise and the order of the real samples. With modules of your own, each generation also
        /// seeds Burn's generator from it, for their dropout.
        pub seed: u64 = 0,
    }
}

impl EvolutionConfig {
    pub(super) fn check(&self, population: usize) -> Result<()> {
        check_positive("the batch size", self.batch_size)?;
        check_positive("the packing", self.packing)?;
        check_positive("the number of discriminator steps", self.discriminator_steps)?;
        self.check_rows("the batch size", self.batch_size)?;
        self.generator_optimizer.check("learning", "the generators")?;
        self.discriminator_optimizer.check("learning", "the discriminator")?;
        check_rate("the diversity weight", self.diversity_weight)?;
        check_fraction("the averaging", self.averaging)?;
        check_rate("the instance noise", self.instance_noise)?;
        check_rate("the last instance noise", self.last_instance_noise)?;
        check_rate("the noise deviation", self.noise_deviation)?;
        if self.crossover && population < 2 {
            return Err(Error::invalid("the size of the population", population, "at least 2 for crossover"));
        }
        self.schedule.check()
    }

    /// Checks that so many rows can be packed.
    pub(super) fn check_rows(&self, what: &str, rows: usize) -> Result<()> {
        if rows > 0 && rows.is_multiple_of(self.packing) {
            return Ok(());
        }
        Err(Error::invalid(what, rows, format!("a positive multiple of the packing, {}", self.packing)))
    }
}
