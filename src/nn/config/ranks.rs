//! Dividing a network's layers among the ranks of a pipeline.

use std::ops::Range;

use super::{KppcLayerConfig, KppcNetworkConfig, UnitConfig};
use crate::{Error, Result};

/// Normalising, activating and moving one output value takes about as long as this many multiply-adds.
const WORK_PER_VALUE: f64 = 100.0;

impl KppcNetworkConfig {
    /// The layers that each of so many ranks holds in a [pipeline](crate::pc::Pipeline). They meet at cuts, and the
    /// busiest rank has as little work as the cuts allow.
    ///
    /// ```
    /// let network = backburn::pc::KppcNetworkConfig::residual(64, 64, 11, 10)?;
    /// assert_eq!(network.layers_of_ranks(3)?, [0..4, 4..8, 8..12]);
    /// # Ok::<(), backburn::Error>(())
    /// ```
    pub fn layers_of_ranks(&self, ranks: usize) -> Result<Vec<Range<usize>>> {
        self.require_primed("layers that learn without the output's error, as those of a pipeline must")?;
        self.check_layout()?;
        let network = self.in_effect();
        let mut ends = network.places();
        ends.retain(|&state| network.layers[state - 1].ends_in_state);
        ends.push(network.layers.len());
        if !(1..=ends.len()).contains(&ranks) {
            let requirement = format!(
                "from 1 to {}, the segments between this network's cuts. More ranks need more cuts (`--cuts N`)",
                ends.len()
            );
            return Err(Error::invalid("the number of ranks", ranks, requirement));
        }
        let starts = [0].into_iter().chain(ends.iter().copied());
        let work: Vec<f64> =
            starts.zip(&ends).map(|(start, &end)| network.layers[start..end].iter().map(work).sum()).collect();
        let mut start = 0;
        let layers = |segments: usize| std::mem::replace(&mut start, ends[segments - 1])..ends[segments - 1];
        Ok(divide(&work, ranks).into_iter().map(layers).collect())
    }
}

fn work(layer: &KppcLayerConfig) -> f64 {
    let of_unit = |unit: &UnitConfig| unit.multiply_adds() as f64 + WORK_PER_VALUE * unit.map_widths()[1] as f64;
    layer.all_units().map(of_unit).sum()
}

/// The ends of so many runs of consecutive items, none of them empty, whose largest sum is the least.
fn divide(work: &[f64], runs: usize) -> Vec<usize> {
    // Each run takes what fits under the limit, but leaves an item for each later run.
    let fill = |limit: f64| -> Vec<usize> {
        let mut end = 0;
        let next_end = |run: usize| {
            let mut sum = work[end];
            end += 1;
            while end < work.len() - (runs - run) && sum + work[end] <= limit {
                sum += work[end];
                end += 1;
            }
            end
        };
        (1..=runs).map(next_end).collect()
    };
    let (mut too_low, mut enough) = (0.0, 2.0 * work.iter().sum::<f64>());
    for _ in 0..f64::MANTISSA_DIGITS {
        let limit = (too_low + enough) / 2.0;
        if fill(limit).last() == Some(&work.len()) { enough = limit } else { too_low = limit }
    }
    // A single item may exceed that limit, and the others then have as much room.
    fill(work.iter().copied().fold(enough, f64::max))
}

#[test]
fn the_busiest_run_is_as_light_as_it_can_be() {
    use rand::{RngExt, SeedableRng};
    let mut generator = crate::compute::random::Rng::seed_from_u64(0);
    for _ in 0..200 {
        let work: Vec<f64> = (0..generator.random_range(3..9)).map(|_| generator.random_range(1..20).into()).collect();
        let busiest = |[a, b]: [usize; 2]| {
            [0..a, a..b, b..work.len()].map(|run| work[run].iter().sum::<f64>() as u32).into_iter().max()
        };
        let least = (1..work.len()).flat_map(|b| (1..b).map(move |a| [a, b])).map(busiest).min();
        let ends = divide(&work, 3);
        assert!(0 < ends[0] && ends[0] < ends[1] && ends[1] < ends[2] && ends[2] == work.len(), "{ends:?}");
        assert_eq!(Some(busiest([ends[0], ends[1]])), least, "{work:?}");
    }
}
