//! Whether a table's plain numbers agree on their decimal mark.

use crate::data::{Cause, cell};

/// Where a table's cells have used which decimal mark. `1,234` is a fraction only if the table says so.
#[derive(Default)]
pub struct DecimalMarks {
    /// The first cell with a point, and its place.
    point: Option<String>,
    /// The first cell with a comma, and its place.
    comma: Option<String>,
    /// Whether some cell's mark cannot be a thousands separator.
    is_decimal: bool,
}

impl DecimalMarks {
    pub fn note(&mut self, cell: &str, place: impl Fn() -> String) {
        if self.is_decimal && self.point.is_some() && !cell.contains(',') {
            return;
        }
        let Some((whole, fraction)) = cell.split_once([',', '.']) else { return };
        // A cell with several marks says itself which is the decimal one.
        if !cell::is_number(cell) {
            return;
        }
        let first = if cell.contains(',') { &mut self.comma } else { &mut self.point };
        first.get_or_insert_with(|| format!("{cell:?} in {}", place()));
        self.is_decimal |= !cell::may_be_thousands(whole.trim_start_matches(['-', '+', '\u{2212}']), fraction);
    }

    /// Where semicolons separate, the comma is the usual decimal mark, and elsewhere the point.
    pub fn check(self, separator: u8) -> Result<(), Cause> {
        match (self.comma, self.point, separator) {
            (Some(comma), Some(point), _) => {
                Err(format!("it has both {comma} and {point}; use one decimal mark, and no thousands separators"))
            }
            (Some(_), None, b';') => Ok(()),
            (Some(unusual), None, _) | (None, Some(unusual), b';') if !self.is_decimal => Err(format!(
                "the mark in {unusual} may be a decimal mark or a thousands separator; use commas between cells, a decimal point, and no thousands separators"
            )),
            _ => Ok(()),
        }
    }
}
