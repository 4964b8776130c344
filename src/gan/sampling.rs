//! Sampling from a mixture of generators.

use burn::prelude::*;
use rand::{RngExt, distr::weighted::WeightedIndex};

use super::networks::select;
use crate::{
    Error, Result,
    compute::{
        self, Matrices,
        host::lower,
        random::{self, Purpose, Rng},
    },
    support::error::{check_positive, check_size},
};

/// Checks that a batch of `rows` rows of `width` values is not empty and fits into memory.
pub(super) fn check_count(rows: usize, width: usize) -> Result<()> {
    check_positive("the number of rows", rows)?;
    let bytes = (rows as u64).saturating_mul(width as u64).saturating_mul(8);
    check_size(format_args!("a batch of {rows} samples"), bytes, crate::memory_limit())
}

/// Draws `count` flat samples, each from a member that is chosen by `weights`. `generate` is given a member and the
/// rows that fell to it, and returns that member's samples for them.
pub(super) fn sample<B: Backend>(
    count: usize,
    seed: u64,
    weights: &[f64],
    generate: impl Fn(usize, &[usize], &mut Rng) -> Matrices<B>,
) -> Result<Tensor<B, 2>> {
    let mut rng = random::generator(seed, Purpose::Samples, 0);
    let choice = WeightedIndex::new(weights).expect("the weights are positive and finite");
    let mut rows = vec![Vec::new(); weights.len()];
    for row in 0..count {
        rows[rng.sample(&choice)].push(row);
    }
    let drawn = rows.iter().enumerate().filter(|(_, rows)| !rows.is_empty());
    let grouped = lower(Tensor::cat(drawn.map(|(member, rows)| generate(member, rows, &mut rng)).collect(), 1));

    // The samples go back into the order of drawing, so that any first few rows are a fair sample too.
    let mut places = vec![0; count];
    for (place, row) in rows.into_iter().flatten().enumerate() {
        places[row] = place;
    }
    let samples = select(grouped, 0, places.into_iter());
    if compute::to_f64s(samples.clone()).iter().all(|value| value.is_finite()) {
        return Ok(samples);
    }
    Err(Error::other(
        "A generated sample is NaN or infinite, so the generator has diverged. Train it again at a lower rate.",
    ))
}

/// Checks mixture weights that were read from a file.
pub(super) fn check_weights(weights: &[f64]) -> Result<()> {
    match weights.iter().position(|&weight| !(weight > 0.0 && weight <= 1.0)) {
        Some(member) => {
            Err(Error::invalid(format!("the share of member {member}"), weights[member], "above 0 and at most 1"))
        }
        None => Ok(()),
    }
}
