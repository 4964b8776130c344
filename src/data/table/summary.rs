//! Rows of totals and averages, by their titles.

use std::collections::BTreeMap;

use super::layout::Cells;
use crate::data::Cause;

const TITLES: [&str; 10] =
    ["total", "totals", "grand total", "subtotal", "sum", "mean", "average", "avg", "median", "all"];
/// Statistics stand in the first row, or among so many at the end.
const LAST_ROWS: usize = 5;

pub fn title(cell: &str) -> Option<&'static str> {
    TITLES.into_iter().find(|title| title.eq_ignore_ascii_case(cell.trim_end_matches(['.', ':'])))
}

struct Titled {
    row: usize,
    place: String,
    /// Whether no other row has this title.
    is_alone: bool,
}

/// The rows whose first filled cell is such a title.
#[derive(Default)]
pub struct Summaries {
    /// The first row with each title in each column.
    found: BTreeMap<(&'static str, usize), Titled>,
    rows: usize,
}

impl Summaries {
    pub fn note(&mut self, row: &Cells<'_>, columns: usize) {
        let first = (0..columns).find(|&column| !row.get(column).is_empty()).unwrap_or(0);
        if let Some(title) = title(row.get(first)) {
            let entry = self.found.entry((title, first)).and_modify(|titled| titled.is_alone = false);
            entry.or_insert_with(|| Titled { row: self.rows, place: row.quote(first), is_alone: true });
        }
        self.rows += 1;
    }

    /// `is_category` says whether a title is known to be an ordinary value of a column.
    pub fn check(self, is_category: impl Fn(&str, usize) -> bool) -> Result<(), Cause> {
        for ((title, column), Titled { row, place, is_alone }) in self.found {
            let is_at_edge = row == 0 || row + LAST_ROWS >= self.rows;
            if (title == "subtotal" || is_alone && is_at_edge) && !is_category(title, column) {
                return Err(format!(
                    "{place}, which looks like the title of a row that is no sample; remove the row, or give the column to `categorical`"
                ));
            }
        }
        Ok(())
    }
}
