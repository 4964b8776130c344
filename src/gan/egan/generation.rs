//! One generation of an evolution, and its phases. They check what callers give, and hand the work to the parts.

use burn::{prelude::*, tensor::backend::AutodiffBackend};
use rand::RngExt;

use super::{
    config::Selection,
    evolution::Evolution,
    mixture,
    report::{Child, Generation, Score},
    spread,
    vary::Breeding,
};
use crate::{
    Error, Result,
    compute::{
        self,
        host::{self, lift, lower},
        random::{self, Purpose},
    },
    gan::networks::{Inner, Rows},
    support::error::{check_index, check_positive, check_shape},
};

/// A whole generation.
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
        let mut next = self.clone();
        if self.uses_autodiff() {
            // Dropout draws from Burn's generator, whose state no checkpoint can hold. So each generation seeds it anew.
            B::seed(
                &self.noise.device,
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
            // Dropout draws other numbers on each rank, so the discriminators would drift apart unless all took that of rank 0.
            if next.cluster.size() > 1 && next.uses_autodiff() {
                spread::fetch(&next.cluster, 0, &mut next.discriminator.network, &next.discriminator.optimizer)?;
            }
            Result::<_>::Ok(generation)
        })?;
        next.generations += 1;
        *self = next;
        Ok(generation)
    }

    /// Varies, scores and selects, with the children spread over the ranks.
    fn breed(&mut self, real: Tensor<B::InnerBackend, D>) -> Result<Generation> {
        let count = self.parents.size() * self.variation.operators().len();
        let is_spread = self.cluster.size() > 1;
        let is_scored = self.config.selection != Selection::None;
        // Siblings share passes, so each rank takes children that are next to one another.
        let shard = self.cluster.shard(count);
        let noise = self.noise(self.config.batch_size)?;
        let mut children = self.vary_some(noise, &|child| shard.contains(&child))?;

        let mut scores = Vec::new();
        if is_scored {
            let noise = self.noise(real.dims()[0])?;
            scores = self.score(&children[shard], noise, real)?;
        }
        if is_spread {
            // Even without scores, every rank needs the losses of all children.
            let all_scores = spread::share_scores(&self.cluster, &mut children, &scores);
            if is_scored {
                scores = all_scores;
            }
        }
        let lineages = children.iter().map(|child| child.lineage.clone()).collect();
        let survivors = self.select(children, &scores)?;
        if is_spread {
            for (parent, survivor) in self.parents.members.iter_mut().zip(&survivors) {
                if let Some(child) = *survivor {
                    let owner = self.cluster.owner(child, count);
                    spread::fetch(&self.cluster, owner, &mut parent.individual, &self.variation.optimizer)?;
                }
            }
        }
        Ok(Generation { children: lineages, scores, survivors, discriminator_loss: f64::NAN })
    }
}

/// The phases.
impl<B: AutodiffBackend, const D: usize> Evolution<B, D> {
    /// Fresh noise from the configured distribution. It is as wide as the widest member needs, and
    /// the others take its first columns.
    pub fn noise(&mut self, rows: usize) -> Result<Tensor<B::InnerBackend, 2>> {
        self.check_count(rows).map(|()| lower(self.noise.draw(rows)))
    }

    /// The children of all parents, in order, each after one optimiser step on this noise. The
    /// parents and the discriminator do not change.
    pub fn vary(&mut self, noise: Tensor<B::InnerBackend, 2>) -> Result<Vec<Child<B>>> {
        self.vary_some(noise, &|_| true)
    }

    /// Makes the `wanted` children, and leaves a copy of the parent in the place of each other one.
    fn vary_some(
        &mut self,
        noise: Tensor<B::InnerBackend, 2>,
        wanted: &(dyn Fn(usize) -> bool + Sync),
    ) -> Result<Vec<Child<B>>> {
        let noise = self.checked_noise(noise)?;
        let breeding = Breeding {
            instance_noise: self.noise.instance_noise(noise.dims()[1], self.parents.width()),
            variation: &self.variation,
            parents: &self.parents,
            discriminator: &self.discriminator,
            rate_scale: self.rate_scale,
        };
        Ok(breeding.children(&noise, wanted, self.threads()))
    }

    /// Scores all children on the same noise and real samples. The generators run as they do in
    /// sampling, and no running statistic changes.
    pub fn score(
        &mut self,
        children: &[Child<B>],
        noise: Tensor<B::InnerBackend, 2>,
        real: Tensor<B::InnerBackend, D>,
    ) -> Result<Vec<Score>> {
        let noise = self.checked_noise(noise)?;
        let threads = self.threads();
        self.checked_real(real.clone())?;
        children.iter().try_for_each(|child| self.check_child(child))?;
        Ok(self.scoring.score(children, noise, real, &self.discriminator, &mut self.noise, threads))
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
        let real = self.checked_real(real)?;
        mixture::evolve(&mut self.parents, &mut self.noise, real);
        Ok(())
    }

    /// Takes one step of the discriminator on these real samples against as many generated ones, from all members.
    /// Returns the loss before it. If that is not finite, it is an error and nothing changes.
    pub fn train_discriminator(&mut self, real: Tensor<B::InnerBackend, D>) -> Result<f64> {
        let real = self.checked_real(real)?;
        let [_, rows, width] = real.dims();
        let threads = self.threads();
        let noise = lift(self.noise(rows)?);
        let noise_on_real = self.noise.instance_noise(rows, width);
        let noise_on_fake = self.noise.instance_noise(rows, width);
        let first_member = self.noise.rng().random_range(0..self.parents.size());
        let fake = self.discriminator.input(self.parents.pooled(&noise, first_member, threads), &noise_on_fake);
        let real = self.discriminator.input(real, &noise_on_real);
        self.discriminator.learn(real, fake, self.rate_scale, threads).map_err(|symptom| Error::Diverged {
            step: self.generations + 1,
            symptom,
            advice: "standardise the samples, or lower the rates".into(),
        })
    }
}

/// Checks of what callers give.
impl<B: AutodiffBackend, const D: usize> Evolution<B, D> {
    /// Checks that a child fits this evolution, since it may come from another.
    fn check_child(&self, child: &Child<B>) -> Result<()> {
        let parent = child.lineage().parent;
        check_index("parent", parent, self.parents.size())?;
        check_shape("a child's sample", &self.parents.shape, &child.shape)?;
        match child.individual.input_shape[0] {
            width if width <= self.noise.width => Ok(()),
            width => Err(Error::invalid("a child's `d_noise`", width, format!("at most {}", self.noise.width))),
        }
    }

    fn checked_noise(&self, noise: Tensor<Inner<B>, 2>) -> Result<Rows<B>> {
        self.config.check_rows("the number of noise rows", noise.dims()[0])?;
        check_shape("the noise", &[noise.dims()[0], self.noise.width], &noise.dims())?;
        Ok(lift(noise))
    }

    fn checked_real(&self, real: Tensor<Inner<B>, D>) -> Result<Rows<B>> {
        let rows = real.dims()[0];
        self.config.check_rows("the number of real samples", rows)?;
        check_shape("a real sample", &self.parents.shape, &real.dims()[1..])?;
        // The sum is taken on the host, since it would overflow on a device that computes in f16.
        match compute::to_f64s(real.clone()).into_iter().map(|value| value * value).sum::<f64>() {
            size if size.is_finite() => Ok(host::reshape(real, [1, rows, self.parents.width()])),
            size => Err(Error::invalid("the sum of squares of the real samples", size, "finite")),
        }
    }
}
