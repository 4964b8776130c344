//! One generation of a coevolution.

use burn::{prelude::*, tensor::backend::AutodiffBackend};

use super::{
    config::CoevolutionConfig,
    loss::{LogitGradients, Logits},
    passes::{Passes, Updates},
    ring,
};
use crate::{
    Error, Result,
    compute::{
        self, Threads, host,
        random::{self, Purpose, Rng},
    },
    gan::{
        mixture::{Mixture, Replacement},
        networks::{Inner, Rows, select},
        run::{self, Batch, Setup, State},
        terms::sigmoid,
    },
};

/// Placement at the start shrinks the spread of a member's samples by this factor.
const FIRST_SPREAD: f64 = 0.1;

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

/// Runs generation `step` of a run of `total`. After an error, nothing has changed but the placement of the members in the
/// very first generation.
pub(super) fn run<B: AutodiffBackend>(
    config: &CoevolutionConfig,
    setup: &Setup<B>,
    state: &mut State<B>,
    real: &Batch<B>,
    [step, total]: [usize; 2],
) -> Result<Round> {
    // Burn's autodiff belongs to the whole process, and a convolution takes all threads by itself.
    let threads = Threads::new::<Inner<B>>(setup.dtype(), !state.networks().all(|network| network.is_mlp()));
    threads.run(|| advance(config, setup, state, real, [step, total], threads))
}

fn advance<B: AutodiffBackend>(
    config: &CoevolutionConfig,
    setup: &Setup<B>,
    state: &mut State<B>,
    real: &Batch<B>,
    [step, total]: [usize; 2],
    threads: Threads,
) -> Result<Round> {
    let mut rng = random::generator(config.seed, Purpose::Evolution, state.generations);
    let size = state.members.size();
    let progress = step as f64 / total as f64;
    let has_placement = config.placement && real.conditions.is_none();
    if has_placement && state.generations == 0 {
        let rows = (0..size).map(|member| member % real.rows());
        state.members.move_outputs(FIRST_SPREAD, select(real.values.clone(), 0, rows));
    }

    let instance_noise = run::instance_noise(config.instance_noise, config.last_instance_noise, step, total);
    let passes = Passes::forward(setup, state, real, config.rows_each(size), instance_noise, &mut rng, threads)?;
    if !passes.logits_are_finite() {
        return Err(cause_of_infinite_logits(real, state.generations + 1));
    }

    // In the first half of a selection interval the discriminators learn where each member is. Until then, new
    // offspring hold still and no load is measured.
    let interval = config.selection_interval as u64;
    let phase = state.generations.checked_rem(interval);
    let has_member_logits = passes.logits().all(|logits| logits.columns > 1);
    let measures_loads = has_member_logits && phase.is_some_and(|phase| phase >= interval / 2);
    let specialization = config.specialization * (1.0 - progress);
    let mut mixture = state.mixture.clone();
    let mut gradients: Vec<LogitGradients> =
        passes.logits().map(|logits| logits.gradients(config.loss, &mixture.weights, specialization)).collect();
    keep_partners_gradients(&mut gradients, &mixture, !measures_loads, &mut rng);
    if measures_loads {
        for logits in passes.logits() {
            logits.posteriors(logits.real).chunks(logits.columns).for_each(|row| mixture.observe(&row[1..]));
        }
    }

    let ends_interval = phase.is_some_and(|phase| phase + 1 == interval);
    let may_replace = progress < config.replacing_share;
    let replacements = if ends_interval && has_member_logits { mixture.select(may_replace) } else { Vec::new() };
    let offsets = match passes.logits().next() {
        Some(logits) if has_placement && !replacements.is_empty() => {
            Some(placement_offsets::<B>(&replacements, &logits, &real.values, &passes.fake))
        }
        _ => None,
    };
    let losses: Vec<f64> = gradients.iter().map(|gradients| gradients.discriminator_loss).collect();
    let count = losses.len() as f64;
    let generator_loss = gradients.iter().map(|gradients| gradients.generator_loss).sum::<f64>() / count;
    let updates = passes.backward(gradients)?;
    state.mixture = mixture;
    learn(config, setup, state, config.schedule.factor(step, total), updates, threads);

    for (discriminator, loss) in state.discriminators.iter_mut().zip(&losses) {
        discriminator.loss += loss;
    }
    if ends_interval {
        ring::select(&mut state.discriminators, may_replace, &mut rng);
        state.members.replace(&replacements);
        if let Some(offsets) = offsets {
            state.members.move_outputs(1.0, offsets);
        }
    }
    state.generations += 1;
    Ok(Round { discriminator_loss: losses.iter().sum::<f64>() / count, generator_loss, replacements })
}

/// Either the real samples are not finite, or the run has diverged in the generation with this number.
fn cause_of_infinite_logits<B: AutodiffBackend>(real: &Batch<B>, step: u64) -> Error {
    match compute::to_f64s(real.clone().joined()).into_iter().find(|value| !value.is_finite()) {
        Some(value) => Error::invalid("a value of the real samples or their conditions", value, "finite"),
        None => Error::Diverged {
            step,
            symptom: "a logit is not finite".into(),
            advice: "standardise the samples, or lower the rates".into(),
        },
    }
}

/// Zeroes each member's gradients from all discriminators but its partner in this generation. If `holds_offspring` is
/// set, members that came in at the last selection keep none.
fn keep_partners_gradients(gradients: &mut [LogitGradients], mixture: &Mixture, holds_offspring: bool, rng: &mut Rng) {
    let partners = ring::draw_partners(mixture.weights.len(), gradients.len(), rng);
    for (discriminator, LogitGradients { generators, .. }) in gradients.iter_mut().enumerate() {
        let per_member = generators.len() / partners.len();
        for (member, gradient) in generators.chunks_mut(per_member).enumerate() {
            if partners[member] != discriminator || (holds_offspring && mixture.is_newborn[member]) {
                gradient.fill(0.0);
            }
        }
    }
}

/// Takes an optimiser step on every network, and moves the members' averages.
fn learn<B: AutodiffBackend>(
    config: &CoevolutionConfig,
    setup: &Setup<B>,
    state: &mut State<B>,
    rate_scale: f64,
    updates: Updates<B>,
    threads: Threads,
) {
    let step_members = || {
        for (group, update) in state.members.groups.iter_mut().zip(updates.members) {
            group.current.descend(&setup.generator_optimizer, rate_scale, update.gradients);
            group.current.keep_statistics(update.statistics);
        }
        state.members.average(config.averaging, state.generations);
    };
    let step_discriminators = || {
        for (discriminator, update) in state.discriminators.iter_mut().zip(updates.discriminators) {
            discriminator.learn(&setup.discriminator_optimizer, rate_scale, update);
        }
    };
    threads.join(step_members, step_discriminators);
}

/// How far each member's output moves after a selection, with a row for each member. An offspring moves from its parent's
/// mean to the real sample that is most clearly the parent's and yet unlike anything generated. The others stay.
fn placement_offsets<B: AutodiffBackend>(
    replacements: &[Replacement],
    logits: &Logits<'_>,
    real: &Rows<B>,
    fake: &Rows<B>,
) -> Rows<B> {
    let [rows, width] = fake.dims();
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
        targets[member] = (0..real.dims()[0]).max_by(|left, right| need(left).total_cmp(&need(right))).unwrap_or(0);
        parents[member] = parent;
        is_moved[member] = 1.0;
    }
    let means = host::reshape(fake.clone(), [size, rows / size, width]).mean_dim(1).reshape([size, width]);
    let offsets = select(real.clone(), 0, targets.into_iter()) - select(means, 0, parents.into_iter());
    offsets * Tensor::from_data(TensorData::new(is_moved, [size, 1]), (&real.device(), real.dtype()))
}
