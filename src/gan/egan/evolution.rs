//! The calls that only an [`Evolution`] has. They check what callers give, and hand the work to the scheme.

use std::sync::Arc;

use burn::{module::AutodiffModule, prelude::*, tensor::backend::AutodiffBackend};

use super::{
    config::{EvolutionConfig, Selection},
    generation::Egan,
    mutation::Mutation,
    report::{Child, Generation, Score},
    score::Candidate,
    selection, weights,
};
use crate::{
    Error, Result,
    gan::{
        networks::{ConditionalDiscriminator, Discriminator, Inner, Rows},
        population::Population,
        run::{Batch, DiscriminatorState, Gan, check_count},
    },
    support::error::{check_index, check_positive, check_rate, check_shape},
};

/// An Evolutionary GAN over samples of rank `D`.
///
/// A `generation` is made of four public phases: `vary`, `score`, `select` and `train_discriminator`. They take no
/// conditions, so a conditional run is trained by `fit`. [`Gan`] has the methods.
pub type Evolution<B, const D: usize> = Gan<B, Egan<B, D>>;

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
        Gan::start::<D>(self, population, vec![DiscriminatorState::of(&discriminator)?], false)
    }

    /// [`init`](Self::init) for [conditional](crate::gan::Member::conditional) members. Under packing, the discriminator gets
    /// the conditions of its samples side by side.
    pub fn init_conditional<B: AutodiffBackend, const D: usize, M>(
        &self,
        population: Population<B>,
        discriminator: M,
    ) -> Result<Evolution<B, D>>
    where
        M: ConditionalDiscriminator<B, D>
            + AutodiffModule<B, InnerModule: ConditionalDiscriminator<Inner<B>, D> + 'static>
            + 'static,
    {
        Gan::start::<D>(self, population, vec![DiscriminatorState::conditional(&discriminator)?], true)
    }
}

/// E-GAN: settings and samples.
impl<B: AutodiffBackend, const D: usize> Evolution<B, D> {
    /// Replaces the mutations, which by default are heuristic, minimax and least squares.
    pub fn with_mutations(mut self, mutations: Vec<Mutation<B>>) -> Result<Self> {
        check_positive("the number of mutations", mutations.len())?;
        self.scheme.variation.mutations = mutations;
        Ok(self.without_fallback())
    }

    /// Replaces `quality + γ · diversity` by your own fitness. Higher is better.
    pub fn with_fitness(
        mut self,
        fitness: impl Fn(&Candidate<B::InnerBackend, D>) -> f64 + Send + Sync + 'static,
    ) -> Self {
        self.scheme.scoring.fitness = Some(Arc::new(fitness));
        self.without_fallback()
    }

    /// Sets the factor on both learning rates for generations that you run yourself. `fit` goes by its schedule instead.
    pub fn set_rate_scale(&mut self, scale: f64) -> Result<()> {
        check_rate("the rate scale", scale)?;
        (self.scheme.rate_scale, self.fallback) = (scale, None);
        Ok(())
    }

    /// Sets the deviation of the instance noise for generations that you run yourself.
    pub fn set_instance_noise(&mut self, deviation: f64) -> Result<()> {
        check_rate("the instance noise", deviation)?;
        self.scheme.noise.instance_deviation = deviation;
        Ok(())
    }

    /// A copy of the present discriminator, which has the type `M` that was given.
    pub fn discriminator<M: Module<B> + 'static>(&self) -> Result<M> {
        self.state.discriminators[0].network.module()
    }

    /// The index of the member that was fittest at the last selection. Among equals, it is the first.
    pub fn best(&self) -> usize {
        let fitness = |member: usize| self.scheme.fitness[member].unwrap_or(f64::NEG_INFINITY);
        (0..self.scheme.fitness.len())
            .rev()
            .max_by(|&left, &right| fitness(left).total_cmp(&fitness(right)))
            .unwrap_or(0)
    }

    /// Each member's share of the mixture.
    pub fn mixture_weights(&self) -> Vec<f64> {
        self.shares().to_vec()
    }

    /// Samples of the [best](Self::best) member, in inference mode. They depend on `seed`, and drawing
    /// them does not change the run.
    pub fn sample(&self, count: usize, seed: u64) -> Result<Tensor<B::InnerBackend, D>> {
        self.draw(count, None, seed, &self.best_alone())
    }

    /// A sample of the best member for each row of `conditions`.
    pub fn sample_given(
        &self,
        conditions: Tensor<B::InnerBackend, 2>,
        seed: u64,
    ) -> Result<Tensor<B::InnerBackend, D>> {
        self.draw(conditions.dims()[0], Some(conditions), seed, &self.best_alone())
    }

    /// Like `sample`, but each row comes from a member drawn by the mixture's weights.
    pub fn sample_mixture(&self, count: usize, seed: u64) -> Result<Tensor<B::InnerBackend, D>> {
        self.draw(count, None, seed, self.shares())
    }

    /// The weights of a mixture that has only the best member.
    fn best_alone(&self) -> Vec<f64> {
        let best = self.best();
        (0..self.shares().len()).map(|member| f64::from(member == best)).collect()
    }
}

/// E-GAN: a generation and its phases.
impl<B: AutodiffBackend, const D: usize> Evolution<B, D> {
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
        let scoring = self.checked_batch(scoring, None)?;
        let training: Vec<_> =
            training.iter().map(|real| self.checked_batch(real.clone(), None)).collect::<Result<_>>()?;
        self.fallback = None;
        self.scheme.generation(&self.setup, &mut self.state, &scoring, &training)
    }

    /// Fresh noise from the configured distribution. It is as wide as the widest member needs, and
    /// the others take its first columns.
    pub fn noise(&mut self, rows: usize) -> Result<Tensor<B::InnerBackend, 2>> {
        check_count(rows, self.setup.width() + self.scheme.noise.width).map(|()| self.scheme.noise.draw(rows))
    }

    /// The children of all parents, in order, each after one optimiser step on this noise. The
    /// parents and the discriminator do not change.
    pub fn vary(&mut self, noise: Tensor<B::InnerBackend, 2>) -> Result<Vec<Child<B>>> {
        let noise = self.checked_noise(noise)?;
        Ok(self.scheme.vary(&self.setup, &self.state, &noise, &|_| true))
    }

    /// Scores all children on the same noise and real samples. The generators run as they do in
    /// sampling, and no running statistic changes.
    pub fn score(
        &mut self,
        children: &[Child<B>],
        noise: Tensor<B::InnerBackend, 2>,
        real: Tensor<B::InnerBackend, D>,
    ) -> Result<Vec<Score>> {
        let (noise, real) = (self.checked_noise(noise)?, self.checked_real(real)?);
        children.iter().try_for_each(|child| self.check_child(child))?;
        Ok(self.scheme.score(&self.setup, &self.state, children, &noise, &real))
    }

    /// Replaces the parents by the fittest children, and returns for each member the child that took
    /// its place. With too few valid children a parent stays, which `None` says.
    ///
    /// `scores` has one for each child, or is empty under [`Selection::None`].
    pub fn select(&mut self, children: Vec<Child<B>>, scores: &[Score]) -> Result<Vec<Option<usize>>> {
        children.iter().try_for_each(|child| self.check_child(child))?;
        let kind = self.scheme.config.selection;
        if kind != Selection::None || !scores.is_empty() {
            check_shape("the list of scores", &[children.len()], &[scores.len()])?;
        }
        let survivors = selection::survivors(kind, self.state.members.size(), &children, scores);
        self.fallback = None;
        self.scheme.replace(&mut self.state, &children, scores, &survivors);
        Ok(survivors)
    }

    /// Mutates the mixture's weights, and keeps the mutant if its MMD to the real samples is lower.
    pub fn evolve_mixture(&mut self, real: Tensor<B::InnerBackend, D>) -> Result<()> {
        let real = self.checked_real(real)?;
        self.fallback = None;
        weights::evolve(&mut self.state, &mut self.scheme.noise, &real);
        Ok(())
    }

    /// Takes one step of the discriminator on these real samples against as many generated ones, from all members.
    /// Returns the loss before it. If that is not finite, it is an error and nothing changes.
    pub fn train_discriminator(&mut self, real: Tensor<B::InnerBackend, D>) -> Result<f64> {
        let real = self.checked_real(real)?;
        self.fallback = None;
        self.scheme.train_discriminator(&self.setup, &mut self.state, &real)
    }

    /// Checks that a child fits this evolution, since it may come from another.
    fn check_child(&self, child: &Child<B>) -> Result<()> {
        check_index("parent", child.lineage().parent, self.state.members.size())?;
        check_shape("a child's sample", &self.setup.shape, &child.shape)?;
        match (child.individual.input_shape[0], self.scheme.noise.width) {
            (width, most) if width <= most => Ok(()),
            (width, most) => Err(Error::invalid("a child's `d_noise`", width, format!("at most {most}"))),
        }
    }

    fn checked_noise(&self, values: Rows<B>) -> Result<Batch<B>> {
        let rows = values.dims()[0];
        self.scheme.config.check_rows("the number of noise rows", rows)?;
        check_shape("the noise", &[rows, self.scheme.noise.width], &values.dims())?;
        Ok(Batch { values, conditions: self.checked_conditions(None, rows)? })
    }

    fn checked_real(&self, real: Tensor<Inner<B>, D>) -> Result<Batch<B>> {
        let real = self.checked_batch(real, None)?;
        self.scheme.check_real(&real).map(|()| real)
    }
}
