//! The discriminators, on a ring as in Lipizzaner (Schmiedlechner and others, 2018).

use burn::tensor::backend::AutodiffBackend;
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::{compute::random::Rng, gan::run::DiscriminatorState};

/// The deviation of the logarithm of an offspring's learning rate about its parent's.
const RATE_MUTATION: f64 = 0.1;
/// No learning rate strays further than this factor from the configured one.
const RATE_RANGE: f64 = 2.0;

/// Draws, for each member, the discriminator that it learns from in this generation: the one at the member's place on
/// the ring, or a neighbour of that.
pub(super) fn draw_partners(members: usize, discriminators: usize, rng: &mut Rng) -> Vec<usize> {
    let partner = |member: usize| {
        let nearest = member * discriminators / members;
        (nearest + discriminators - 1 + rng.random_range(0..3)) % discriminators
    };
    (0..members).map(partner).collect()
}

/// Ends a selection interval. If `may_replace` is set, the discriminator with the highest loss gives way to a copy of its
/// better neighbour, with a mutated learning rate.
pub(super) fn select<B: AutodiffBackend>(ring: &mut [DiscriminatorState<B>], may_replace: bool, rng: &mut Rng) {
    let count = ring.len();
    if may_replace && count > 1 {
        let by_loss = |left: &usize, right: &usize| ring[*left].loss.total_cmp(&ring[*right].loss);
        let worst = (0..count).max_by(by_loss).unwrap_or(0);
        let parent = &ring[std::cmp::min_by((worst + count - 1) % count, (worst + 1) % count, by_loss)];
        let rate = parent.rate * (RATE_MUTATION * rng.sample::<f64, _>(StandardNormal)).exp();
        ring[worst] = DiscriminatorState { rate: rate.clamp(1.0 / RATE_RANGE, RATE_RANGE), ..parent.clone() };
    }
    for discriminator in ring {
        discriminator.loss = 0.0;
    }
}
