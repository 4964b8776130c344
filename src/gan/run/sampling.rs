//! Sampling from a mixture of generators.

use burn::{prelude::*, tensor::backend::AutodiffBackend};
use rand::{RngExt, distr::weighted::WeightedIndex};

use super::{batches::Batch, gan::Gan, scheme::Steps, state::check_count};
use crate::{
    Error, Result,
    compute::{
        self,
        random::{self, Purpose},
    },
    gan::networks::{Inner, Prepared, Rows, select},
    nn::parameters::unflatten,
};

#[expect(private_bounds, reason = "only this crate's schemes can be trained")]
impl<B: AutodiffBackend, S: Steps<B>> Gan<B, S> {
    /// Draws `count` samples by the averaged weights and in inference mode, each from a member that is chosen by `weights`.
    pub(in crate::gan) fn draw<const D: usize>(
        &self,
        count: usize,
        conditions: Option<Rows<B>>,
        seed: u64,
        weights: &[f64],
    ) -> Result<Tensor<Inner<B>, D>> {
        check_count(count, self.setup.width() + self.state.members.d_noise())?;
        let shape = self.shape_as::<D>()?;
        let conditions = self.checked_conditions(conditions, count)?;
        let mut rng = random::generator(seed, Purpose::Samples, 0);
        let choice = WeightedIndex::new(weights).expect("the weights are positive and finite");
        let mut rows = vec![Vec::new(); weights.len()];
        for row in 0..count {
            rows[rng.sample(&choice)].push(row);
        }
        let generate = |(member, rows): (usize, &Vec<usize>)| {
            let network = self.state.members.member(member).average;
            let values = self.scheme.noise(rows.len(), network.input_shape[0], &mut rng, &self.setup.device());
            let conditions = conditions.clone().map(|all| select(all, 0, rows.iter().copied()));
            Prepared::infer(&network, Batch::<B> { values, conditions }.joined())
        };
        let grouped =
            Tensor::cat(rows.iter().enumerate().filter(|(_, rows)| !rows.is_empty()).map(generate).collect(), 0);

        // The samples go back into the order of drawing, so that any first few rows are a fair sample too.
        let mut places = vec![0; count];
        for (place, row) in rows.into_iter().flatten().enumerate() {
            places[row] = place;
        }
        let samples = select(grouped, 0, places.into_iter());
        if compute::to_f64s(samples.clone()).iter().all(|value| value.is_finite()) {
            return Ok(unflatten(samples, &shape));
        }
        Err(Error::other(
            "A generated sample is NaN or infinite, so the generator has diverged. Train it again at a lower rate.",
        ))
    }
}
