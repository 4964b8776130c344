//! All that changes in a coevolution, and one generation of it.

use burn::{prelude::*, tensor::backend::AutodiffBackend};

use super::{
    CoevolutionConfig, Replacement,
    contest::{Contest, Lesson, Real},
    judges::{self, Judge},
    loss::{Logits, Slopes},
    members::{Group, Members},
    mixture::Mixture,
};
use crate::{
    compute::Threads,
    compute::{
        host,
        random::{self, Purpose, Rng},
    },
    gan::{
        fitting::{self, Position},
        networks::{Inner, Optimizer, Rows, select},
        terms::sigmoid,
    },
};

/// A member that is placed at the start keeps this share of its spread.
const FIRST_SPREAD: f64 = 0.1;
/// Early averages look back over about one in so many of the generations so far.
const EARLY_AVERAGING: f64 = 10.0;

/// What happened in one generation of a [`Coevolution`](super::Coevolution).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Round {
    /// The discriminators' mean adversarial loss, before their step.
    pub discriminator_loss: f64,
    /// That of the mixture.
    pub generator_loss: f64,
    /// What selection did after the step.
    pub replacements: Vec<Replacement>,
}

#[derive(Clone)]
pub(super) struct State<B: AutodiffBackend> {
    pub members: Members<B>,
    pub judges: Vec<Judge<B>>,
    pub mixture: Mixture,
    pub generations: u64,
    /// How far the last fit has come.
    pub position: Option<Position>,
}

impl<B: AutodiffBackend> State<B> {
    /// The kernels that decide whether passes run side by side. Only those of `Mlp`s do: Burn's autodiff belongs to the
    /// whole process, and a convolution takes all threads by itself.
    fn threads(&self) -> Threads {
        let mut networks = self.members.founders.iter().chain(self.judges.iter().map(|judge| &judge.network));
        let by_hand = networks.all(|network| network.architecture.mlp.is_some());
        Threads::new::<Inner<B>>(self.judges[0].network.dtype(), !by_hand)
    }

    /// Generation `step` of a run of `total`. It gives `None` if a logit is not finite, and then only the first placement has happened.
    pub fn generation(
        &mut self,
        config: &CoevolutionConfig,
        real: &Real<B>,
        step: usize,
        total: usize,
    ) -> Option<Round> {
        self.threads().run(|| self.advance(config, real, step, total))
    }

    fn advance(&mut self, config: &CoevolutionConfig, real: &Real<B>, step: usize, total: usize) -> Option<Round> {
        let mut generator = random::generator(config.seed, Purpose::Evolution, self.generations);
        let (size, progress) = (self.members.size(), step as f64 / total as f64);
        let places = config.placement && real.conditions.is_none();
        if places && self.generations == 0 {
            let rows = (0..size).map(|member| member % real.samples.dims()[1]);
            self.members.move_outputs(FIRST_SPREAD, select(real.samples.clone(), 1, rows).swap_dims(0, 1));
        }

        let blur = fitting::instance_noise([config.instance_noise, config.last_instance_noise], step, total);
        let networks = (&self.members, &self.judges[..]);
        let contest = Contest::new(networks, real, (config.rows_each(size), blur), &mut generator, self.threads());
        if !contest.is_finite() {
            return None;
        }
        // In the first half of an interval the judges learn who is where, so newborns hold still and no load is measured.
        let interval = config.selection_interval as u64;
        let (phase, names) = (self.generations.checked_rem(interval), contest.logits().all(|own| own.columns > 1));
        let measures = names && phase.is_some_and(|phase| phase >= interval / 2);
        let specialization = config.specialization * (1.0 - progress);
        let mut slopes: Vec<Slopes> =
            contest.logits().map(|logits| logits.slopes(config.loss, &self.mixture.weights, specialization)).collect();
        self.pair(&mut slopes, !measures, &mut generator);
        for logits in contest.logits().filter(|_| measures) {
            self.mixture.observe(&logits.posteriors(logits.real));
        }

        let (selects, replaces) = (phase.is_some_and(|phase| phase + 1 == interval), progress < config.replacing_share);
        let replacements = if selects && names { self.mixture.select(replaces) } else { Vec::new() };
        let offsets = (contest.logits().next().filter(|_| places && !replacements.is_empty()))
            .map(|logits| offsets::<B>(&replacements, &logits, &real.samples, &contest.fake));
        let losses: Vec<f64> = slopes.iter().map(|own| own.discriminator_loss).collect();
        let generator_loss = slopes.iter().map(|own| own.generator_loss).sum::<f64>() / losses.len() as f64;
        let lessons = contest.lessons(slopes);
        self.learn(config, config.schedule.factor(step, total), lessons);

        self.judges.iter_mut().zip(&losses).for_each(|(judge, loss)| judge.loss += loss);
        if selects {
            judges::select(&mut self.judges, replaces, &mut generator);
            self.members.replace(&replacements);
            offsets.into_iter().for_each(|offsets| self.members.move_outputs(1.0, offsets));
        }
        self.generations += 1;
        Some(Round {
            discriminator_loss: losses.iter().sum::<f64>() / losses.len() as f64,
            generator_loss,
            replacements,
        })
    }

    /// Leaves each member the slopes of one judge, and none to a newborn that `waits`.
    fn pair(&self, slopes: &mut [Slopes], waits: bool, generator: &mut Rng) {
        let partners = judges::pair(self.members.size(), slopes.len(), generator);
        for (judge, Slopes { generators, .. }) in slopes.iter_mut().enumerate() {
            let each = generators.len() / partners.len();
            for (member, own) in generators.chunks_mut(each).enumerate() {
                if partners[member] != judge || waits && self.mixture.is_newborn[member] {
                    own.fill(0.0);
                }
            }
        }
    }

    fn learn(&mut self, config: &CoevolutionConfig, scale: f64, lessons: (Vec<Lesson<B>>, Vec<Lesson<B>>)) {
        let share = (1.0 - config.averaging).max(EARLY_AVERAGING / (EARLY_AVERAGING + self.generations as f64));
        let (threads, groups, judges) = (self.threads(), &mut self.members.groups, &mut self.judges);
        let of_members = || {
            for (Group { current, average }, (gradients, statistics)) in groups.iter_mut().zip(lessons.0) {
                current.descend(&Optimizer::new(config.generator_optimizer), scale, gradients);
                current.keep_statistics(statistics);
                average.approach(current, share);
            }
        };
        let of_judges = || {
            for (Judge { network, rate, .. }, (gradients, statistics)) in judges.iter_mut().zip(lessons.1) {
                network.descend(&Optimizer::new(config.discriminator_optimizer), scale * *rate, gradients);
                network.keep_statistics(statistics);
            }
        };
        threads.join(of_members, of_judges);
    }
}

/// For each member, how far its output moves: an offspring goes from its parent's mean to the real sample that is most
/// clearly the parent's and yet unlike anything generated.
fn offsets<B: AutodiffBackend>(
    replacements: &[Replacement],
    logits: &Logits<'_>,
    real: &Rows<B>,
    fake: &Rows<B>,
) -> Rows<B> {
    let ([_, rows, width], columns, posteriors) = (fake.dims(), logits.columns, logits.posteriors(logits.real));
    let size = columns - 1;
    let (mut targets, mut parents, mut moves) = (vec![0; size], vec![0; size], vec![0.0f32; size]);
    for &Replacement { member, parent } in replacements {
        let need = |row: &usize| {
            f64::from(posteriors[row * columns + 1 + parent]) * sigmoid(logits.real[row * columns].into())
        };
        let target = (0..real.dims()[1]).max_by(|left, right| need(left).total_cmp(&need(right)));
        (targets[member], parents[member], moves[member]) = (target.unwrap_or(0), parent, 1.0);
    }
    let means = host::reshape(fake.clone(), [size, rows / size, width]).mean_dim(1);
    let ways = select(real.clone(), 1, targets.into_iter()).swap_dims(0, 1) - select(means, 0, parents.into_iter());
    ways * Tensor::from_data(TensorData::new(moves, [size, 1, 1]), (&real.device(), real.dtype()))
}
