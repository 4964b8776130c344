//! The discriminators, on a ring as in Lipizzaner (Schmiedlechner and others, 2018).

use burn::tensor::backend::AutodiffBackend;
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::{compute::random::Rng, gan::networks::Individual};

/// The deviation of the logarithm of an offspring's rate about its parent's.
const RATE_MUTATION: f64 = 0.1;
/// No rate strays further than this factor from the configured one.
const RATE_RANGE: f64 = 2.0;

#[derive(Clone)]
pub(super) struct Judge<B: AutodiffBackend> {
    pub network: Individual<B>,
    /// Its factor on the rate.
    pub rate: f64,
    /// The sum of its losses since the last selection.
    pub loss: f64,
}

/// For each member, the judge that it learns from in this generation: the one at its own place on the ring, or a neighbour.
pub(super) fn pair(members: usize, judges: usize, generator: &mut Rng) -> Vec<usize> {
    let near = |member: usize| (member * judges / members + judges - 1 + generator.random_range(0..3)) % judges;
    (0..members).map(near).collect()
}

/// If it `replaces`, the judge with the highest loss gives way to an offspring of its better neighbour, with a mutated rate.
pub(super) fn select<B: AutodiffBackend>(judges: &mut [Judge<B>], replaces: bool, generator: &mut Rng) {
    let (count, by_loss) =
        (judges.len(), |left: &usize, right: &usize| judges[*left].loss.total_cmp(&judges[*right].loss));
    if let Some(worst) = (0..count).max_by(by_loss).filter(|_| replaces && count > 1) {
        let parent = &judges[std::cmp::min_by((worst + count - 1) % count, (worst + 1) % count, by_loss)];
        let rate = parent.rate * (RATE_MUTATION * generator.sample::<f64, _>(StandardNormal)).exp();
        judges[worst] = Judge { rate: rate.clamp(1.0 / RATE_RANGE, RATE_RANGE), ..parent.clone() };
    }
    judges.iter_mut().for_each(|judge| judge.loss = 0.0);
}
