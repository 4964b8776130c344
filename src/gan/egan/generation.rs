//! One generation of an E-GAN, and its phases.

use burn::{prelude::*, tensor::backend::AutodiffBackend};
use rand::RngExt;

use super::{
    config::{EvolutionConfig, Selection},
    logits,
    noise::{NoiseSource, input_of},
    report::{Child, Generation, Score},
    score::Scoring,
    selection, spread,
    vary::{Breeding, Variation},
    weights,
};
use crate::{
    Error, Result,
    compute::{
        self, Threads,
        random::{self, Purpose},
    },
    gan::{
        networks::{Inner, Prepared, Rows},
        run::{Batch, Setup, State},
    },
};

/// The scheme of an [`Evolution`](super::Evolution) over samples of rank `D`.
#[derive(Clone)]
pub struct Egan<B: AutodiffBackend, const D: usize> {
    pub(super) config: EvolutionConfig,
    pub(super) variation: Variation<B>,
    pub(super) scoring: Scoring<B, D>,
    pub(super) noise: NoiseSource<B>,
    /// Each member's fitness at the last selection, if it was scored then.
    pub(super) fitness: Vec<Option<f64>>,
    /// The schedule's present factor on both learning rates.
    pub(super) rate_scale: f64,
}

impl<B: AutodiffBackend, const D: usize> Egan<B, D> {
    /// Varies, scores, selects, and trains the discriminator on each batch of `training`. After an error, all is as it was.
    pub(super) fn generation(
        &mut self,
        setup: &Setup<B>,
        state: &mut State<B>,
        scoring: &Batch<B>,
        training: &[Batch<B>],
    ) -> Result<Generation> {
        training.iter().chain([scoring]).try_for_each(|real| self.check_real(real))?;
        let takes_turns = self.takes_turns(state);
        if takes_turns {
            // Dropout draws from Burn's generator, whose state no checkpoint can hold. So each generation seeds it anew.
            B::seed(&setup.device(), random::generator(self.config.seed, Purpose::Dropout, state.generations).random());
        }
        let (mut scheme, mut next) = (self.clone(), state.clone());
        let generation = self.threads(setup, state).run(|| {
            let mut generation = scheme.breed(setup, &mut next, scoring)?;
            if scheme.config.mixture {
                weights::evolve(&mut next, &mut scheme.noise, scoring);
            }
            for real in training {
                generation.discriminator_loss = scheme.train_discriminator(setup, &mut next, real)?;
            }
            // Dropout draws other numbers on each rank, so the discriminators would drift apart unless all took that of rank 0.
            if setup.cluster.size() > 1 && takes_turns {
                spread::fetch(&setup.cluster, 0, &mut next.discriminators[0].network, &setup.discriminator_optimizer)?;
            }
            Result::<_>::Ok(generation)
        })?;
        next.generations += 1;
        (*self, *state) = (scheme, next);
        Ok(generation)
    }

    /// Varies, scores and selects, with the children spread over the ranks.
    fn breed(&mut self, setup: &Setup<B>, state: &mut State<B>, real: &Batch<B>) -> Result<Generation> {
        let (cluster, size) = (&setup.cluster, state.members.size());
        let count = size * self.variation.operators().len();
        let is_scored = self.config.selection != Selection::None;
        // Siblings share passes, so each rank takes children that are next to one another.
        let shard = cluster.shard(count);
        let noise = real.with_values(self.noise.draw(self.config.batch_size));
        let mut children = self.vary(setup, state, &noise, &|child| shard.contains(&child));

        let mut scores = Vec::new();
        if is_scored {
            let noise = real.with_values(self.noise.draw(real.rows()));
            scores = self.score(setup, state, &children[shard], &noise, real);
        }
        if cluster.size() > 1 {
            // Even without scores, every rank needs the losses of all children.
            let all_scores = spread::share_scores(cluster, &mut children, &scores);
            if is_scored {
                scores = all_scores;
            }
        }
        let survivors = selection::survivors(self.config.selection, size, &children, &scores);
        if cluster.size() > 1 {
            for &child in survivors.iter().flatten() {
                let owner = cluster.owner(child, count);
                spread::fetch(cluster, owner, &mut children[child].individual, &setup.generator_optimizer)?;
            }
        }
        self.replace(state, &children, &scores, &survivors);
        let children = children.into_iter().map(|child| child.lineage).collect();
        Ok(Generation { children, scores, survivors, discriminator_loss: f64::NAN })
    }

    /// Makes the `wanted` children, and leaves a copy of the parent in the place of each other one.
    pub(super) fn vary(
        &mut self,
        setup: &Setup<B>,
        state: &State<B>,
        noise: &Batch<B>,
        wanted: &(dyn Fn(usize) -> bool + Sync),
    ) -> Vec<Child<B>> {
        let instance_noise = self.noise.instance_noise(noise.rows(), setup.width());
        let (variation, packing, rate_scale) = (&self.variation, self.config.packing, self.rate_scale);
        let breeding = Breeding { variation, setup, state, noise, instance_noise, packing, rate_scale };
        breeding.children(wanted, self.threads(setup, state))
    }

    pub(super) fn score(
        &mut self,
        setup: &Setup<B>,
        state: &State<B>,
        children: &[Child<B>],
        noise: &Batch<B>,
        real: &Batch<B>,
    ) -> Vec<Score> {
        let threads = self.threads(setup, state);
        self.scoring.score(children, noise, real, &state.discriminators[0], &mut self.noise, threads)
    }

    /// Puts the survivors in their parents' places, and moves the averages.
    pub(super) fn replace(
        &mut self,
        state: &mut State<B>,
        children: &[Child<B>],
        scores: &[Score],
        survivors: &[Option<usize>],
    ) {
        selection::replace(state, children, survivors);
        state.members.average(self.config.averaging, state.generations);
        self.fitness = survivors.iter().map(|child| Some(scores.get((*child)?)?.fitness)).collect();
    }

    /// Takes one step of the discriminator against as many generated samples as there are real ones, and returns the loss
    /// before it.
    pub(super) fn train_discriminator(
        &mut self,
        setup: &Setup<B>,
        state: &mut State<B>,
        real: &Batch<B>,
    ) -> Result<f64> {
        let ([rows, width], threads) = (real.values.dims(), self.threads(setup, state));
        let noise = real.with_values(self.noise.draw(rows));
        let [noise_on_real, noise_on_fake] = [(); 2].map(|()| self.noise.instance_noise(rows, width));
        let first_member = self.noise.rng().random_range(0..state.members.size());
        let fake = real.with_values(pooled(state, &noise, first_member, threads));
        let inputs = [(real.clone(), noise_on_real), (fake, noise_on_fake)]
            .map(|(batch, instance_noise)| batch.disguised(instance_noise, self.config.packing));
        let optimizer = (&setup.discriminator_optimizer, self.rate_scale);
        logits::learn(&mut state.discriminators[0], inputs, optimizer, threads).map_err(|symptom| Error::Diverged {
            step: state.generations + 1,
            symptom,
            advice: "standardise the samples, or lower the rates".into(),
        })
    }

    /// Checks that real samples can be packed, and are finite.
    pub(super) fn check_real(&self, real: &Batch<B>) -> Result<()> {
        self.config.check_rows("the number of real samples", real.rows())?;
        // The sum is taken on the host, since it would overflow on a device that computes in f16.
        match compute::to_f64s(real.clone().joined()).into_iter().map(|value| value * value).sum::<f64>() {
            size if size.is_finite() => Ok(()),
            size => Err(Error::invalid("the sum of squares of the real samples", size, "finite")),
        }
    }

    /// Whether passes must take turns on the calling thread. Burn's autodiff and its random numbers belong to the whole
    /// process, and a convolution takes all threads by itself.
    fn takes_turns(&self, state: &State<B>) -> bool {
        !state.networks().all(|network| network.is_mlp())
            || self.variation.mutations.iter().any(|mutation| mutation.uses_autodiff)
    }

    fn threads(&self, setup: &Setup<B>, state: &State<B>) -> Threads {
        Threads::new::<Inner<B>>(setup.dtype(), self.takes_turns(state))
    }
}

/// The samples of all members, from equal shares of the noise, in training mode. Member `first` has the first share. Drawn
/// at random, it spreads the rows that do not divide evenly over all members.
fn pooled<B: AutodiffBackend>(state: &State<B>, noise: &Batch<B>, first: usize, threads: Threads) -> Rows<B> {
    let (rows, size) = (noise.rows(), state.members.size());
    let shares = (0..size).map(|share| (share, share * rows / size..(share + 1) * rows / size));
    let mut parts = threads.map(shares.filter(|(_, rows)| !rows.is_empty()), &|(share, rows)| {
        let member = &state.members.groups[(share + first) % size].current;
        let generate = |noise: &Batch<B>| Prepared::new(member, input_of(member, noise)).output();
        // A member that may have batch norm runs on the whole batch. Over its few rows, the norm would give other samples
        // than those that the member learns to make.
        if member.is_mlp() {
            generate(&noise.narrow(rows.start, rows.len()))
        } else {
            generate(noise).narrow(0, rows.start, rows.len())
        }
    });
    if parts.len() == 1 { parts.remove(0) } else { Tensor::cat(parts, 0) }
}
