//! The public face of a coevolution: it checks what callers give, and runs generations over a data set.

use std::{path::Path, sync::Arc};

use burn::{
    data::dataset::Dataset,
    module::AutodiffModule,
    prelude::*,
    tensor::{DType, backend::AutodiffBackend},
};

use super::{
    config::CoevolutionConfig,
    discriminators::DiscriminatorState,
    members::Members,
    mixture::Mixture,
    passes::{RealBatch, with_conditions},
    saving::{self, Setup},
    state::{Round, State},
};
use crate::{
    Error, Result,
    batch::Item,
    checkpoint::{DataInfo, Stored},
    compute::{self, host, random},
    gan::{
        fitting::{self, Position, RealBatches},
        networks::{Architecture, ConditionalDiscriminator, Discriminator, Individual, Inner, roles, select},
        population::{Population, check_rank},
        sampling,
    },
    nn::parameters::unflatten,
    support::error::{check_index, check_positive, check_shape, size_of_shape},
};

/// A run keeps a copy of its state every so many generations, and goes back to that copy if it diverges.
const FALLBACK_INTERVAL: u64 = 32;

/// A mixture of generators that share the data out among themselves, against one or more discriminators.
///
/// A discriminator also learns which member made a sample, and each member is rewarded for being told apart. Selection
/// weighs the members by the real samples that it ascribes to them, and replaces idle ones by offspring of overloaded ones.
///
/// Samples go in and out on the inner backend, in their own shape or as flat rows.
#[derive(Clone)]
pub struct Coevolution<B: AutodiffBackend> {
    setup: Setup<B>,
    state: State<B>,
    /// A recent state whose logits were finite.
    fallback: Option<State<B>>,
}

/// What the callback of a [`Coevolution`]'s fit sees, after each generation.
#[non_exhaustive]
pub struct CoevolutionProgress<'a, B: AutodiffBackend> {
    /// The coevolution after this generation.
    pub coevolution: &'a Coevolution<B>,
    /// What happened in this generation.
    pub round: &'a Round,
    /// The number of generations that this fit has run so far.
    pub done: usize,
    /// The number of generations in the whole fit.
    pub total: usize,
    stopped: bool,
}

impl<B: AutodiffBackend> CoevolutionProgress<'_, B> {
    /// Ends the fit once the callback returns.
    pub fn stop(&mut self) {
        self.stopped = true;
    }
}

/// A module that has been taken apart into its architecture and its values.
type Parts<B> = (Arc<Architecture>, Vec<Tensor<B, 1>>);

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
        let parts = |module: &M| Architecture::new(module, roles::discriminate, roles::discriminate);
        self.start::<B, D>(population, discriminators.iter().map(parts).collect::<Result<_>>()?, false)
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
        let parts = |module: &M| Architecture::new(module, roles::discriminate_given, roles::discriminate_given);
        self.start::<B, D>(population, discriminators.iter().map(parts).collect::<Result<_>>()?, true)
    }

    fn start<B: AutodiffBackend, const D: usize>(
        &self,
        population: Population<B>,
        discriminators: Vec<Parts<B>>,
        is_conditional: bool,
    ) -> Result<Coevolution<B>> {
        let first = population.member(0)?;
        let shape = first.sample_shape().to_vec();
        let d_condition = first.d_condition();
        check_rank::<D>(&shape)?;
        if is_conditional && d_condition == 0 {
            return Err(Error::other(
                "`init_conditional` was given members that take no condition. Make them with `Member::conditional`, or call `init`.",
            ));
        }
        if !is_conditional && d_condition > 0 {
            return Err(Error::other(format!(
                "`init` was given members that take a condition of {d_condition} values. Call `init_conditional` instead."
            )));
        }
        let discriminators = discriminators
            .into_iter()
            .map(|(architecture, values)| Individual::new(architecture, shape.clone(), values))
            .collect();
        Coevolution::new(Setup { config: self.clone(), shape, d_condition, discriminators }, population.founders()?)
    }
}

/// Training.
impl<B: AutodiffBackend> Coevolution<B> {
    fn new(setup: Setup<B>, founders: Vec<Individual<B>>) -> Result<Self> {
        let size = founders.len();
        setup.config.check()?;
        check_positive("the size of the population", size)?;
        check_positive("the number of discriminators", setup.discriminators.len())?;
        let d_input = size_of_shape(&setup.shape).saturating_add(setup.d_condition);
        let d_noise = founders.iter().map(|founder| founder.input_shape[0]).max().unwrap_or(0);
        sampling::check_count(
            setup.config.rows_each(size).saturating_mul(size),
            d_input.saturating_add(d_noise + size),
        )?;

        let mut discriminators = Vec::new();
        let mut columns = None;
        for (index, network) in setup.discriminators.iter().enumerate() {
            let what = format!("the input of discriminator {index}, which is a sample and any condition,");
            check_shape(what, &[d_input], &[network.architecture.input_width().unwrap_or(d_input)])?;
            let [_, rows, found] = network.trial(d_input);
            let expected = *columns.get_or_insert(if found == 1 { 1 } else { 1 + size });
            let what =
                format!("the output of discriminator {index} for 2 rows, with a logit for each of {size} members,");
            check_shape(what, &[2, expected], &[rows, found])?;
            let mut network = network.clone();
            network.founder = index;
            discriminators.push(DiscriminatorState { network, rate: 1.0, loss: 0.0 });
        }
        let members = Members::new(founders);
        let state = State { members, discriminators, mixture: Mixture::even(size), generations: 0, position: None };
        Ok(Self { setup, state, fallback: None })
    }

    /// Runs `generations` generations on fresh, shuffled batches. Conditional members take each item's target as the
    /// condition, which for a class is one-hot.
    ///
    /// After an error the run is as a whole generation left it. After divergence, it is back at a recent generation whose
    /// logits were finite.
    pub fn fit<I: Item>(
        &mut self,
        dataset: &(impl Dataset<I> + ?Sized),
        generations: usize,
        mut on_progress: impl FnMut(&mut CoevolutionProgress<'_, B>) -> Result<()>,
    ) -> Result<()> {
        self.fit_from(Position::start(generations, dataset.len(), self.generations())?, dataset, &mut on_progress)
    }

    /// Goes on with a fit that was stopped, or [restored](Self::restore), on the same data. The result
    /// is that of a fit that never stopped.
    pub fn resume<I: Item>(
        &mut self,
        dataset: &(impl Dataset<I> + ?Sized),
        mut on_progress: impl FnMut(&mut CoevolutionProgress<'_, B>) -> Result<()>,
    ) -> Result<()> {
        self.fit_from(Position::resume(self.state.position, dataset.len())?, dataset, &mut on_progress)
    }

    fn fit_from<I: Item>(
        &mut self,
        mut position: Position,
        dataset: &(impl Dataset<I> + ?Sized),
        on_progress: &mut dyn FnMut(&mut CoevolutionProgress<'_, B>) -> Result<()>,
    ) -> Result<()> {
        let CoevolutionConfig { batch_size, seed, .. } = self.setup.config;
        fitting::check_samples(dataset, self.width())?;
        let batches = RealBatches::new(dataset, batch_size.min(dataset.len()), seed, &self.device())?;
        let mut next_batch = batches.starting_at(position, 1)?;
        while position.done < position.total {
            let batch = next_batch()?;
            let conditions = (self.setup.d_condition > 0).then_some(batch.targets);
            let round = self.generation(batch.inputs, conditions, position.done, position.total)?;
            position.done += 1;
            self.state.position = Some(position);
            let mut progress = CoevolutionProgress {
                coevolution: self,
                round: &round,
                done: position.done,
                total: position.total,
                stopped: false,
            };
            on_progress(&mut progress)?;
            if progress.stopped {
                break;
            }
        }
        Ok(())
    }

    /// Generation `step` of a run of `total`, counted from 0: all networks take a step, and selection follows if it is due.
    /// It reads from the device once.
    pub fn generation<const D: usize>(
        &mut self,
        real: Tensor<B::InnerBackend, D>,
        conditions: Option<Tensor<B::InnerBackend, 2>>,
        step: usize,
        total: usize,
    ) -> Result<Round> {
        let rows = real.dims()[0];
        check_index("step", step, total)?;
        check_positive("the number of real samples", rows)?;
        check_shape("a real sample", &self.shape_as::<D>()?, &real.dims()[1..])?;
        let conditions = self.checked_conditions(conditions, rows)?;
        let real = RealBatch { samples: host::reshape(real.cast(self.dtype()), [1, rows, self.width()]), conditions };

        let number = self.generations();
        let renews_fallback = number.is_multiple_of(FALLBACK_INTERVAL) || self.fallback.is_none();
        let before = if renews_fallback { Some(self.state.clone()) } else { None };
        if let Some(round) = self.state.generation(&self.setup.config, &real, step, total) {
            self.fallback = before.or(self.fallback.take());
            return Ok(round);
        }
        // The first generation has placed the members before it failed.
        if let Some(before) = before {
            self.state = before;
        }
        let given = compute::to_f64s(with_conditions(real.samples, real.conditions));
        if let Some(value) = given.into_iter().find(|value| !value.is_finite()) {
            return Err(Error::invalid("a value of the real samples or their conditions", value, "finite"));
        }
        if let Some(fallback) = &self.fallback {
            self.state = fallback.clone();
        }
        Err(Error::Diverged {
            step: number + 1,
            symptom: format!("a logit is not finite, and the run is back at generation {}", self.generations()),
            advice: "standardise the samples, or lower the rates".into(),
        })
    }
}

/// Sampling and state.
impl<B: AutodiffBackend> Coevolution<B> {
    /// Samples of the mixture, by the averaged weights and in inference mode. They depend on `seed`, and drawing them does
    /// not change the run.
    pub fn sample<const D: usize>(&self, count: usize, seed: u64) -> Result<Tensor<B::InnerBackend, D>> {
        self.draw(count, None, seed)
    }

    /// A [sample](Self::sample) for each row of `conditions`.
    pub fn sample_given<const D: usize>(
        &self,
        conditions: Tensor<B::InnerBackend, 2>,
        seed: u64,
    ) -> Result<Tensor<B::InnerBackend, D>> {
        self.draw(conditions.dims()[0], Some(conditions), seed)
    }

    fn draw<const D: usize>(
        &self,
        count: usize,
        conditions: Option<Tensor<Inner<B>, 2>>,
        seed: u64,
    ) -> Result<Tensor<Inner<B>, D>> {
        sampling::check_count(count, self.width() + self.state.members.founders[0].input_shape[0])?;
        let shape = self.shape_as::<D>()?;
        let conditions = self.checked_conditions(conditions, count)?;
        let samples = sampling::sample(count, seed, self.mixture_weights(), |member, rows, rng| {
            let network = self.state.members.member(member).average;
            let noise = random::normal([1, rows.len(), network.input_shape[0]], 1.0, rng, &self.device());
            network.infer(with_conditions(noise, conditions.clone().map(|all| select(all, 1, rows.iter().copied()))))
        })?;
        Ok(unflatten(samples, &shape))
    }

    /// Each member's share of the mixture.
    pub fn mixture_weights(&self) -> &[f64] {
        &self.state.mixture.weights
    }

    /// A copy of the generators, with the averaged weights.
    pub fn population(&self) -> Population<B> {
        let members = (0..self.state.members.size()).map(|index| self.state.members.member(index).average);
        Population::of(&Vec::from_iter(members), self.setup.d_condition, &self.setup.shape)
    }

    /// A copy of a discriminator, which has the type `M` that was given.
    pub fn discriminator<M: Module<B> + 'static>(&self, index: usize) -> Result<M> {
        check_index("discriminator", index, self.state.discriminators.len())?;
        self.state.discriminators[index].network.module()
    }

    /// The settings.
    pub fn config(&self) -> &CoevolutionConfig {
        &self.setup.config
    }

    /// The number of generations so far.
    pub fn generations(&self) -> u64 {
        self.state.generations
    }

    /// The length of the fit that [`resume`](Self::resume) would go on with.
    pub fn fit_generations(&self) -> Option<usize> {
        self.state.position.map(|position| position.total)
    }

    pub(crate) fn discriminator_count(&self) -> usize {
        self.state.discriminators.len()
    }

    pub(crate) fn has_dcgans(&self) -> bool {
        self.state.members.founders.iter().any(|founder| founder.architecture.planned.is_some())
    }

    fn width(&self) -> usize {
        size_of_shape(&self.setup.shape)
    }

    fn device(&self) -> B::Device {
        self.state.discriminators[0].network.device()
    }

    fn dtype(&self) -> DType {
        self.state.discriminators[0].network.dtype()
    }

    /// The shape of a sample in a batch of rank `D`.
    fn shape_as<const D: usize>(&self) -> Result<Vec<usize>> {
        if D == 2 {
            Ok(vec![self.width()])
        } else {
            check_rank::<D>(&self.setup.shape).map(|()| self.setup.shape.clone())
        }
    }

    fn checked_conditions(
        &self,
        conditions: Option<Tensor<Inner<B>, 2>>,
        rows: usize,
    ) -> Result<Option<Tensor<Inner<B>, 3>>> {
        let found = conditions.as_ref().map_or([rows, 0], Tensor::dims);
        check_shape("the batch of conditions", &[rows, self.setup.d_condition], &found)?;
        Ok(conditions.filter(|_| found[1] > 0).map(|conditions| host::lift(conditions.cast(self.dtype()))))
    }
}

/// Files.
impl<B: AutodiffBackend> Coevolution<B> {
    /// Saves the whole run. Called from `fit`'s callback, it also saves how far the fit has come.
    ///
    /// The file is replaced in one step and synced, so a kill or a full disk leaves the old one whole.
    pub fn save(&self, path: impl AsRef<Path>, data: &DataInfo) -> Result<()> {
        saving::write(path.as_ref(), &self.setup, &self.state, data, true)
    }

    /// Saves what sampling needs: the averaged generators and the mixture.
    pub fn export(&self, path: impl AsRef<Path>, data: &DataInfo) -> Result<()> {
        saving::write(path.as_ref(), &self.setup, &self.state, data, false)
    }

    /// Takes over a saved run, or the generators of an export. This run must have been built as the saved one was, from
    /// the same kinds of networks in the same order. After an error it is as it was.
    pub fn restore(&mut self, path: impl AsRef<Path>) -> Result<DataInfo> {
        Stored::load(path.as_ref(), &saving::KINDS, |stored| self.restore_stored(stored))
    }

    /// [`restore`](Self::restore) from a file that has been read already.
    pub(crate) fn restore_stored(&mut self, stored: Stored) -> Result<DataInfo> {
        let (state, data) = saving::read(stored, &self.setup, &self.state)?;
        self.state = state;
        self.fallback = None;
        Ok(data)
    }

    /// Opens the run or the export of a coevolution of [`Mlp`](crate::gan::Mlp)s or [DCGANs](crate::gan::DcganConfig). Any other
    /// needs [`restore`](Self::restore), since no file holds code.
    pub fn load(path: impl AsRef<Path>, device: &B::Device) -> Result<(Self, DataInfo)> {
        Stored::load(path.as_ref(), &saving::KINDS, |stored| Self::from_stored(stored, device))
    }

    /// [`load`](Self::load) from a file that has been read already.
    pub(crate) fn from_stored(stored: Stored, device: &B::Device) -> Result<(Self, DataInfo)> {
        let (setup, founders) = saving::build(&stored, device)?;
        let mut run = Self::new(setup, founders)?;
        let data = run.restore_stored(stored)?;
        Ok((run, data))
    }
}

impl<B: AutodiffBackend> std::fmt::Debug for Coevolution<B> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            formatter,
            "Coevolution of {} members after {} generations",
            self.state.members.size(),
            self.generations()
        )
    }
}
