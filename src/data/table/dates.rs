//! Whether a column holds dates, and whether their day or their month comes first.

use super::layout::Cells;
use crate::data::{
    Cause,
    schema::date::{DAY_SECONDS, DateFormat, DateOrder, Moment},
};

/// A column that starts with so many cells that are no dates is not searched any further.
const TRIED_CELLS: usize = 20;

/// The moments of a column under one order of day and month.
#[derive(Default)]
struct Interpretation {
    /// The first cell that only the other order can read, with its place.
    misfit: Option<String>,
    extremes: Option<[i64; 2]>,
    /// The longest pattern, which has a time of day if any cell has.
    pattern: String,
}

#[derive(Default)]
pub struct DateProfile {
    pub dates: usize,
    others: usize,
    /// The first cell that is no date, with its place.
    first_other: Option<String>,
    day_first: Interpretation,
    month_first: Interpretation,
    /// The first cell that means another day under each order, with its place.
    first_ambiguous: Option<String>,
    /// The greatest common divisor of the times of day, in seconds.
    step: i64,
}

fn greatest_common_divisor(left: i64, right: i64) -> i64 {
    if right == 0 { left } else { greatest_common_divisor(right, left % right) }
}

impl DateProfile {
    /// Notes a cell that is not missing.
    pub fn note(&mut self, row: &Cells<'_>, column: usize) {
        if self.others >= self.dates + TRIED_CELLS {
            self.others += 1;
            return;
        }
        let moments =
            [DateOrder::DayFirst, DateOrder::MonthFirst].map(|order| Moment::parse(row.get(column), Some(order)));
        let Some(moment) = moments.iter().flatten().next() else {
            self.others += 1;
            self.first_other.get_or_insert_with(|| row.quote(column));
            return;
        };
        self.dates += 1;
        self.step = greatest_common_divisor(self.step, moment.seconds.rem_euclid(DAY_SECONDS));
        if matches!(&moments, [Some(one), Some(other)] if one.seconds != other.seconds) {
            self.first_ambiguous.get_or_insert_with(|| row.quote(column));
        }
        for (moment, interpretation) in moments.into_iter().zip([&mut self.day_first, &mut self.month_first]) {
            let Some(Moment { seconds, pattern }) = moment else {
                interpretation.misfit.get_or_insert_with(|| row.quote(column));
                continue;
            };
            let [first, last] = interpretation.extremes.unwrap_or([seconds; 2]);
            interpretation.extremes = Some([first.min(seconds), last.max(seconds)]);
            // Of `%b` and `%B`, the long name is the one that some cell needs.
            if pattern.len() > interpretation.pattern.len() || pattern.contains("%B") {
                interpretation.pattern = pattern;
            }
        }
    }

    /// Whether most cells are dates.
    pub fn holds_dates(&self) -> bool {
        self.dates > self.others
    }

    /// The order that the cells decide on, or else `fallback`. It is `None` if no cell depends on it.
    pub fn order(&self, fallback: Option<DateOrder>) -> Result<Option<DateOrder>, Cause> {
        match (&self.day_first.misfit, &self.month_first.misfit, &self.first_ambiguous) {
            (Some(month_first), Some(day_first), _) => Err(format!(
                "{day_first}, with the day first, but {month_first}, with the month first; write all dates in one order"
            )),
            (None, Some(_), _) => Ok(Some(DateOrder::DayFirst)),
            (Some(_), None, _) => Ok(Some(DateOrder::MonthFirst)),
            (None, None, Some(cell)) if fallback.is_none() => Err(format!(
                "{cell}, and no cell shows whether the day or the month comes first; say which with `--dates day-first` or `--dates month-first` (in code, `Loader::with_date_order`)"
            )),
            (None, None, _) => Ok(fallback),
        }
    }

    pub fn format(&self, fallback: Option<DateOrder>) -> Result<DateFormat, Cause> {
        if let Some(cell) = &self.first_other {
            return Err(format!(
                "{cell}, which is not a date; mend it, or give the column to `categorical` or `ignore`"
            ));
        }
        let order = self.order(fallback)?;
        let chosen = if order == Some(DateOrder::MonthFirst) { &self.month_first } else { &self.day_first };
        let [first, last] = chosen.extremes.unwrap_or_default();
        let step = greatest_common_divisor(DAY_SECONDS, self.step);
        Ok(DateFormat::new(chosen.pattern.clone(), order, step, last - first))
    }
}
