//! The state of an E-GAN, and one generation of it.

use std::sync::Arc;

use burn::{module::AutodiffModule, optim::SimpleOptimizer, prelude::*, tensor::backend::AutodiffBackend};

use rand::RngExt;

use super::{
    Candidate, Discriminator, EvolutionConfig, Lineage, Member, Mutation, Population, Score,
    architecture::Architecture,
    individual::{Individual, Rows},
    noise::Noise,
    optimizer::Optimizer,
    population::check_rank,
    position::Position,
};
use crate::{
    Error, Result,
    cluster::Cluster,
    error::{MEMORY_LIMIT, check_positive, check_rate, check_shape, check_size},
    graph,
    kernel::{
        self, Kernels, Portable,
        host::{self, lift},
    },
    random::{self, Purpose, Rng},
};

pub(super) type Inner<B> = <B as AutodiffBackend>::InnerBackend;
type Fitness<B, const D: usize> = dyn Fn(&Candidate<Inner<B>, D>) -> f64 + Send + Sync;

/// An Evolutionary GAN over samples of rank `D`.
///
/// A [`generation`](Self::generation) is made of four public phases: [`vary`](Self::vary),
/// [`score`](Self::score), [`select`](Self::select) and
/// [`train_discriminator`](Self::train_discriminator). Tensors go in and out on the inner backend.
#[derive(Clone)]
pub struct Evolution<B: AutodiffBackend, const D: usize> {
    pub(super) config: EvolutionConfig,
    pub(super) parents: Vec<Parent<B>>,
    /// The first members, from whose architectures a checkpoint's members are built again.
    pub(super) founders: Arc<[Individual<B>]>,
    pub(super) discriminator: Individual<B>,
    pub(super) rows_are_independent: bool,
    pub(super) generator_optimizer: Optimizer<Inner<B>>,
    pub(super) discriminator_optimizer: Optimizer<Inner<B>>,
    pub(super) mutations: Vec<Mutation<B>>,
    pub(super) fitness: Option<Arc<Fitness<B, D>>>,
    pub(super) noise: Noise,
    /// The shape of one sample.
    pub(super) shape: Vec<usize>,
    pub(super) rate_scale: f64,
    pub(super) instance_noise: f64,
    pub(super) generations: u64,
    /// The random streams used so far.
    pub(super) draws: u64,
    /// How far the last fit has come.
    pub(super) position: Option<Position>,
    pub(super) cluster: Cluster,
    pub(super) device: B::Device,
}

#[derive(Clone)]
pub(super) struct Parent<B: AutodiffBackend> {
    pub individual: Individual<B>,
    pub fitness: Option<f64>,
    /// Its share of the mixture.
    pub weight: f64,
}

/// What happened in one generation.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Generation {
    /// How each child was made.
    pub children: Vec<Lineage>,
    /// Each child's scores. Empty under [`Selection::None`](super::Selection::None).
    pub scores: Vec<Score>,
    /// For each member, the child that took its place. `None` says that the parent stayed, for want
    /// of valid children.
    pub survivors: Vec<Option<usize>>,
    /// The discriminator's loss on real plus generated samples, before its last step.
    pub discriminator_loss: f64,
}

impl Generation {
    /// The mutation that made the fittest survivor, if any child survived.
    pub fn winner(&self) -> Option<&str> {
        let fitness = |child: &usize| self.scores.get(*child).map_or(0.0, |score| score.fitness);
        let best = self.survivors.iter().flatten().max_by(|left, right| fitness(left).total_cmp(&fitness(right)))?;
        Some(&self.children[*best].mutation)
    }
}

impl EvolutionConfig {
    /// An evolution that starts from copies of these networks.
    pub fn init<B: AutodiffBackend, const D: usize, M>(
        &self,
        population: Population<B>,
        discriminator: M,
    ) -> Result<Evolution<B, D>>
    where
        M: Discriminator<B, D> + AutodiffModule<B, InnerModule: Discriminator<Inner<B>, D> + 'static> + 'static,
    {
        const { assert!(D >= 2, "samples need an axis besides the rows") };
        self.check(population.size())?;
        let members = (0..population.size()).map(|index| population.member(index)).collect::<Result<Vec<_>>>()?;
        let shape = members[0].sample_shape().to_vec();
        check_rank::<D>(&shape)?;
        let parent = |(founder, member): (usize, &&Member<B>)| {
            let mut individual =
                Individual::new(member.kind.architecture.clone(), vec![member.d_noise()], member.checked_values()?);
            individual.founder = founder;
            Ok(Parent { individual, fitness: None, weight: 1.0 / members.len() as f64 })
        };

        let (architecture, values) = Architecture::new(&discriminator, M::discriminate, M::InnerModule::discriminate)?;
        let packed = [&[shape[0] * self.packing], &shape[1..]].concat();
        if architecture.mlp.is_some() {
            check_shape(
                "the discriminator's input, which is a sample times the packing,",
                &packed,
                &architecture.genes[0].shape[..1],
            )?;
        }
        let parents: Vec<Parent<B>> = members.iter().enumerate().map(parent).collect::<Result<_>>()?;
        let evolution = Evolution {
            config: self.clone(),
            founders: parents.iter().map(|parent| parent.individual.clone()).collect(),
            parents,
            device: values[0].device(),
            discriminator: Individual::new(architecture, packed, values),
            rows_are_independent: discriminator.rows_are_independent(),
            generator_optimizer: Optimizer::new(self.generator_optimizer),
            discriminator_optimizer: Optimizer::new(self.discriminator_optimizer),
            mutations: vec![Mutation::heuristic(), Mutation::minimax(), Mutation::least_squares()],
            fitness: None,
            noise: Noise::new(self, members.iter().map(|member| member.d_noise()).max().unwrap_or(1))?,
            shape,
            rate_scale: 1.0,
            instance_noise: self.instance_noise,
            generations: 0,
            draws: 0,
            position: None,
            cluster: Cluster::alone(),
        };
        evolution.check_count(self.batch_size)?;
        let trial = evolution.discriminator.infer(evolution.pack(Tensor::zeros(
            [1, 2 * self.packing, evolution.width()],
            kernel::home::<Inner<B>>(&evolution.device),
        )));
        check_shape("the discriminator's output for 2 rows", &[2, 1], &trial.dims()[1..])?;
        Ok(evolution)
    }
}

impl<B: AutodiffBackend, const D: usize> Evolution<B, D> {
    /// Replaces the mutations, which are heuristic, minimax and least squares.
    pub fn with_mutations(self, mutations: Vec<Mutation<B>>) -> Result<Self> {
        check_positive("the number of mutations", mutations.len())?;
        Ok(Self { mutations, ..self })
    }

    /// Replaces `quality + γ · diversity` by your own fitness. Higher is better.
    pub fn with_fitness(self, fitness: impl Fn(&Candidate<B::InnerBackend, D>) -> f64 + Send + Sync + 'static) -> Self {
        Self { fitness: Some(Arc::new(fitness)), ..self }
    }

    /// Trains the generators by one of Burn's optimisers, at the configured rate. Children inherit its state.
    pub fn with_generator_optimizer(mut self, optimizer: impl SimpleOptimizer<B::InnerBackend> + 'static) -> Self {
        self.generator_optimizer.replace(optimizer);
        self
    }

    /// Trains the discriminator by one of Burn's optimisers, at the configured rate.
    pub fn with_discriminator_optimizer(mut self, optimizer: impl SimpleOptimizer<B::InnerBackend> + 'static) -> Self {
        self.discriminator_optimizer.replace(optimizer);
        self
    }

    /// Spreads each [generation](Self::generation)'s children over the ranks. All ranks must hold the
    /// same run, and make the same calls on the same data.
    pub fn set_cluster(&mut self, cluster: Cluster) {
        self.cluster = cluster;
    }

    /// Sets the factor on both rates, as a [`Schedule`](crate::Schedule) gives it. `fit` uses its own.
    pub fn set_rate_scale(&mut self, scale: f64) -> Result<()> {
        check_rate("the rate scale", scale).map(|()| self.rate_scale = scale)
    }

    /// Sets the deviation of the instance noise. `fit` sets it in every generation.
    pub fn set_instance_noise(&mut self, deviation: f64) -> Result<()> {
        check_rate("the instance noise", deviation).map(|()| self.instance_noise = deviation)
    }

    /// A copy of the present generators.
    pub fn population(&self) -> Population<B> {
        let members = self.parents.iter().map(|parent| parent.individual.to_member(&self.shape));
        graph::forward_only::<B, _>(&self.device, || Population::new(members.collect()))
            .expect("the members fitted together at the start")
    }

    /// For each member, the index of the first member that it descends from. A record of a mixed
    /// [`population`](Self::population) loads into one that is built from these founders.
    pub fn founders(&self) -> Vec<usize> {
        self.parents.iter().map(|parent| parent.individual.founder).collect()
    }

    /// A copy of the present discriminator, which has the type `M` that was given.
    pub fn discriminator<M: Module<B> + 'static>(&self) -> Result<M> {
        let values: Vec<Tensor<B, 1>> = self.discriminator.values().into_iter().map(Tensor::from_inner).collect();
        graph::forward_only::<B, _>(&self.device, || self.discriminator.architecture.build(&values))
    }

    /// The settings.
    pub fn config(&self) -> &EvolutionConfig {
        &self.config
    }

    /// The number of generations so far.
    pub fn generations(&self) -> u64 {
        self.generations
    }

    /// Varies, scores, selects, and trains the discriminator.
    ///
    /// The children are scored on `scoring`, and the discriminator takes a step on each batch of
    /// `training`. After an error, all is as it was.
    pub fn generation(
        &mut self,
        scoring: Tensor<B::InnerBackend, D>,
        training: &[Tensor<B::InnerBackend, D>],
    ) -> Result<Generation> {
        check_positive("the number of training batches", training.len())?;
        let mut next = self.clone();
        if !self.is_by_hand() {
            // A checkpoint could not hold the state of Burn's generator, which dropout draws from.
            B::seed(&self.device, random::generator(self.config.seed, Purpose::Dropout, self.generations).random());
        }
        let generation = kernel::on_workers(self.threads(), || {
            let (children, scores, survivors) = next.breed(scoring.clone())?;
            if next.config.mixture {
                next.evolve_mixture(scoring)?;
            }
            let discriminator_loss = training.iter().try_fold(0.0, |_, real| next.train_discriminator(real.clone()))?;
            // Dropout draws other numbers on each rank, and the discriminators would drift apart.
            if next.cluster.size() > 1 && !next.is_by_hand() {
                next.discriminator = next.fetch(&next.discriminator, 0, true)?;
            }
            Result::<_>::Ok(Generation { children, scores, survivors, discriminator_loss })
        })?;
        next.generations += 1;
        *self = next;
        Ok(generation)
    }

    /// Fresh noise from the configured distribution. It is as wide as the widest member needs, and
    /// the others take its first columns.
    pub fn noise(&mut self, rows: usize) -> Result<Tensor<B::InnerBackend, 2>> {
        self.check_count(rows)?;
        let mut generator = self.rng();
        Ok(self.noise.draw(rows, &mut generator, &self.device))
    }

    pub(super) fn check_count(&self, rows: usize) -> Result<()> {
        check_positive("the number of rows", rows)?;
        let bytes = (rows as u64).saturating_mul((self.width() + self.noise.width) as u64 * 8);
        check_size(format_args!("a batch of {rows} samples"), bytes, MEMORY_LIMIT)
    }

    pub(super) fn rng(&mut self) -> Rng {
        self.draws += 1;
        random::generator(self.config.seed, Purpose::Evolution, self.draws)
    }

    /// The kernels that decide whether children run side by side. Burn's autodiff and its random
    /// numbers belong to the whole process, so users' modules take turns.
    pub(super) fn threads(&self) -> &'static dyn Kernels<Inner<B>> {
        if self.is_by_hand() { self.discriminator.kernels() } else { &Portable }
    }

    /// Whether no part of a generation needs Burn's autodiff.
    fn is_by_hand(&self) -> bool {
        let mut networks = self.parents.iter().map(|parent| &parent.individual).chain([&self.discriminator]);
        networks.all(|network| network.architecture.mlp.is_some())
            && self.mutations.iter().all(|mutation| mutation.by_hand)
    }

    /// The number of values in a sample.
    pub(super) fn width(&self) -> usize {
        self.shape.iter().product()
    }

    pub(super) fn admit_noise(&self, noise: Tensor<Inner<B>, 2>) -> Result<Rows<B>> {
        self.config.check_rows("the number of noise rows", noise.dims()[0])?;
        check_shape("the noise", &[noise.dims()[0], self.noise.width], &noise.dims())?;
        Ok(lift(noise))
    }

    pub(super) fn admit_real(&self, real: Tensor<Inner<B>, D>) -> Result<Rows<B>> {
        let rows = real.dims()[0];
        self.config.check_rows("the number of real samples", rows)?;
        check_shape("a real sample", &self.shape, &real.dims()[1..])?;
        let real = host::reshape(real, [1, rows, self.width()]);
        match kernel::to_f64s(self.discriminator.kernels().sum_squares(&real))[0] {
            size if size.is_finite() => Ok(real),
            size => Err(Error::invalid("the sum of squares of the real samples", size, "finite")),
        }
    }

    /// Samples in the rows that the discriminator takes.
    pub(super) fn pack(&self, samples: Rows<B>) -> Rows<B> {
        let rows = samples.dims()[1] / self.config.packing;
        host::reshape(samples, [1, rows, self.width() * self.config.packing])
    }

    /// Instance noise for so many samples, if there is any.
    pub(super) fn blur(&mut self, rows: usize) -> Option<Rows<B>> {
        let mut generator = self.rng();
        (self.instance_noise > 0.0)
            .then(|| random::normal([1, rows, self.width()], self.instance_noise, &mut generator, &self.device))
    }

    /// Samples as the discriminator sees them.
    pub(super) fn present(&self, samples: Rows<B>, blur: &Option<Rows<B>>) -> Rows<B> {
        self.pack(blur.iter().fold(samples, |samples, blur| samples + blur.clone()))
    }
}

/// The columns of the noise that this generator takes.
pub(super) fn noise_for<B: AutodiffBackend>(generator: &Individual<B>, noise: &Rows<B>) -> Rows<B> {
    match generator.input_shape[0] {
        width if width == noise.dims()[2] => noise.clone(),
        width => noise.clone().narrow(2, 0, width),
    }
}

impl<B: AutodiffBackend, const D: usize> std::fmt::Debug for Evolution<B, D> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Evolution of {} members after {} generations", self.parents.len(), self.generations)
    }
}
