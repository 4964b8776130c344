//! How all members draw one column, and how they learn that.
//!
//! Given its parent's level u, member k draws the level v with a chance in proportion to `shared[u, v] · own[v, k]`.

use rand::RngExt;

use super::{table::Table, tree::Link};
use crate::compute::random::Rng;

/// A member's factor goes by its own rows and so many more, in which the factor is 1.
const OWN_PRIOR_ROWS: f64 = 1.0;
/// Counts spread to neighbouring ranges in so many passes, times the number of ranges over the root of the number of rows.
const OWN_SMOOTHING: f64 = 6.5;
const SHARED_SMOOTHING: f64 = 4.0;

#[derive(Clone, Debug)]
pub(super) struct Column {
    pub link: Link,
    /// `[parent's levels, levels]`.
    pub shared: Vec<f64>,
    /// `[levels, members]`.
    pub own: Vec<f64>,
    pub levels: usize,
}

/// What a column learns from in every generation.
pub(super) struct Evidence<'a> {
    /// The smoothed numbers of rows with each pair of levels, the prior's included.
    pairs: Vec<f64>,
    /// Whether each level of the column, and of its parent, is a range of numbers.
    ranges: &'a [bool],
    parent_ranges: &'a [bool],
    rows: usize,
}

impl<'a> Evidence<'a> {
    pub fn new(link: Link, table: &Table, ranges: &'a [Vec<bool>]) -> Self {
        let parent_ranges = link.parent.map_or(&[false][..], |parent| &ranges[parent]);
        let mut evidence = Self { pairs: Vec::new(), ranges: &ranges[link.column], parent_ranges, rows: table.rows };
        evidence.pairs = evidence.smooth_pairs(table.pairs(link.parent, link.column));
        for (count, share) in evidence.pairs.iter_mut().zip(table.shares(link.column).into_iter().cycle()) {
            *count += link.prior_rows * share;
        }
        evidence
    }

    fn smooth_pairs(&self, mut pairs: Vec<f64>) -> Vec<f64> {
        for row in pairs.chunks_mut(self.ranges.len()) {
            self.smooth(row, self.ranges, SHARED_SMOOTHING);
        }
        self.smooth(&mut pairs, self.parent_ranges, SHARED_SMOOTHING);
        pairs
    }

    /// Lets `counts`, which have a row for each level, diffuse between neighbouring ranges. The column sums stay.
    fn smooth(&self, counts: &mut [f64], ranges: &[bool], strength: f64) {
        let width = counts.len() / ranges.len();
        let passes = strength * ranges.iter().filter(|&&is_range| is_range).count() as f64 / (self.rows as f64).sqrt();
        for pass in 0..passes.ceil() as usize {
            let (rate, before) = (0.25 * (passes - pass as f64).min(1.0), counts.to_vec());
            for level in (1..ranges.len()).filter(|&level| ranges[level - 1] && ranges[level]) {
                for at in level * width..(level + 1) * width {
                    let flow = rate * (before[at] - before[at - width]);
                    counts[at] -= flow;
                    counts[at - width] += flow;
                }
            }
        }
    }
}

impl Column {
    /// A column whose members all draw it as the table has it.
    pub fn new(link: Link, evidence: &Evidence<'_>, members: usize) -> Self {
        let levels = evidence.ranges.len();
        let mut column = Self { link, shared: evidence.pairs.clone(), own: vec![1.0; levels * members], levels };
        column.normalize();
        column
    }

    fn members(&self) -> usize {
        self.own.len() / self.levels
    }

    /// The factors of one member.
    pub fn factors(&mut self, member: usize) -> impl Iterator<Item = &mut f64> {
        let members = self.members();
        self.own.iter_mut().skip(member).step_by(members)
    }

    /// The sums over the levels that turn the products into chances, as `[parent's levels, members]`.
    pub fn totals(&self) -> Vec<f64> {
        let members = self.members();
        let mut totals = vec![0.0; self.shared.len() / self.levels * members];
        for (totals, shared) in totals.chunks_mut(members).zip(self.shared.chunks(self.levels)) {
            for (&odds, own) in shared.iter().zip(self.own.chunks(members)) {
                add_scaled(totals, odds, own);
            }
        }
        totals
    }

    /// Scales each factor, and then each of the shared odds, by the rows that it has over those that it should have.
    /// `counts` are each member's rows at each level, and `parent_counts` those at each level of the parent.
    pub fn learn(&mut self, evidence: &Evidence<'_>, counts: &[f64], parent_counts: &[f64]) {
        let members = self.members();
        let exposures =
            |column: &Self| Vec::from_iter(parent_counts.iter().zip(column.totals()).map(|(rows, total)| rows / total));

        let (mut found, mut expected) = (counts.to_vec(), vec![0.0; counts.len()]);
        for (exposures, shared) in exposures(self).chunks(members).zip(self.shared.chunks(self.levels)) {
            for (&odds, expected) in shared.iter().zip(expected.chunks_mut(members)) {
                add_scaled(expected, odds, exposures);
            }
        }
        evidence.smooth(&mut found, evidence.ranges, OWN_SMOOTHING);
        evidence.smooth(&mut expected, evidence.ranges, OWN_SMOOTHING);
        for ((own, found), expected) in self.own.iter_mut().zip(found).zip(expected) {
            *own = (found + OWN_PRIOR_ROWS) / (expected + OWN_PRIOR_ROWS);
        }

        let mut expected = Vec::with_capacity(self.shared.len());
        for exposures in exposures(self).chunks(members) {
            let dot = |own: &[f64]| own.iter().zip(exposures).map(|(own, exposure)| own * exposure).sum::<f64>();
            expected.extend(self.own.chunks(members).map(dot));
        }
        for ((odds, found), expected) in
            self.shared.iter_mut().zip(&evidence.pairs).zip(evidence.smooth_pairs(expected))
        {
            *odds = found / (expected + self.link.prior_rows);
        }
        self.normalize();
    }

    fn normalize(&mut self) {
        for row in self.shared.chunks_mut(self.levels) {
            let total: f64 = row.iter().sum();
            row.iter_mut().for_each(|odds| *odds /= total);
        }
    }

    /// A level as this member draws it. `totals` are those of the column.
    pub fn draw(&self, member: usize, parent_level: usize, totals: &[f64], rng: &mut Rng) -> usize {
        let members = self.members();
        let shared = &self.shared[parent_level * self.levels..][..self.levels];
        let mut left = rng.random::<f64>() * totals[parent_level * members + member];
        let reached = |level: &usize| {
            left -= shared[*level] * self.own[level * members + member];
            left < 0.0
        };
        // Rounding may leave a little, which must not go to a level that no row has.
        (0..self.levels).find(reached).or_else(|| shared.iter().rposition(|&odds| odds > 0.0)).unwrap_or(0)
    }
}

pub(super) fn add_scaled(sums: &mut [f64], scale: f64, values: &[f64]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += scale * value;
    }
}
