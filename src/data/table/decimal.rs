//! Whether a table's plain numbers agree on their decimal mark.

use crate::data::{Cause, cell};

/// Whether a plain number's mark is a comma, and whether it can only be a decimal mark.
fn mark(cell: &str) -> Option<(bool, bool)> {
    let (whole, fraction) = cell.split_once([',', '.'])?;
    let is_decimal = !cell::may_be_thousands(whole.trim_start_matches(['-', '+', '\u{2212}']), fraction);
    Some((cell.as_bytes()[whole.len()] == b',', is_decimal))
}

/// The marks in the plain numbers of one column. Each pair has the point first, and then the comma.
#[derive(Default)]
pub struct ColumnMarks {
    is_seen: [bool; 2],
    is_decimal: [bool; 2],
}

impl ColumnMarks {
    pub fn note(&mut self, number: &str) {
        if let Some((is_comma, is_decimal)) = mark(number) {
            self.is_seen[usize::from(is_comma)] = true;
            self.is_decimal[usize::from(is_comma)] |= is_decimal;
        }
    }

    /// Whether some cell shows that this is a decimal mark.
    pub fn proves(&self, decimal_comma: bool) -> bool {
        self.is_decimal[usize::from(decimal_comma)]
    }

    /// Whether it has only the other mark, and only where that may separate thousands.
    pub fn may_be_grouped(&self, decimal_comma: bool) -> bool {
        let (decimal, other) = (usize::from(decimal_comma), usize::from(!decimal_comma));
        self.is_seen[other] && !self.is_decimal[other] && !self.is_seen[decimal]
    }
}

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
        let Some((is_comma, is_decimal)) = mark(cell) else { return };
        // A cell with several marks says itself which is the decimal one.
        if !cell::is_number(cell) {
            return;
        }
        let first = if is_comma { &mut self.comma } else { &mut self.point };
        first.get_or_insert_with(|| format!("{cell:?} in {}", place()));
        self.is_decimal |= is_decimal;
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
