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
    /// Some comma cannot have been a thousands separator.
    comma_is_decimal: bool,
}

impl Marks {
    pub fn note(&mut self, cell: &str, place: impl Fn() -> String) {
        let example = || format!("{cell:?} in {}", place());
        if let Some((whole, fraction)) = cell.split_once(',') {
            self.comma.get_or_insert_with(example);
            let whole = whole.trim_start_matches(['-', '+', '\u{2212}']);
            self.comma_is_decimal |= fraction.len() != 3 || !(1..=3).contains(&whole.len()) || whole.starts_with('0');
        } else if self.point.is_none() && cell.contains('.') {
            self.point = Some(example());
        }
    }

    pub fn check(self, delimiter: u8) -> Result<(), Cause> {
        match (self.comma, self.point) {
            (Some(comma), Some(point)) => {
                Err(format!("it has both {comma} and {point}; use one decimal mark, and no thousands separators"))
            }
            (Some(comma), None) if !self.comma_is_decimal && delimiter != b';' => Err(format!(
                "the comma of {comma} may be a decimal mark or a thousands separator; use a decimal point, and no thousands separators"
            )),
            _ => Ok(()),
        }
    }
}
