//! How a column of dates stands to the dates before it in the row.

use serde::{Deserialize, Serialize};

use crate::data::{Column, privacy::Tally, schema::date::DateFormat};

/// The [value](Column::value) of each column.
pub(super) type Row = [Option<f64>];

/// An order that fewer rows show may be chance.
const ORDERED_ROWS: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Timing {
    /// The column that this one is measured from, if that time varies less than the date itself.
    since: Option<usize>,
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
        let (mut least_variance, mut since, mut after, mut before) = (variance(&moments), None, Vec::new(), Vec::new());
        for (other, other_date) in (0..at).filter_map(|other| Some((other, columns[other].date.as_ref()?))) {
            let gaps: Vec<f64> = rows.iter().filter_map(|row| Some(row[at]? - row[other]?)).collect();
            if gaps.len() >= ORDERED_ROWS {
                after.extend(gaps.iter().all(|&gap| gap >= 0.0).then_some(other));
                before.extend(gaps.iter().all(|&gap| gap <= 0.0).then_some(other));
            }
            let is_measurable = gaps.len() == moments.len() && other_date.step_days() >= date.step_days();
            if is_measurable && variance(&gaps) < least_variance {
                (least_variance, since) = (variance(&gaps), Some(other));
            }
        }
        let tally = Tally::new(moments, crowd_rows);
        let bounds =
            tally.quantiles(tally.rows.min(2), usize::MAX).into_iter().map(|bound| date.nearest(bound)).collect();
        Some(Self { since, after, before, bounds })
    }

    /// The number that is coded for a date.
    pub fn measure(&self, moment: f64, date: &DateFormat, row: &Row) -> Option<f64> {
        Some(date.nearest(moment - self.origin(row)?))
    }

    /// The date of a [`measure`](Self::measure), unless it could not be real beside the row's earlier columns.
    pub fn moment(&self, measure: f64, date: &DateFormat, row: &Row) -> Option<f64> {
        let moment = date.nearest(measure + self.origin(row)?);
        let other = |&column: &usize| row.get(column).copied().flatten();
        let is_ordered = self.after.iter().filter_map(other).all(|earlier| earlier <= moment)
            && self.before.iter().filter_map(other).all(|later| moment <= later);
        // The dates of a tiny table are drawn in to one point, which no sum could be held to.
        let is_beyond = matches!(self.bounds[..], [first, last] if first < last && !(first..=last).contains(&moment));
        (is_ordered && !(is_beyond && self.since.is_some())).then_some(moment)
    }

    fn origin(&self, row: &Row) -> Option<f64> {
        self.since.map_or(Some(0.0), |column| row.get(column).copied().flatten())
    }
}

fn variance(values: &[f64]) -> f64 {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64
}
