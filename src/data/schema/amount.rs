//! Numbers with a unit, a currency or thousands separators, such as `USD 121`, `$1,200.50` and `12 kg`.

use serde::{Deserialize, Serialize};

use crate::data::cell;

const CURRENCY_SIGNS: &str = "$€£¥₹₩₽₺₪₫₴₦₱฿¢";
const CURRENCY_NAMES: &str = "AED ARS AUD BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP HKD HUF IDR ILS INR JPY KES KRW \
    MXN MYR NGN NOK NZD PHP PKR PLN RMB RON RUB SAR SEK SGD THB TRY TWD UAH USD VND ZAR Fr kr Kč RM Rp Rs zł";
/// A longer text after a number is no unit.
const UNIT_LENGTH: usize = 10;
const MINUS_SIGNS: [char; 2] = ['-', '\u{2212}'];

/// Whether the character separates thousands wherever it stands among digits.
fn is_gap(character: char) -> bool {
    character.is_whitespace() || ['\'', '’'].contains(&character)
}

/// A cell cut into its number and what stands around that.
pub struct Parts<'a> {
    is_negative: bool,
    pub prefix: &'a str,
    /// With their decimal mark and thousands separators.
    pub digits: &'a str,
    pub suffix: &'a str,
}

impl<'a> Parts<'a> {
    pub fn of(cell: &'a str) -> Option<Self> {
        // Accountants put a negative amount in brackets.
        let bracketed = cell.strip_prefix('(').and_then(|inner| inner.strip_suffix(')'));
        let negated = bracketed.or_else(|| cell.strip_prefix(MINUS_SIGNS));
        let text = negated.unwrap_or(cell).trim_start_matches('+');
        let start = text.find(|character: char| character.is_ascii_digit())?;
        let (prefix, rest) = text.split_at(start);
        // In `.5 kg` the point belongs to the number, and in `Rs.5` to the currency.
        let is_fraction = prefix.strip_suffix('.').is_some_and(|before| !before.ends_with(char::is_alphabetic));
        let (prefix, rest) = if is_fraction { text.split_at(start - 1) } else { (prefix, rest) };
        let is_numeric = |character: char| character.is_ascii_digit() || ",.".contains(character) || is_gap(character);
        let numeric = &rest[..rest.find(|character: char| !is_numeric(character)).unwrap_or(rest.len())];
        let (digits, suffix) = rest.split_at(numeric.trim_end_matches(|last: char| !last.is_ascii_digit()).len());
        let signless = prefix.strip_suffix(MINUS_SIGNS);
        let is_negative = negated.is_some() || signless.is_some();
        let parts = Self { is_negative, prefix: signless.unwrap_or(prefix), digits, suffix };

        // A unit may end in a power, as `m2` does.
        let unit = suffix.trim_start().trim_end_matches(['2', '3']);
        let is_unit = unit.chars().count() <= UNIT_LENGTH
            && !unit.contains(|character: char| character.is_ascii_digit())
            && !unit.starts_with(['-', '+', ':', '.', ',', '_', '@']);
        // Letters before a number make a code, as in `A12`, unless they are a currency.
        (is_unit && (parts.prefix.is_empty() || is_currency(parts.prefix))).then_some(parts)
    }

    pub fn unit(&self) -> String {
        unit(self.prefix, self.suffix)
    }

    pub fn has_currency(&self) -> bool {
        is_currency(self.prefix) || is_currency(self.suffix)
    }

    /// Its value under this decimal mark, if every other mark then stands between thousands.
    pub fn value(&self, has_decimal_comma: bool) -> Option<f64> {
        let (decimal, thousands) = if has_decimal_comma { (',', '.') } else { ('.', ',') };
        let (whole, fraction) = self.digits.split_once(decimal).unwrap_or((self.digits, "0"));
        let groups: Vec<&str> = whole.split(|character: char| character == thousands || is_gap(character)).collect();
        if let [first, ref between @ .., last] = groups[..] {
            // India groups by two digits above the thousands.
            let are_groups = between.iter().all(|group| [2, 3].contains(&group.len()));
            if !are_groups || !cell::may_be_thousands(first, last) {
                return None;
            }
        }
        let size = format!("0{}.{fraction}", groups.concat()).parse().ok().filter(|size: &f64| size.is_finite())?;
        Some(if self.is_negative { -size } else { size })
    }
}

/// A number without a unit whose thousands are separated in a way that has one reading only, such as `1,234.5`.
pub fn grouped_number(cell: &str) -> Option<f64> {
    let parts = Parts::of(cell).filter(|parts| parts.unit().is_empty())?;
    match [false, true].map(|has_decimal_comma| parts.value(has_decimal_comma)) {
        [Some(by_point), Some(by_comma)] => (by_point == by_comma).then_some(by_point),
        [by_point, by_comma] => by_point.or(by_comma),
    }
}

fn is_currency(text: &str) -> bool {
    let text = text.trim().trim_end_matches('.');
    let has_sign = text.chars().count() <= 3 && text.contains(|character: char| CURRENCY_SIGNS.contains(character));
    has_sign || CURRENCY_NAMES.split_whitespace().any(|name| name.eq_ignore_ascii_case(text))
}

/// One spelling for a unit, wherever it stands: `1 year` and `2 years` have the same.
fn unit(prefix: &str, suffix: &str) -> String {
    let unit = cell::normal_form(&format!("{}{}", prefix.trim(), suffix.trim()));
    let unit = unit.trim_end_matches('.');
    // Case tells short units apart, such as mW and MW.
    if unit.chars().count() > 2 { unit.to_lowercase().trim_end_matches('s').into() } else { unit.into() }
}

/// How a column's amounts are spelled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AmountFormat {
    pub prefix: String,
    pub suffix: String,
    pub has_decimal_comma: bool,
}

impl AmountFormat {
    pub fn unit(&self) -> String {
        unit(&self.prefix, &self.suffix)
    }

    /// The unit as the table writes it.
    pub fn written_unit(&self) -> String {
        format!("{}{}", self.prefix.trim(), self.suffix.trim())
    }

    /// The cell may lack the unit, but may not have another.
    pub fn read(&self, cell: &str) -> Option<f64> {
        let parts = Parts::of(cell).filter(|parts| [self.unit(), String::new()].contains(&parts.unit()));
        parts.and_then(|parts| parts.value(self.has_decimal_comma)).or_else(|| cell::number(cell))
    }

    pub fn write(&self, value: f64) -> String {
        let sign = if value < 0.0 { "-" } else { "" };
        let digits = value.abs().to_string().replace('.', if self.has_decimal_comma { "," } else { "." });
        format!("{sign}{}{digits}{}", self.prefix, self.suffix)
    }
}
