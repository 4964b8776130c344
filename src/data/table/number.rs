//! Numbers as people and spreadsheets write them.

use crate::data::Cause;

/// A finite number, with a point or a comma as its decimal mark.
pub fn parse(cell: &str) -> Option<f64> {
    let plain = cell.parse().ok().or_else(|| cell.replacen(',', ".", 1).replace('\u{2212}', "-").parse().ok());
    plain.filter(|number: &f64| number.is_finite())
}

/// Where a table's cells have used which decimal mark. `1,234` is a fraction only if the table says so.
#[derive(Default)]
pub struct Marks {
    point: Option<String>,
    comma: Option<String>,
    /// Some mark cannot have been a thousands separator.
    is_decimal: bool,
}

impl Marks {
    pub fn note(&mut self, cell: &str, place: impl Fn() -> String) {
        let Some((whole, fraction)) = cell.split_once([',', '.']) else { return };
        let first = if cell.contains(',') { &mut self.comma } else { &mut self.point };
        first.get_or_insert_with(|| format!("{cell:?} in {}", place()));
        let whole = whole.trim_start_matches(['-', '+', '\u{2212}']);
        self.is_decimal |= fraction.len() != 3 || !(1..=3).contains(&whole.len()) || whole.starts_with('0');
    }

    /// Where semicolons separate, the comma is the usual decimal mark, and elsewhere the point.
    pub fn check(self, delimiter: u8) -> Result<(), Cause> {
        match (self.comma, self.point, delimiter) {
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
