//! The type [`Evolution`]: how it is built, its settings, and its samples.

use std::sync::Arc;

use burn::{module::AutodiffModule, optim::SimpleOptimizer, prelude::*, tensor::backend::AutodiffBackend};

use super::{
    config::EvolutionConfig,
    discriminator::DiscriminatorState,
    mutation::Mutation,
    noise::NoiseSource,
    parents::Parents,
    score::{Candidate, Scoring},
    vary::Variation,
};
use crate::{
    Error, Result,
    cluster::Cluster,
    compute::Threads,
    gan::{
        fitting::Position,
        networks::{Architecture, Discriminator, Individual, Inner, Optimizer, roles},
        population::{Population, check_rank},
        sampling,
    },
    nn::parameters::unflatten,
    support::error::{check_positive, check_shape},
};

/// An Evolutionary GAN over samples of rank `D`.
///
/// A [`generation`](Self::generation) is made of four public phases: [`vary`](Self::vary),
/// [`score`](Self::score), [`select`](Self::select) and
/// [`train_discriminator`](Self::train_discriminator). Tensors go in and out on the inner backend.
#[derive(Clone)]
pub struct Evolution<B: AutodiffBackend, const D: usize> {
    pub(super) config: EvolutionConfig,
    pub(super) parents: Parents<B>,
    pub(super) discriminator: DiscriminatorState<B>,
    pub(super) variation: Variation<B>,
    pub(super) scoring: Scoring<B, D>,
    pub(super) noise: NoiseSource<B>,
    /// The schedule's present factor on both learning rates.
    pub(super) rate_scale: f64,
    pub(super) generations: u64,
    /// How far the last fit has come.
    pub(super) position: Option<Position>,
    pub(super) cluster: Cluster,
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
        let first = population.member(0)?;
        let founders = population.founders()?;
        let shape = first.sample_shape().to_vec();
        check_rank::<D>(&shape)?;
        if first.d_condition() > 0 {
            return Err(Error::other(format!(
                "The members have a `d_condition` of {}, but an E-GAN takes no conditions. Train them in a `Coevolution`.",
                first.d_condition()
            )));
        }
        let (architecture, values) = Architecture::new(&discriminator, roles::discriminate, roles::discriminate)?;
        let packed = [&[shape[0] * self.packing], &shape[1..]].concat();
        if let Some(width) = architecture.input_width() {
            let what = "the discriminator's input, which is a sample times the packing,";
            check_shape(what, &[packed.iter().product()], &[width])?;
        }
        let d_noise = founders.iter().map(|founder| founder.input_shape[0]).max().unwrap_or(1);
        let evolution = Evolution {
            config: self.clone(),
            parents: Parents::new(founders, shape),
            noise: NoiseSource::new(self, d_noise, values[0].device())?,
            discriminator: DiscriminatorState {
                network: Individual::new(architecture, packed, values),
                optimizer: Optimizer::new(self.discriminator_optimizer),
                rows_are_independent: discriminator.rows_are_independent(),
                packing: self.packing,
            },
            variation: Variation::new(self),
            scoring: Scoring { diversity: self.diversity, weight: self.diversity_weight, fitness: None },
            rate_scale: 1.0,
            generations: 0,
            position: None,
            cluster: Cluster::alone(),
        };
        evolution.check_count(self.batch_size)?;
        let trial = evolution.discriminator.network.trial(evolution.parents.width() * self.packing);
        check_shape("the discriminator's output for 2 rows", &[2, 1], &trial[1..])?;
        Ok(evolution)
    }
}

/// Settings and state.
impl<B: AutodiffBackend, const D: usize> Evolution<B, D> {
    /// Replaces the mutations, which by default are heuristic, minimax and least squares.
    pub fn with_mutations(mut self, mutations: Vec<Mutation<B>>) -> Result<Self> {
        check_positive("the number of mutations", mutations.len())?;
        self.variation.mutations = mutations;
        Ok(self)
    }

    /// Replaces `quality + γ · diversity` by your own fitness. Higher is better.
    pub fn with_fitness(
        mut self,
        fitness: impl Fn(&Candidate<B::InnerBackend, D>) -> f64 + Send + Sync + 'static,
    ) -> Self {
        self.scoring.fitness = Some(Arc::new(fitness));
        self
    }

    /// Trains the generators by one of Burn's optimisers, at the configured rate. Children inherit its state.
    pub fn with_generator_optimizer(mut self, optimizer: impl SimpleOptimizer<B::InnerBackend> + 'static) -> Self {
        self.variation.optimizer.replace(optimizer);
        self
    }

    /// Trains the discriminator by one of Burn's optimisers, at the configured rate.
    pub fn with_discriminator_optimizer(mut self, optimizer: impl SimpleOptimizer<B::InnerBackend> + 'static) -> Self {
        self.discriminator.optimizer.replace(optimizer);
        self
    }

    /// Spreads each [generation](Self::generation)'s children over the ranks. All ranks must hold the
    /// same run, and make the same calls on the same data.
    pub fn set_cluster(&mut self, cluster: Cluster) {
        self.cluster = cluster;
    }

    /// A copy of the present generators.
    pub fn population(&self) -> Population<B> {
        Population::of(&Vec::from_iter(self.parents.networks().cloned()), 0, &self.parents.shape)
    }

    /// For each member, the index of the first member that it descends from. A record of a mixed
    /// [`population`](Self::population) loads into one that is built from these founders.
    pub fn founders(&self) -> Vec<usize> {
        self.parents.networks().map(|network| network.founder).collect()
    }

    /// A copy of the present discriminator, which has the type `M` that was given.
    pub fn discriminator<M: Module<B> + 'static>(&self) -> Result<M> {
        self.discriminator.network.module()
    }

    /// The settings.
    pub fn config(&self) -> &EvolutionConfig {
        &self.config
    }

    /// The number of generations so far.
    pub fn generations(&self) -> u64 {
        self.generations
    }

    /// The length of the fit that [`resume`](Self::resume) would go on with.
    pub fn fit_generations(&self) -> Option<usize> {
        self.position.map(|position| position.total)
    }
}

/// Sampling.
impl<B: AutodiffBackend, const D: usize> Evolution<B, D> {
    /// The index of the member that was fittest at the last selection.
    pub fn best(&self) -> usize {
        self.parents.best()
    }

    /// Each member's share of the mixture.
    pub fn mixture_weights(&self) -> Vec<f64> {
        self.parents.weights()
    }

    /// Samples of the [best](Self::best) member, in inference mode. They depend on `seed`, and drawing
    /// them does not change the run.
    pub fn sample(&self, count: usize, seed: u64) -> Result<Tensor<B::InnerBackend, D>> {
        let mut weights = vec![0.0; self.parents.size()];
        weights[self.best()] = 1.0;
        self.sample_with(count, seed, &weights)
    }

    /// Like [`sample`](Self::sample), but each row comes from a member drawn by the mixture's weights.
    pub fn sample_mixture(&self, count: usize, seed: u64) -> Result<Tensor<B::InnerBackend, D>> {
        self.sample_with(count, seed, &self.mixture_weights())
    }

    fn sample_with(&self, count: usize, seed: u64, weights: &[f64]) -> Result<Tensor<B::InnerBackend, D>> {
        self.check_count(count)?;
        let samples = sampling::sample(count, seed, weights, |member, rows, rng| {
            self.parents.samples(member, &self.noise.draw_from(rows.len(), rng))
        })?;
        Ok(unflatten(samples, &self.parents.shape))
    }
}

impl<B: AutodiffBackend, const D: usize> Evolution<B, D> {
    /// The generators, and then the discriminator.
    pub(super) fn networks(&self) -> impl Iterator<Item = &Individual<B>> {
        self.parents.networks().chain([&self.discriminator.network])
    }

    /// Where the children's passes run. Burn's autodiff and its random numbers belong to the whole process, so users'
    /// modules take turns on the calling thread.
    pub(super) fn threads(&self) -> Threads {
        Threads::new::<Inner<B>>(self.discriminator.network.dtype(), self.uses_autodiff())
    }

    /// Whether any network is not an `Mlp`, or any mutation needs Burn's autodiff.
    pub(super) fn uses_autodiff(&self) -> bool {
        self.networks().any(|network| network.architecture.mlp.is_none())
            || self.variation.mutations.iter().any(|mutation| mutation.uses_autodiff)
    }

    /// Checks that a batch of so many samples, with their noise, fits into memory.
    pub(super) fn check_count(&self, rows: usize) -> Result<()> {
        sampling::check_count(rows, self.parents.width() + self.noise.width)
    }
}

impl<B: AutodiffBackend, const D: usize> std::fmt::Debug for Evolution<B, D> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Evolution of {} members after {} generations", self.parents.size(), self.generations)
    }
}
