//! Which character separates a table's cells.

use super::rows::{Row, most_common, rows};
use crate::data::{Cause, cell::is_number, source::Source};

/// In order of preference: where semicolons separate, commas are decimal marks.
const SEPARATORS: [u8; 5] = *b"\t;,| ";
/// The layout is inferred from so many rows, or from fewer that have so many cells.
const PROBED_ROWS: usize = 200;
const PROBED_CELLS: usize = 200_000;

/// A table's first rows, as one separator cuts them.
pub struct Probe {
    pub separator: u8,
    pub rows: Vec<Row>,
    /// The most common number of cells.
    width: usize,
    /// The rows that have that number.
    regular: usize,
}

impl Probe {
    /// Without a `separator`, it takes the first that cuts most rows into the same number of cells, unless that one only
    /// cuts inside the cells of another.
    pub fn take(source: &mut Source, separator: Option<char>) -> Result<Self, Cause> {
        if let Some(separator) = separator {
            if !separator.is_ascii() || separator.is_alphanumeric() || "\"\n\r\0".contains(separator) {
                return Err(format!("{separator:?} cannot separate its cells; name a tab, a space or an ASCII sign"));
            }
            return Self::with(source, separator as u8);
        }
        let mut best: Option<Self> = None;
        for separator in SEPARATORS {
            // Spaces stand in any text, so they separate only where nothing else does.
            if separator == b' ' && best.is_some() {
                break;
            }
            let probe = Self::with(source, separator)?;
            let is_table = probe.width > 1 && 2 * probe.regular >= probe.rows.len();
            if is_table && best.as_ref().is_none_or(|best| probe.is_better_than(best)) {
                best = Some(probe);
            }
        }
        best.map_or_else(|| Self::with(source, b','), Ok)
    }

    fn with(source: &mut Source, separator: u8) -> Result<Self, Cause> {
        let (mut first_rows, mut cells) = (Vec::new(), 0);
        for row in rows(source, separator)?.take(PROBED_ROWS) {
            let row = row?;
            cells += row.len().max(row.bytes() / 16);
            first_rows.push(row);
            if cells > PROBED_CELLS && first_rows.len() >= PROBED_ROWS / 10 {
                break;
            }
        }
        let (width, regular) = most_common(first_rows.iter().filter(|row| !row.is_torn()).map(Row::len));
        Ok(Self { separator, rows: first_rows, width, regular })
    }

    fn numbers(&self) -> impl Iterator<Item = &str> {
        self.rows.iter().flat_map(Row::cells).filter(|cell| is_number(cell))
    }

    /// Whether the `preferred` separator stands inside this one's cells, as `;` does in `0.5,red;blue,yes`. This one then
    /// cuts the header too, or it alone finds numbers.
    fn is_better_than(&self, preferred: &Self) -> bool {
        let cuts_header = self.regular > preferred.regular && !preferred.numbers().any(|number| number.contains(','));
        let finds_numbers = preferred.numbers().next().is_none() && self.numbers().next().is_some();
        // A header that only the preferred separator cuts shows that it is the right one.
        self.regular >= preferred.regular && (cuts_header || finds_numbers)
    }
}
