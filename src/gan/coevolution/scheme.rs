//! Coevolution as a scheme of the trainer, and the calls that only it has.

use burn::{module::AutodiffModule, prelude::*, tensor::backend::AutodiffBackend};

use super::{
    config::CoevolutionConfig,
    generation::{self, Round},
};
use crate::{
    Result,
    compute::random::{self, Rng},
    gan::{
        networks::{ConditionalDiscriminator, Discriminator, Inner, Rows},
        population::Population,
        run::{Batch, DiscriminatorState, Gan, Position, Scheme, Settings, Setup, State, Steps, check_count},
    },
    support::error::{check_index, check_shape},
};

/// A mixture of generators that share the data out among themselves, against one or more discriminators.
///
/// A discriminator also learns which member made a sample, and each member is rewarded for being told apart. Selection
/// weighs the members by the real samples that it ascribes to them, and replaces idle ones by offspring of overloaded ones.
///
/// Samples go in and out in their own shape or as flat rows. [`Gan`] has the methods.
pub type Coevolution<B> = Gan<B, Coevolving>;

/// The scheme of a [`Coevolution`].
#[derive(Clone, Debug)]
pub struct Coevolving(CoevolutionConfig);

impl CoevolutionConfig {
    /// A run that starts from copies of these networks. Each discriminator gives one logit for real or generated, and
    /// then one for each member. With the first alone, members neither specialise nor are selected.
    pub fn init<B: AutodiffBackend, const D: usize, M>(
        &self,
        population: Population<B>,
        discriminators: Vec<M>,
    ) -> Result<Coevolution<B>>
    where
        M: Discriminator<B, D> + AutodiffModule<B, InnerModule: Discriminator<Inner<B>, D> + 'static> + 'static,
    {
        let discriminators = discriminators.iter().map(DiscriminatorState::of).collect::<Result<_>>()?;
        Gan::start::<D>(self, population, discriminators, false)
    }

    /// [`init`](Self::init) for [conditional](crate::gan::Member::conditional) members.
    pub fn init_conditional<B: AutodiffBackend, const D: usize, M>(
        &self,
        population: Population<B>,
        discriminators: Vec<M>,
    ) -> Result<Coevolution<B>>
    where
        M: ConditionalDiscriminator<B, D>
            + AutodiffModule<B, InnerModule: ConditionalDiscriminator<Inner<B>, D> + 'static>
            + 'static,
    {
        let discriminators = discriminators.iter().map(DiscriminatorState::conditional).collect::<Result<_>>()?;
        Gan::start::<D>(self, population, discriminators, true)
    }
}

impl Scheme for Coevolving {
    type Config = CoevolutionConfig;
    type Generation = Round;

    fn config(&self) -> &CoevolutionConfig {
        &self.0
    }
}

#[expect(private_interfaces, reason = "outside `gan` it is only a bound")]
impl<B: AutodiffBackend> Steps<B> for Coevolving {
    const NAME: &str = "coevolution";
    const KINDS: [&str; 2] = ["coevolution-run", "coevolution-model"];
    const STACKS: bool = true;
    type Stored = ();

    fn settings(config: &CoevolutionConfig, _: usize) -> Result<Settings> {
        let CoevolutionConfig { batch_size, generator_optimizer, discriminator_optimizer, seed, .. } = *config;
        config.check()?;
        Ok(Settings { batch_size, packing: 1, batches: 1, generator_optimizer, discriminator_optimizer, seed })
    }

    fn new(config: CoevolutionConfig, setup: &Setup<B>, state: &State<B>, logits: &[usize]) -> Result<Self> {
        let size = state.members.size();
        let width = setup.width() + setup.d_condition + state.members.d_noise() + size;
        check_count(config.rows_each(size).saturating_mul(size), width)?;
        for (index, &found) in logits.iter().enumerate() {
            let what =
                format!("the output of discriminator {index} for 2 rows, with a logit for each of {size} members,");
            check_shape(what, &[2, if logits[0] == 1 { 1 } else { 1 + size }], &[2, found])?;
        }
        Ok(Self(config))
    }

    fn step(
        &mut self,
        setup: &Setup<B>,
        state: &mut State<B>,
        real: Vec<Batch<B>>,
        position: Position,
    ) -> Result<Round> {
        generation::run(&self.0, setup, state, &real[0], [position.done, position.total])
    }

    fn noise(&self, rows: usize, width: usize, rng: &mut Rng, device: &B::Device) -> Rows<B> {
        random::normal([rows, width], 1.0, rng, device)
    }
}

/// Coevolution.
impl<B: AutodiffBackend> Coevolution<B> {
    /// Generation `step` of a run of `total`, counted from 0: all networks take a step, and selection follows if it is due.
    /// It reads from the device once. After divergence, the run is back at one of the last 32 generations.
    pub fn generation<const D: usize>(
        &mut self,
        real: Tensor<B::InnerBackend, D>,
        conditions: Option<Tensor<B::InnerBackend, 2>>,
        step: usize,
        total: usize,
    ) -> Result<Round> {
        check_index("step", step, total)?;
        let real = self.checked_batch(real, conditions)?;
        self.with_fallback(|scheme, setup, state| generation::run(&scheme.0, setup, state, &real, [step, total]))
    }

    /// Samples of the mixture, by the averaged weights and in inference mode. They depend on `seed`, and drawing them does
    /// not change the run.
    pub fn sample<const D: usize>(&self, count: usize, seed: u64) -> Result<Tensor<B::InnerBackend, D>> {
        self.draw(count, None, seed, self.shares())
    }

    /// A sample for each row of `conditions`.
    pub fn sample_given<const D: usize>(
        &self,
        conditions: Tensor<B::InnerBackend, 2>,
        seed: u64,
    ) -> Result<Tensor<B::InnerBackend, D>> {
        self.draw(conditions.dims()[0], Some(conditions), seed, self.shares())
    }

    /// Each member's share of the mixture.
    pub fn mixture_weights(&self) -> &[f64] {
        self.shares()
    }

    /// A copy of a discriminator, which has the type `M` that was given.
    pub fn discriminator<M: Module<B> + 'static>(&self, index: usize) -> Result<M> {
        check_index("discriminator", index, self.state.discriminators.len())?;
        self.state.discriminators[index].network.module()
    }
}
