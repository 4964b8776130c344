//! An E-GAN as users see it. It checks what they give, and hands the work to its parts.

use std::sync::Arc;

use burn::{
    data::dataset::Dataset, module::AutodiffModule, optim::SimpleOptimizer, prelude::*,
    tensor::backend::AutodiffBackend,
};
use rand::RngExt;

use super::{
    Candidate, Child, EvolutionConfig, Generation, Mutation, Score, Selection,
    critic::Critic,
    draws::Draws,
    mixture,
    parents::Parents,
    score::Scoring,
    spread,
    vary::{Breeding, Variation},
};
use crate::{
    Error, Result,
    batch::{self, Item},
    cluster::Cluster,
    compute::Threads,
    compute::{
        self,
        host::{self, lift, lower},
        random::{self, Purpose},
    },
    gan::{
        Discriminator, Population,
        fitting::{self, Position, Reals},
        networks::{Architecture, Individual, Inner, Optimizer, Rows, roles},
        population::check_rank,
        sampling,
    },
    nn::parameters::unflatten,
    support::error::{check_index, check_positive, check_rate, check_shape},
};

/// A fit has diverged once no child has been valid for so many generations.
const PATIENCE: usize = 100;

/// An Evolutionary GAN over samples of rank `D`.
///
/// A [`generation`](Self::generation) is made of four public phases: [`vary`](Self::vary),
/// [`score`](Self::score), [`select`](Self::select) and
/// [`train_discriminator`](Self::train_discriminator). Tensors go in and out on the inner backend.
#[derive(Clone)]
pub struct Evolution<B: AutodiffBackend, const D: usize> {
    pub(super) config: EvolutionConfig,
    pub(super) parents: Parents<B>,
    pub(super) critic: Critic<B>,
    pub(super) variation: Variation<B>,
    pub(super) scoring: Scoring<B, D>,
    pub(super) draws: Draws<B>,
    pub(super) rate_scale: f64,
    pub(super) generations: u64,
    /// How far the last fit has come.
    pub(super) position: Option<Position>,
    cluster: Cluster,
}

/// What the callback of a fit sees, after each generation.
#[non_exhaustive]
pub struct Progress<'a, B: AutodiffBackend, const D: usize> {
    /// The evolution.
    pub evolution: &'a Evolution<B, D>,
    /// What happened in this generation.
    pub generation: &'a Generation,
    /// The generations of this fit so far.
    pub done: usize,
    /// The generations of the whole fit.
    pub total: usize,
    stopped: bool,
}

impl<B: AutodiffBackend, const D: usize> Progress<'_, B, D> {
    /// Ends the fit once the callback returns, on all ranks.
    pub fn stop(&mut self) {
        self.stopped = true;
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
        let (first, founders) = (population.member(0)?, population.founders()?);
        let shape = first.sample_shape().to_vec();
        check_rank::<D>(&shape)?;
        if first.d_condition() > 0 {
            return Err(Error::invalid("the members' `d_condition`", first.d_condition(), "0: see `Coevolution`"));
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
            draws: Draws::new(self, d_noise, values[0].device())?,
            critic: Critic {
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
        let trial = evolution.critic.network.trial(evolution.parents.width() * self.packing);
        check_shape("the discriminator's output for 2 rows", &[2, 1], &trial[1..])?;
        Ok(evolution)
    }
}

/// Settings and state.
impl<B: AutodiffBackend, const D: usize> Evolution<B, D> {
    /// Replaces the mutations, which are heuristic, minimax and least squares.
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
        self.critic.optimizer.replace(optimizer);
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
        check_rate("the instance noise", deviation).map(|()| self.draws.instance_noise = deviation)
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
        self.critic.network.module()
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

/// Training.
impl<B: AutodiffBackend, const D: usize> Evolution<B, D> {
    /// Runs `generations` generations on fresh, shuffled batches of the data set's samples.
    ///
    /// After an error the evolution is as its last whole generation left it.
    pub fn fit<I: Item>(
        &mut self,
        dataset: &(impl Dataset<I> + ?Sized),
        generations: usize,
        mut on_progress: impl FnMut(&mut Progress<'_, B, D>) -> Result<()>,
    ) -> Result<()> {
        self.fit_from(Position::start(generations, dataset.len(), self.generations)?, dataset, &mut on_progress)
    }

    /// Goes on with a fit that was stopped, or [restored](Self::restore), on the same data. The result
    /// is that of a fit that never stopped.
    pub fn resume<I: Item>(
        &mut self,
        dataset: &(impl Dataset<I> + ?Sized),
        mut on_progress: impl FnMut(&mut Progress<'_, B, D>) -> Result<()>,
    ) -> Result<()> {
        self.fit_from(Position::resume(self.position, dataset.len())?, dataset, &mut on_progress)
    }

    fn fit_from<I: Item>(
        &mut self,
        mut at: Position,
        dataset: &(impl Dataset<I> + ?Sized),
        on_progress: &mut dyn FnMut(&mut Progress<'_, B, D>) -> Result<()>,
    ) -> Result<()> {
        fitting::check_samples(dataset, self.parents.width())?;
        let rows = self.config.batch_size.min(dataset.len() / self.config.packing * self.config.packing);
        self.config.check_rows("the number of samples", rows)?;
        self.cluster.check_same(|| {
            let networks = self.networks();
            let values =
                networks.flat_map(|network| network.values()).flat_map(compute::to_f64s).flat_map(f64::to_le_bytes);
            format!("{:?}", (at, &self.config, self.draws.count, batch::first_samples(dataset)))
                .into_bytes()
                .into_iter()
                .chain(values)
                .collect()
        })?;

        let reals = Reals::new(dataset, rows, self.config.seed, &self.draws.device)?;
        let (mut batch, shape) = (reals.from(at, self.config.discriminator_steps + 1)?, self.parents.shape.clone());
        let dims: [usize; D] = std::array::from_fn(|axis| if axis == 0 { rows } else { shape[axis - 1] });
        let mut real = || batch().map(|batch| host::reshape(batch.inputs, dims));

        let (blurs, scale) = ([self.config.instance_noise, self.config.last_instance_noise], self.rate_scale);
        while at.done < at.total {
            let training = (0..self.config.discriminator_steps).map(|_| real()).collect::<Result<Vec<_>>>()?;
            let scoring = real()?;
            self.rate_scale = self.config.schedule.factor(at.done, at.total);
            self.draws.instance_noise = fitting::instance_noise(blurs, at.done, at.total);
            let generation = self.generation(scoring, &training);
            // The schedule ends near zero, and must not freeze whatever comes after the fit.
            self.rate_scale = scale;
            let generation = generation?;
            (at.done, at.barren) = (at.done + 1, if generation.winner().is_some() { 0 } else { at.barren + 1 });
            self.position = Some(at);
            if at.barren >= PATIENCE {
                let symptom = format!("no child has been valid for {PATIENCE} generations");
                return Err(Error::Diverged {
                    step: self.generations,
                    symptom,
                    advice: "lower the generators' rate".into(),
                });
            }
            let mut progress =
                Progress { evolution: self, generation: &generation, done: at.done, total: at.total, stopped: false };
            on_progress(&mut progress)?;
            if self.cluster.any(progress.stopped) {
                break;
            }
        }
        Ok(())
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
            B::seed(
                &self.draws.device,
                random::generator(self.config.seed, Purpose::Dropout, self.generations).random(),
            );
        }
        let generation = self.threads().run(|| {
            let mut generation = next.breed(scoring.clone())?;
            if next.config.mixture {
                next.evolve_mixture(scoring)?;
            }
            for real in training {
                generation.discriminator_loss = next.train_discriminator(real.clone())?;
            }
            // Dropout draws other numbers on each rank, and the discriminators would drift apart.
            if next.cluster.size() > 1 && !next.is_by_hand() {
                spread::fetch(&next.cluster, 0, &mut next.critic.network, &next.critic.optimizer)?;
            }
            Result::<_>::Ok(generation)
        })?;
        next.generations += 1;
        *self = next;
        Ok(generation)
    }

    /// Varies, scores and selects, with the children spread over the ranks.
    fn breed(&mut self, real: Tensor<B::InnerBackend, D>) -> Result<Generation> {
        // Siblings share passes, so a rank takes neighbours.
        let (count, is_spread) = (self.parents.size() * self.variation.ways().len(), self.cluster.size() > 1);
        let (own, noise) = (self.cluster.shard(count), self.noise(self.config.batch_size)?);
        let mut children = self.vary_some(noise, &|child| own.contains(&child))?;
        let (mut scores, is_scored) = (Vec::new(), self.config.selection != Selection::None);
        if is_scored {
            let noise = self.noise(real.dims()[0])?;
            scores = self.score(&children[own], noise, real)?;
        }
        if is_spread {
            scores = spread::pool_scores(&self.cluster, &mut children, &scores);
            scores.retain(|_| is_scored);
        }
        let lineages = children.iter().map(|child| child.lineage.clone()).collect();
        let survivors = self.select(children, &scores)?;
        for (parent, child) in self.parents.members.iter_mut().zip(&survivors).filter(|_| is_spread) {
            let Some(owner) = child.map(|child| self.cluster.owner(child, count)) else { continue };
            spread::fetch(&self.cluster, owner, &mut parent.individual, &self.variation.optimizer)?;
        }
        Ok(Generation { children: lineages, scores, survivors, discriminator_loss: f64::NAN })
    }
}

/// The phases.
impl<B: AutodiffBackend, const D: usize> Evolution<B, D> {
    /// Fresh noise from the configured distribution. It is as wide as the widest member needs, and
    /// the others take its first columns.
    pub fn noise(&mut self, rows: usize) -> Result<Tensor<B::InnerBackend, 2>> {
        self.check_count(rows).map(|()| lower(self.draws.noise(rows)))
    }

    /// The children of all parents, in order, each after one optimiser step on this noise. The
    /// parents and the discriminator do not change.
    pub fn vary(&mut self, noise: Tensor<B::InnerBackend, 2>) -> Result<Vec<Child<B>>> {
        self.vary_some(noise, &|_| true)
    }

    fn vary_some(
        &mut self,
        noise: Tensor<B::InnerBackend, 2>,
        wanted: &(dyn Fn(usize) -> bool + Sync),
    ) -> Result<Vec<Child<B>>> {
        let noise = self.admit_noise(noise)?;
        let blur = self.draws.blur(noise.dims()[1], self.parents.width());
        let Self { variation, parents, critic, rate_scale, .. } = &*self;
        Ok(Breeding { variation, parents, critic, blur, rate_scale: *rate_scale }.children(
            &noise,
            wanted,
            self.threads(),
        ))
    }

    /// Scores all children on the same noise and real samples. The generators run as they do in
    /// sampling, and no running statistic changes.
    pub fn score(
        &mut self,
        children: &[Child<B>],
        noise: Tensor<B::InnerBackend, 2>,
        real: Tensor<B::InnerBackend, D>,
    ) -> Result<Vec<Score>> {
        let (noise, threads) = (self.admit_noise(noise)?, self.threads());
        self.admit_real(real.clone())?;
        children.iter().try_for_each(|child| self.check_child(child))?;
        Ok(self.scoring.score(children, noise, real, &self.critic, &mut self.draws, threads))
    }

    /// Replaces the parents by the fittest children, and returns for each member the child that took
    /// its place. With too few valid children a parent stays, which `None` says.
    ///
    /// `scores` has one for each child, or is empty under [`Selection::None`].
    pub fn select(&mut self, children: Vec<Child<B>>, scores: &[Score]) -> Result<Vec<Option<usize>>> {
        children.iter().try_for_each(|child| self.check_child(child))?;
        if self.config.selection != Selection::None || !scores.is_empty() {
            check_shape("the list of scores", &[children.len()], &[scores.len()])?;
        }
        Ok(self.parents.select(self.config.selection, &children, scores))
    }

    /// Mutates the mixture's weights, and keeps the mutant if its MMD to the real samples is lower.
    pub fn evolve_mixture(&mut self, real: Tensor<B::InnerBackend, D>) -> Result<()> {
        self.admit_real(real).map(|real| mixture::evolve(&mut self.parents, &mut self.draws, real))
    }

    /// One step on these real samples against as many generated ones, which all members share in.
    /// Returns the loss before it. If that is not finite, it is an error and nothing changes.
    pub fn train_discriminator(&mut self, real: Tensor<B::InnerBackend, D>) -> Result<f64> {
        let real = self.admit_real(real)?;
        let ([_, rows, width], threads) = (real.dims(), self.threads());
        let noise = lift(self.noise(rows)?);
        let [real_blur, fake_blur] = [(); 2].map(|()| self.draws.blur(rows, width));
        let fake = self.parents.pooled(&noise, self.draws.rng().random_range(0..self.parents.size()), threads);
        let batches = [self.critic.present(real, &real_blur), self.critic.present(fake, &fake_blur)];
        self.critic.learn(batches, self.rate_scale, threads).map_err(|symptom| Error::Diverged {
            step: self.generations + 1,
            symptom,
            advice: "standardise the samples, or lower the rates".into(),
        })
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
        let samples = sampling::sample(count, seed, weights, |member, rows, generator| {
            self.parents.samples(member, &self.draws.noise_from(rows.len(), generator))
        })?;
        Ok(unflatten(samples, &self.parents.shape))
    }
}

impl<B: AutodiffBackend, const D: usize> Evolution<B, D> {
    fn networks(&self) -> impl Iterator<Item = &Individual<B>> {
        self.parents.networks().chain([&self.critic.network])
    }

    /// The kernels that decide whether children run side by side. Burn's autodiff and its random
    /// numbers belong to the whole process, so users' modules take turns.
    fn threads(&self) -> Threads {
        Threads::new::<Inner<B>>(self.critic.network.dtype(), !self.is_by_hand())
    }

    /// Whether all networks are `Mlp`s, and no mutation needs Burn's autodiff.
    fn is_by_hand(&self) -> bool {
        self.networks().all(|network| network.architecture.mlp.is_some())
            && self.variation.mutations.iter().all(|mutation| mutation.by_hand)
    }

    fn check_count(&self, rows: usize) -> Result<()> {
        sampling::check_count(rows, self.parents.width() + self.draws.width)
    }

    /// Children of another evolution may not fit this one.
    fn check_child(&self, child: &Child<B>) -> Result<()> {
        let parent = child.lineage().parent;
        check_index("parent", parent, self.parents.size())?;
        check_shape("a child's sample", &self.parents.shape, &child.shape)?;
        match child.individual.input_shape[0] {
            width if width <= self.draws.width => Ok(()),
            width => Err(Error::invalid("a child's `d_noise`", width, format!("at most {}", self.draws.width))),
        }
    }

    fn admit_noise(&self, noise: Tensor<Inner<B>, 2>) -> Result<Rows<B>> {
        self.config.check_rows("the number of noise rows", noise.dims()[0])?;
        check_shape("the noise", &[noise.dims()[0], self.draws.width], &noise.dims())?;
        Ok(lift(noise))
    }

    fn admit_real(&self, real: Tensor<Inner<B>, D>) -> Result<Rows<B>> {
        let rows = real.dims()[0];
        self.config.check_rows("the number of real samples", rows)?;
        check_shape("a real sample", &self.parents.shape, &real.dims()[1..])?;
        // A sum on the device would overflow in f16.
        match compute::to_f64s(real.clone()).into_iter().map(|value| value * value).sum::<f64>() {
            size if size.is_finite() => Ok(host::reshape(real, [1, rows, self.parents.width()])),
            size => Err(Error::invalid("the sum of squares of the real samples", size, "finite")),
        }
    }
}

impl<B: AutodiffBackend, const D: usize> std::fmt::Debug for Evolution<B, D> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Evolution of {} members after {} generations", self.parents.size(), self.generations)
    }
}
