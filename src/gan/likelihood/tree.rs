//! Which column each one is drawn after: the tree of Chow and Liu, with held-out likelihood for mutual information.
//!
//! Mutual information favours columns of many levels. Leaving each row out does not, and also says how much to trust a pair.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::table::Table;

/// The candidates for a link's `prior_rows`, for each level of its column.
const PRIORS: [f64; 7] = [1e-3, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0];
/// A column's parent is looked for within so many columns of it.
const REACH: usize = 100;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Link {
    pub column: usize,
    pub parent: Option<usize>,
    /// Each level of the parent counts as having so many more rows, in which the column is independent of it.
    pub prior_rows: f64,
}

/// A link for each column, with parents before their children. Columns that tell nothing about each other are not linked.
pub(super) fn links(table: &Table) -> Vec<Link> {
    let count = table.sizes.len();
    let shares: Vec<Vec<f64>> = (0..count).map(|column| table.shares(column)).collect();
    let mut waiting: Vec<(f64, Link)> =
        (0..count).map(|column| (0.0, Link { column, parent: None, prior_rows: 1.0 })).collect();
    let mut links = Vec::new();
    // Prim's algorithm: each waiting column knows its best parent among those that are placed.
    while let Some(next) = (0..waiting.len()).rev().max_by(|&left, &right| waiting[left].0.total_cmp(&waiting[right].0))
    {
        let (_, placed) = waiting.remove(next);
        let parent = placed.column;
        waiting.par_iter_mut().filter(|(_, link)| link.column.abs_diff(parent) <= REACH).for_each(|(best, link)| {
            let (gain, prior_rows) = gain(&table.pairs(Some(parent), link.column), &shares[link.column]);
            if gain > *best {
                (*best, link.parent, link.prior_rows) = (gain, Some(parent), prior_rows);
            }
        });
        links.push(placed);
    }
    links
}

/// By how much the parent raises the log-likelihood of rows that are left out in turn, at the best prior, and that prior.
fn gain(pairs: &[f64], shares: &[f64]) -> (f64, f64) {
    let with_prior = |prior: f64| {
        let prior_rows = prior * shares.len() as f64;
        let of_parent = |counts: &[f64]| -> f64 {
            let others = counts.iter().sum::<f64>() - 1.0 + prior_rows;
            let cells = counts.iter().zip(shares).filter(|&(&count, _)| count > 0.0);
            cells.map(|(count, share)| count * ((count - 1.0 + prior_rows * share) / (others * share)).ln()).sum()
        };
        (pairs.chunks(shares.len()).map(of_parent).sum::<f64>(), prior_rows)
    };
    PRIORS.map(with_prior).into_iter().max_by(|left, right| left.0.total_cmp(&right.0)).expect("there are priors")
}

#[test]
fn a_copy_is_linked_to_its_original_and_an_independent_column_to_nothing() {
    let rows: Vec<[u8; 3]> = (0..240).map(|row| [row % 4, row / 4 % 3, 3 - row % 4]).collect();
    let table = Table::new(&crate::batch::Samples::from_rows(&rows).unwrap(), vec![4, 3, 4]).unwrap();
    let found = links(&table);
    assert_eq!(
        Vec::from_iter(found.iter().map(|link| (link.column, link.parent))),
        [(0, None), (2, Some(0)), (1, None)]
    );
    assert_eq!(found[1].prior_rows, 4.0 * PRIORS[0]);
}
