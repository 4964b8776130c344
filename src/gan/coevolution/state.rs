//! All that changes in a coevolution, and how one generation changes it.

use burn::{prelude::*, tensor::backend::AutodiffBackend};

use super::{
    config::CoevolutionConfig,
    discriminators::{self, DiscriminatorState},
    loss::{LogitGradients, Logits},
    members::{Group, Members},
    mixture::{Mixture, Replacement},
    passes::{Passes, RealBatch, Updates},
};
use crate::{
    compute::{
        Threads, host,
        random::{self, Purpose, Rng},
    },
    gan::{
        fitting::{self, Position},
        networks::{Inner, Optimizer, Rows, select},
        terms::sigmoid,
    },
};

/// Placement at the start shrinks the spread of a member's samples by this factor.
const FIRST_SPREAD: f64 = 0.1;
/// Early in a run, the average of the weights looks back over about a tenth of the generations so far.
const EARLY_AVERAGING: f64 = 10.0;

/// What happened in one generation of a [`Coevolution`](super::Coevolution).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Round {
    /// The discriminators' mean adversarial loss, before their step.
    pub discriminator_loss: f64,
    /// The adversarial loss of the mixture of generators, before their step.
    pub generator_loss: f64,
    /// The members that selection replaced after the step.
    pub replacements: Vec<Replacement>,
}

#[derive(Clone)]
pub(super) struct State<B: AutodiffBackend> {
    pub members: Members<B>,
    pub discriminators: Vec<DiscriminatorState<B>>,
    pub mixture: Mixture,
    pub generations: u64,
    /// How far the last fit has come.
    pub position: Option<Position>,
}

impl<B: AutodiffBackend> State<B> {
    /// Only the passes of `Mlp`s run side by side. Burn's autodiff belongs to the whole process, and a convolution takes
    /// all threads by itself.
    fn threads(&self) -> Threads {
        let discriminators = self.discriminators.iter().map(|discriminator| &discriminator.network);
        let mut networks = self.members.founders.iter().chain(discriminators);
        let are_all_mlps = networks.all(|network| network.architecture.mlp.is_some());
        Threads::new::<Inner<B>>(self.discriminators[0].network.dtype(), !are_all_mlps)
    }

    /// Runs generation `step` of a run of `total`. If a logit is not finite it returns `None`, and has changed nothing
    /// but the placement of the members in the very first generation.
    pub fn generation(
        &mut self,
        config: &CoevolutionConfig,
        real: &RealBatch<B>,
        step: usize,
        total: usize,
    ) -> Option<Round> {
        self.threads().run(|| self.advance(config, real, step, total))
    }

    fn advance(&mut self, config: &CoevolutionConfig, real: &RealBatch<B>, step: usize, total: usize) -> Option<Round> {
        let mut rng = random::generator(config.seed, Purpose::Evolution, self.generations);
        let size = self.members.size();
        let progress = step as f64 / total as f64;
        let has_placement = config.placement && real.conditions.is_none();
        if has_placement && self.generations == 0 {
            let rows = (0..size).map(|member| member % real.samples.dims()[1]);
            self.members.move_outputs(FIRST_SPREAD, select(real.samples.clone(), 1, rows).swap_dims(0, 1));
        }

        let instance_noise = fitting::instance_noise(config.instance_noise, config.last_instance_noise, step, total);
        let passes = Passes::forward(
            &self.members,
            &self.discriminators,
            real,
            config.rows_each(size),
            instance_noise,
            &mut rng,
            self.threads(),
        );
        if !passes.logits_are_finite() {
            return None;
        }

        // In the first half of a selection interval the discriminators learn where each member is. Until then, new
        // offspring hold still and no load is measured.
        let interval = config.selection_interval as u64;
        let phase = self.generations.checked_rem(interval);
        let has_member_logits = passes.logits().all(|logits| logits.columns > 1);
        let measures_loads = has_member_logits && phase.is_some_and(|phase| phase >= interval / 2);
        let specialization = config.specialization * (1.0 - progress);
        let mut gradients: Vec<LogitGradients> = passes
            .logits()
            .map(|logits| logits.gradients(config.loss, &self.mixture.weights, specialization))
            .collect();
        self.keep_partners_gradients(&mut gradients, !measures_loads, &mut rng);
        if measures_loads {
            for logits in passes.logits() {
                self.mixture.observe(&logits.posteriors(logits.real));
            }
        }

        let ends_interval = phase.is_some_and(|phase| phase + 1 == interval);
        let may_replace = progress < config.replacing_share;
        let replacements =
            if ends_interval && has_member_logits { self.mixture.select(may_replace) } else { Vec::new() };
        let offsets = match passes.logits().next() {
            Some(logits) if has_placement && !replacements.is_empty() => {
                Some(placement_offsets::<B>(&replacements, &logits, &real.samples, &passes.fake))
            }
            _ => None,
        };
        let losses: Vec<f64> = gradients.iter().map(|gradients| gradients.discriminator_loss).collect();
        let count = losses.len() as f64;
        let generator_loss = gradients.iter().map(|gradients| gradients.generator_loss).sum::<f64>() / count;
        let updates = passes.backward(gradients);
        self.learn(config, config.schedule.factor(step, total), updates);

        for (discriminator, loss) in self.discriminators.iter_mut().zip(&losses) {
            discriminator.loss += loss;
        }
        if ends_interval {
            discriminators::select(&mut self.discriminators, may_replace, &mut rng);
            self.members.replace(&replacements);
            if let Some(offsets) = offsets {
                self.members.move_outputs(1.0, offsets);
            }
        }
        self.generations += 1;
        Some(Round { discriminator_loss: losses.iter().sum::<f64>() / count, generator_loss, replacements })
    }

    /// Zeroes each member's gradients from all discriminators but its partner in this generation. If `holds_offspring` is
    /// set, members that came in at the last selection keep none.
    fn keep_partners_gradients(&self, gradients: &mut [LogitGradients], holds_offspring: bool, rng: &mut Rng) {
        let partners = discriminators::draw_partners(self.members.size(), gradients.len(), rng);
        for (discriminator, LogitGradients { generators, .. }) in gradients.iter_mut().enumerate() {
            let per_member = generators.len() / partners.len();
            for (member, gradient) in generators.chunks_mut(per_member).enumerate() {
                if partners[member] != discriminator || (holds_offspring && self.mixture.is_newborn[member]) {
                    gradient.fill(0.0);
                }
            }
        }
    }

    /// Takes an optimiser step on every network, and moves the members' averages.
    fn learn(&mut self, config: &CoevolutionConfig, rate_scale: f64, updates: Updates<B>) {
        let share = (1.0 - config.averaging).max(EARLY_AVERAGING / (EARLY_AVERAGING + self.generations as f64));
        let threads = self.threads();
        let step_members = || {
            for (Group { current, average }, update) in self.members.groups.iter_mut().zip(updates.members) {
                current.descend(&Optimizer::new(config.generator_optimizer), rate_scale, update.gradients);
                current.keep_statistics(update.statistics);
                average.approach(current, share);
            }
        };
        let step_discriminators = || {
            for (DiscriminatorState { network, rate, .. }, update) in
                self.discriminators.iter_mut().zip(updates.discriminators)
            {
                network.descend(&Optimizer::new(config.discriminator_optimizer), rate_scale * *rate, update.gradients);
                network.keep_statistics(update.statistics);
            }
        };
        threads.join(step_members, step_discriminators);
    }
}

/// How far each member's output moves after a selection, as `[members, 1, width]`. An offspring moves from its parent's
/// mean to the real sample that is most clearly the parent's and yet unlike anything generated. The others stay.
fn placement_offsets<B: AutodiffBackend>(
    replacements: &[Replacement],
    logits: &Logits<'_>,
    real: &Rows<B>,
    fake: &Rows<B>,
) -> Rows<B> {
    let [_, rows, width] = fake.dims();
    let columns = logits.columns;
    let size = columns - 1;
    let posteriors = logits.posteriors(logits.real);
    let mut targets = vec![0; size];
    let mut parents = vec![0; size];
    let mut is_moved = vec![0.0f32; size];
    for &Replacement { member, parent } in replacements {
        let need = |row: &usize| {
            f64::from(posteriors[row * columns + 1 + parent]) * sigmoid(logits.real[row * columns].into())
        };
        targets[member] = (0..real.dims()[1]).max_by(|left, right| need(left).total_cmp(&need(right))).unwrap_or(0);
        parents[member] = parent;
        is_moved[member] = 1.0;
    }
    let means = host::reshape(fake.clone(), [size, rows / size, width]).mean_dim(1);
    let offsets = select(real.clone(), 1, targets.into_iter()).swap_dims(0, 1) - select(means, 0, parents.into_iter());
    offsets * Tensor::from_data(TensorData::new(is_moved, [size, 1, 1]), (&real.device(), real.dtype()))
}
