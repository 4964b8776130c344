//! The levels of a column of numbers.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::data::privacy::{FEW_VALUES, Tally, with_decimals};

/// A column is cut into about as many ranges as the root of its number of rows, within these bounds.
const RANGES: [usize; 2] = [4, 64];
/// A range is described by at most so many pieces with equal numbers of rows.
const PIECES: usize = 4;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Scale {
    /// In ascending order: a common value, or a range's rounded quantiles from its least value to its greatest.
    levels: Vec<Vec<f64>>,
    decimals: usize,
    /// The distance from one number that the column could hold to the next.
    step: f64,
}

impl Scale {
    pub fn new(tally: &Tally) -> Self {
        let few = tally.few_values().unwrap_or_default();
        let is_exact = |index: usize| few.contains(&index) || tally.may_be_exact(index);
        let levels = groups(tally, &is_exact).into_iter().map(|group| {
            let owners: Vec<usize> =
                group.flat_map(|index| std::iter::repeat_n(index, tally.values[index].1)).collect();
            if owners.first() == owners.last() && is_exact(owners[0]) {
                return vec![tally.values[owners[0]].0];
            }
            let pieces = (owners.len() / (2 * tally.crowd_rows)).clamp(1, PIECES);
            tally.rounded((0..=pieces).map(|piece| owners[piece * (owners.len() - 1) / pieces]))
        });
        let decimals = tally.decimals();
        Self { levels: levels.collect(), decimals, step: 0.1f64.powi(decimals as i32) }
    }

    pub fn of_truths() -> Self {
        Self { levels: vec![vec![0.0], vec![1.0]], decimals: 0, step: 1.0 }
    }

    pub fn with_step(self, step: f64) -> Self {
        Self { step, ..self }
    }

    pub fn count(&self) -> usize {
        self.levels.len()
    }

    /// Whether each level is a range.
    pub fn ranges(&self) -> impl Iterator<Item = bool> {
        self.levels.iter().map(|knots| knots.len() > 1)
    }

    /// The nearest level. A common value goes before a range that rounding has stretched over it.
    pub fn level(&self, value: f64) -> usize {
        let rank = |knots: &[f64]| match knots {
            [least, .., most] => ((least - value).max(value - most).max(0.0), true),
            _ => (knots.first().map_or(f64::MAX, |common| (common - value).abs()), false),
        };
        let ranked = self.levels.iter().map(|knots| rank(knots)).enumerate();
        ranked.reduce(|best, next| if next.1 < best.1 { next } else { best }).map_or(0, |(level, _)| level)
    }

    /// The number that a level plus a fraction stands for. Beyond the levels, it is missing.
    pub fn number(&self, code: f64) -> Option<f64> {
        let knots = self.levels.get(code as usize)?;
        let place = code.fract() * knots.len().saturating_sub(1) as f64;
        let Some(&[low, high]) = knots.get(place as usize..place as usize + 2) else { return knots.first().copied() };
        // Half a step beyond each end gives the ends as much as any number between them.
        let value = (low - self.step / 2.0) * (1.0 - place.fract()) + (high + self.step / 2.0) * place.fract();
        Some(with_decimals(value.max(low).min(high), self.decimals))
    }
}

/// The indices of the values in each level.
fn groups(tally: &Tally, is_exact: &dyn Fn(usize) -> bool) -> Vec<Range<usize>> {
    let (count, ranges) = (tally.values.len(), tally.rows.isqrt().clamp(RANGES[0], RANGES[1]));
    let rows = |index: usize| tally.values[index].1;
    let is_heavy = |index: usize, least: usize| is_exact(index) && rows(index) * ranges >= least;
    let light_rows = |least: usize| (0..count).filter(|&index| !is_heavy(index, least)).map(rows).sum::<usize>();
    // Where one value fills most rows, as zero often does, the others are weighed against the rest.
    let least = if count <= FEW_VALUES.max(ranges / 2) { 0 } else { tally.rows.min(2 * light_rows(tally.rows)) };
    let size = light_rows(least).div_ceil(ranges).max(tally.crowd_rows);

    let (mut groups, mut filled): (Vec<Range<usize>>, usize) = (Vec::new(), size);
    for index in 0..count {
        match groups.last_mut() {
            Some(last) if filled < size && !is_heavy(index, least) => {
                (last.end, filled) = (index + 1, filled + rows(index))
            }
            _ => {
                groups.push(index..index + 1);
                filled = if is_heavy(index, least) { size } else { rows(index) };
            }
        }
    }
    groups
}

#[test]
fn a_common_value_is_a_level_and_whole_numbers_of_a_range_are_equally_likely() {
    let values = (0..400).map(|row| if row < 200 { 0.0 } else { f64::from(row - 100) }).collect();
    let scale = Scale::new(&Tally::new(values, 0));
    assert_eq!((scale.count(), scale.level(0.0), scale.number(0.7), scale.number(21.0)), (21, 0, Some(0.0), None));
    let level = scale.level(155.0);
    let drawn = (0..20).map(|part| scale.number(level as f64 + (f64::from(part) + 0.5) / 20.0).unwrap());
    assert_eq!(Vec::from_iter(drawn), Vec::from_iter((300..320).map(|twice| f64::from(twice / 2))));
}
