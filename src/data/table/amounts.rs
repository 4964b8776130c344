//! Whether a column's texts are amounts of one unit, and which decimal mark they use.

use super::layout::Cells;
use crate::data::{
    Cause,
    schema::amount::{AmountFormat, Parts},
};

#[derive(Default)]
pub struct AmountProfile {
    /// The texts that are an amount of any unit.
    pub amounts: usize,
    /// The spelling of the first amount.
    first: Option<AmountFormat>,
    has_currency: bool,
    /// The first text that is no amount of that unit, with its place.
    pub misfit: Option<String>,
    needs_point: bool,
    needs_comma: bool,
    /// The first amount that has another value under each decimal mark, with its place and its mark.
    first_ambiguous: Option<(String, bool)>,
}

impl AmountProfile {
    /// Notes a cell that is neither missing nor a plain number.
    pub fn note(&mut self, row: &Cells<'_>, column: usize) {
        let parts = Parts::of(row.get(column));
        let values = parts.as_ref().map(|parts| [false, true].map(|has_comma| parts.value(has_comma)));
        let (Some(parts), Some([by_point, by_comma])) = (parts, values.filter(|values| *values != [None; 2])) else {
            self.misfit.get_or_insert_with(|| row.quote(column));
            return;
        };
        self.amounts += 1;
        self.has_currency |= parts.has_currency();
        self.needs_point |= by_comma.is_none();
        self.needs_comma |= by_point.is_none();
        if by_point != by_comma {
            self.first_ambiguous.get_or_insert_with(|| (row.quote(column), parts.digits.contains(',')));
        }
        let first = self.first.get_or_insert_with(|| AmountFormat {
            prefix: parts.prefix.into(),
            suffix: parts.suffix.into(),
            has_decimal_comma: false,
        });
        if first.unit() != parts.unit() || (self.needs_point && self.needs_comma) {
            self.misfit.get_or_insert_with(|| row.quote(column));
        }
    }

    /// Whether all texts are amounts of one unit. `has_bare_numbers` says that other cells hold a number other than 0
    /// without the unit, which is safe only for money: beside `12%`, `0.5` could be half or half a percent.
    pub fn holds_amounts(&self, has_bare_numbers: bool) -> bool {
        let allows_bare = |first: &AmountFormat| self.has_currency || first.unit().is_empty();
        self.misfit.is_none() && self.first.as_ref().is_some_and(|first| !has_bare_numbers || allows_bare(first))
    }

    /// Where no cell decides the decimal mark, the table's separator and the currency do.
    pub fn format(&self, separator: u8) -> Result<Option<AmountFormat>, Cause> {
        let Some(first) = &self.first else { return Ok(None) };
        let unit = first.unit();
        let is_english = unit.contains(['$', '£', '¥', '₹']) || ["usd", "gbp", "jpy", "inr"].contains(&&*unit);
        let is_euro = ["€", "eur"].contains(&&*unit);
        let has_decimal_comma = match &self.first_ambiguous {
            _ if self.needs_point || self.needs_comma => self.needs_comma,
            None => separator == b';',
            Some(_) if is_english && separator != b';' => false,
            Some((_, true)) if separator == b';' && !self.has_currency => true,
            Some((_, false)) if separator != b';' && !is_euro => false,
            Some((cell, _)) => {
                return Err(format!(
                    "{cell}, whose mark may be a decimal mark or a thousands separator; use a decimal point, and no thousands separators"
                ));
            }
        };
        Ok(Some(AmountFormat { has_decimal_comma, ..first.clone() }))
    }
}
