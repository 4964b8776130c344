//! Rules that hold between two columns in every row of a table. A generator learns such a rule only roughly, so the
//! codec keeps it by construction.

use std::collections::BTreeSet;

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::privacy::CROWD;
use crate::compute::random::{self, Purpose};

/// An order between two columns needs this many rows with both values. By chance it then holds once in 70,000 pairs.
const FEWEST_ORDERED_ROWS: usize = 50;
/// An order counts only if at least this share of values from different rows would break it.
const LEAST_BROKEN_SHARE: f64 = 0.2;
/// The number of pairs of rows from which that share is estimated.
const TRIALS: usize = 200;

/// A column whose cells are one of a few choices.
pub(super) struct Choices {
    pub column: usize,
    /// The number of choices.
    pub count: usize,
    /// The choice that stands for all rare ones, which may have nothing in common.
    pub pool: Option<usize>,
    /// The index of each row's choice.
    pub of_rows: Vec<usize>,
}

/// A column whose choice follows from that of another, as a grade's number does from the grade.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Dependence {
    pub source: usize,
    pub target: usize,
    /// For each choice of the source, that of the target. It is `None` where the rows do not say.
    pub choices: Vec<Option<usize>>,
}

/// Finds a source for each column that has one. A column is a target before it is a source, so they apply in order.
pub(super) fn dependences(mut columns: Vec<Choices>) -> Vec<Dependence> {
    columns.sort_by_key(|column| std::cmp::Reverse(column.count));
    let with_source =
        |(index, target): (usize, &Choices)| columns[..index].iter().find_map(|source| dependence(source, target));
    columns.iter().enumerate().filter_map(with_source).collect()
}

fn dependence(source: &Choices, target: &Choices) -> Option<Dependence> {
    let mut choices = vec![None; source.count];
    let mut rows = vec![0; source.count];
    for (&from, &to) in source.of_rows.iter().zip(&target.of_rows).filter(|(from, _)| Some(**from) != source.pool) {
        if *choices[from].get_or_insert(to) != to {
            return None;
        }
        rows[from] += 1;
    }
    // A few rows can agree by chance, and what they have in common may be one person's.
    let is_certain = rows.iter().all(|&rows| rows == 0 || rows >= CROWD);
    let varies = choices.iter().flatten().collect::<BTreeSet<_>>().len() > 1;
    (is_certain && varies).then_some(Dependence { source: source.column, target: target.column, choices })
}

/// A column of many different numbers or dates.
pub(super) struct Numbers {
    pub column: usize,
    pub is_date: bool,
    /// Each row's value, unless it is missing.
    pub of_rows: Vec<Option<f64>>,
}

/// Finds the columns that are never below another one, as the end of a stay is never before its start. Each is returned
/// after the closest such column, as `[lower, upper]`. A column is an upper one before it is a lower one, so they apply
/// in order.
pub(super) fn orders(columns: Vec<Numbers>) -> Vec<[usize; 2]> {
    let mean = |column: &Numbers| {
        column.of_rows.iter().flatten().sum::<f64>() / column.of_rows.iter().flatten().count() as f64
    };
    let mut by_mean: Vec<(f64, Numbers)> = columns.into_iter().map(|column| (mean(&column), column)).collect();
    // A column with missing values is never a lower one, and its mean may come from other rows, so it goes last.
    by_mean.sort_by(|left, right| left.0.total_cmp(&right.0));
    by_mean.sort_by_cached_key(|(_, column)| column.of_rows.contains(&None));
    let complete = by_mean.partition_point(|(_, column)| !column.of_rows.contains(&None));
    let with_lower = |(index, (_, upper)): (usize, &(f64, Numbers))| {
        let (_, lower) = by_mean[..index.min(complete)].iter().rev().find(|(_, lower)| is_ordered(lower, upper))?;
        Some([lower.column, upper.column])
    };
    by_mean.iter().enumerate().filter_map(with_lower).collect()
}

fn is_ordered(lower: &Numbers, upper: &Numbers) -> bool {
    let rows = lower.of_rows.len();
    let breaks = |lower_row: usize, upper_row: usize| {
        lower.of_rows[lower_row].zip(upper.of_rows[upper_row]).is_some_and(|(low, high)| low > high)
    };
    // The first rows rule most pairs out cheaply.
    if lower.is_date != upper.is_date || (0..rows.min(TRIALS)).any(|row| breaks(row, row)) {
        return false;
    }
    let present: Vec<usize> = (0..rows).filter(|&row| upper.of_rows[row].is_some()).collect();
    if present.len() < FEWEST_ORDERED_ROWS {
        return false;
    }
    // Columns whose ranges lie apart are in order anyway, and need no help.
    let mut rng = random::generator(0, Purpose::Coding, 1);
    let mut any_row = || present[rng.random_range(0..present.len())];
    let broken = (0..TRIALS).filter(|_| breaks(any_row(), any_row())).count();
    broken as f64 >= LEAST_BROKEN_SHARE * TRIALS as f64 && !present.iter().any(|&row| breaks(row, row))
}
