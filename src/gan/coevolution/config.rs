//! The settings of a coevolution.

use super::loss::AdversarialLoss;
use crate::{
    Error, OptimizerConfig, OptimizerKind, Result, Schedule,
    support::{
        config::config,
        error::{check_fraction, check_positive, check_rate},
    },
};

fn adam(rate: f64) -> OptimizerConfig {
    OptimizerConfig::new(OptimizerKind::Adam, rate).with_beta_1(0.0).with_beta_2(0.99)
}

config! {
    /// Configuration of a [`Coevolution`](super::Coevolution).
    #[derive(Debug, PartialEq)]
    pub struct CoevolutionConfig {} defaults {
        /// The number of real samples in each generation of `fit`. The members generate as many, in equal parts of at least 2.
        pub batch_size: usize = 256,
        /// The generators' optimiser.
        pub generator_optimizer: OptimizerConfig = adam(3e-4),
        /// The discriminators' optimiser.
        pub discriminator_optimizer: OptimizerConfig = adam(1e-3),
        /// The factor on both learning rates over a run.
        pub schedule: Schedule = Schedule::new(),
        /// The adversarial loss of the generators and the discriminators.
        pub loss: AdversarialLoss = AdversarialLoss::Relativistic,
        /// β, a member's reward for being told apart from the others. It falls evenly to 0 over a run.
        pub specialization: f64 = 0.2,
        /// The number of generations from one selection to the next. With 0 there is no selection, and the mixture stays even.
        pub selection_interval: usize = 100,
        /// The share of a run during which selection replaces members. The mixture's weights evolve to the end.
        pub replacing_share: f64 = 0.6,
        /// Whether each `Mlp` without a condition starts narrowly around a real sample, and its offspring at one that
        /// the population covers badly. Sharp, separate modes need it, and smooth data is better without.
        pub placement: bool = false,
        /// The decay of the running average of each generator's weights. Samples come from that average.
        pub averaging: f64 = 0.99,
        /// The deviation of the noise that is added to all samples that the discriminators see, at the start of a run.
        /// It falls to `last_instance_noise` by half-way.
        pub instance_noise: f64 = 0.0,
        /// The deviation of the instance noise in the second half of a run.
        pub last_instance_noise: f64 = 0.0,
        /// Decides all noise, the order of the real samples, and the dropout of your own modules.
        pub seed: u64 = 0,
    }
}

impl CoevolutionConfig {
    pub(super) fn check(&self) -> Result<()> {
        check_positive("the batch size", self.batch_size)?;
        self.generator_optimizer.check("learning", "the generators")?;
        self.discriminator_optimizer.check("learning", "the discriminators")?;
        check_rate("the specialization", self.specialization)?;
        check_fraction("the replacing share", self.replacing_share)?;
        check_fraction("the averaging", self.averaging)?;
        check_rate("the instance noise", self.instance_noise)?;
        check_rate("the last instance noise", self.last_instance_noise)?;
        if self.selection_interval == 1 {
            return Err(Error::invalid("the selection interval", 1, "0, or at least 2"));
        }
        self.schedule.check()
    }

    /// The number of samples that each member generates in one generation.
    pub(super) fn rows_each(&self, members: usize) -> usize {
        self.batch_size.div_ceil(members).max(2)
    }
}
