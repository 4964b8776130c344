//! How a column of dates stands to the dates before it in the row.

use serde::{Deserialize, Serialize};

use super::scale::Scale;
use crate::data::{Column, privacy::Tally, schema::date::DateFormat};

/// The [value](Column::value) of each column.
pub(super) type Row = [Option<f64>];

/// An order that fewer rows show may be chance.
const ORDERED_ROWS: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Timing {
    /// The column that this one is measured from, if that time varies less than the date itself.
    since: Option<usize>,
    /// The levels of that time, for the rows that have both dates.
    pub gaps: Scale,
    /// The columns that no training row has later than this one, and those that none has earlier.
    after: Vec<usize>,
    before: Vec<usize>,
    /// The first and the last date, drawn in and rounded.
    bounds: Vec<f64>,
}

impl Timing {
    /// `None` unless the column at `at` holds dates.
    pub fn new(at: usize, columns: &[&Column], rows: &[Vec<Option<f64>>], crowd_rows: usize) -> Option<Self> {
        let date = columns[at].date.as_ref()?;
        let moments: Vec<f64> = rows.iter().filter_map(|row| row[at]).collect();
        let entropy = |values: &[f64]| (variance(values) + date.step_days().powi(2)).ln();
        let mut timing =
            Self { since: None, gaps: Scale::default(), after: Vec::new(), before: Vec::new(), bounds: Vec::new() };
        let (own_entropy, mut best_gain, mut best_gaps) = (entropy(&moments), 0.0, None);
        for other in (0..at).filter(|&other| columns[other].date.is_some()) {
            let pairs: Vec<(f64, f64)> = rows.iter().filter_map(|row| row[other].zip(row[at])).collect();
            if pairs.len() < ORDERED_ROWS {
                continue;
            }
            timing.after.extend(pairs.iter().all(|(origin, moment)| origin <= moment).then_some(other));
            timing.before.extend(pairs.iter().all(|(origin, moment)| origin >= moment).then_some(other));
            let gaps: Vec<f64> = pairs.iter().map(|&(origin, moment)| gap(origin, moment, date)).collect();
            let gain = gaps.len() as f64 * (own_entropy - entropy(&gaps));
            if gain > best_gain {
                (best_gain, best_gaps, timing.since) = (gain, Some(gaps), Some(other));
            }
        }
        if let Some(gaps) = best_gaps {
            timing.gaps = Scale::new(&Tally::new(gaps, crowd_rows)).with_step(date.step_days());
        }
        let tally = Tally::new(moments, crowd_rows).of_dates();
        let bounds = tally.quantiles(tally.rows.min(2), usize::MAX).into_iter().map(|bound| date.nearest(bound));
        Some(Self { bounds: bounds.collect(), ..timing })
    }

    /// The date that this row's is measured from, if it has one.
    pub fn origin(&self, row: &Row) -> Option<f64> {
        *row.get(self.since?)?
    }

    /// The date that lies so long after the row's origin. `None` if it has none, or the date is beyond all real ones.
    pub fn after_origin(&self, gap: f64, date: &DateFormat, row: &Row) -> Option<f64> {
        let moment = date.nearest(date.nearest(self.origin(row)?) + gap);
        // The dates of a tiny table are drawn in to one point, which no sum could be held to.
        let is_beyond = matches!(self.bounds[..], [first, last] if first < last && !(first..=last).contains(&moment));
        (!is_beyond).then_some(moment)
    }

    /// Whether a date has the order to the row's earlier columns that all real rows have.
    pub fn is_in_order(&self, moment: f64, row: &Row) -> bool {
        let other = |&column: &usize| row.get(column).copied().flatten();
        self.after.iter().filter_map(other).all(|earlier| earlier <= moment)
            && self.before.iter().filter_map(other).all(|later| moment <= later)
    }
}

/// The time from one moment to another, in whole steps of the second one's column.
pub(super) fn gap(origin: f64, moment: f64, date: &DateFormat) -> f64 {
    date.nearest(moment - date.nearest(origin))
}

fn variance(values: &[f64]) -> f64 {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64
}
