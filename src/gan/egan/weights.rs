//! Evolving the members' shares of the mixture.

use burn::tensor::backend::AutodiffBackend;
use rand::RngExt;
use rand_distr::StandardNormal;

use super::noise::{NoiseSource, input_of};
use crate::{
    compute,
    gan::{
        metrics::Similarity,
        networks::{Prepared, Rows},
        run::{Batch, Group, State},
    },
};

/// The deviation of a mutation of the weights, as a share of the even weight.
const WEIGHT_MUTATION: f64 = 0.04;
/// No member's share falls below this part of an even share, so that it can come back.
const SMALLEST_SHARE: f64 = 1e-3;
/// The number of samples from each member by which two mixtures are compared.
const PROBE_ROWS: usize = 32;

/// Mutates the weights, and keeps the mutant if its MMD to the real samples is lower.
pub(super) fn evolve<B: AutodiffBackend>(state: &mut State<B>, source: &mut NoiseSource<B>, real: &Batch<B>) {
    let (size, width) = (state.members.size(), real.values.dims()[1]);
    let noise = source.draw(PROBE_ROWS * size).chunk(size, 0);
    let generate = |(group, noise): (&Group<B>, Rows<B>)| {
        compute::to_f64s(Prepared::infer(&group.average, input_of(&group.average, &real.with_values(noise))))
    };
    let samples: Vec<Vec<f64>> = state.members.groups.iter().zip(noise).map(generate).collect();
    let real = compute::to_f64s(real.values.clone());
    let real = &real[..real.len().min(PROBE_ROWS * width)];

    // The squared MMD of weights w is wᵀ K w − 2 wᵀ k, plus a constant.
    let similarity = Similarity::for_reference(real, width);
    let between = |left: usize, right: usize| {
        if left == right {
            similarity.within(&samples[left])
        } else {
            similarity.between(&samples[left], &samples[right])
        }
    };
    let gram: Vec<Vec<f64>> = (0..size).map(|left| (0..=left).map(|right| between(left, right)).collect()).collect();
    let to_real: Vec<f64> = samples.iter().map(|samples| similarity.between(samples, real)).collect();
    let distance = |weights: &[f64]| -> f64 {
        let row =
            |left: usize| (0..size).map(|right| weights[right] * gram[left.max(right)][left.min(right)]).sum::<f64>();
        (0..size).map(|member| weights[member] * (row(member) - 2.0 * to_real[member])).sum()
    };

    let weights = &state.mixture.weights;
    let even = 1.0 / size as f64;
    let mut rng = source.rng();
    let mutate = |weight: &f64| {
        (weight + even * WEIGHT_MUTATION * rng.sample::<f64, _>(StandardNormal)).max(even * SMALLEST_SHARE)
    };
    let mutant: Vec<f64> = weights.iter().map(mutate).collect();
    let mutant: Vec<f64> = mutant.iter().map(|weight| weight / mutant.iter().sum::<f64>()).collect();
    if distance(&mutant) < distance(weights) {
        state.mixture.weights = mutant;
    }
}
