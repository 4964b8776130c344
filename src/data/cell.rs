//! Cells and names as people and spreadsheets write them.

use unicode_normalization::UnicodeNormalization;

const MISSING: [&str; 17] =
    ["", "na", "nan", "-nan", "n.a.", "\\n", "--", "---", "n/a", "#n/a", "<na>", "null", "none", "nil", "?", "-", "."];
/// Each pair of words for false and true.
const TRUTHS: [[&str; 2]; 4] = [["false", "true"], ["no", "yes"], ["f", "t"], ["n", "y"]];
/// A message lists so many items, and counts the rest.
const LISTED: usize = 8;

/// A finite number, with a point or a comma as its decimal mark.
pub fn number(cell: &str) -> Option<f64> {
    let plain = cell.parse().ok().or_else(|| cell.replacen(',', ".", 1).replace('\u{2212}', "-").parse().ok());
    plain.filter(|number: &f64| number.is_finite())
}

pub fn is_number(cell: &str) -> bool {
    number(cell).is_some()
}

pub fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|mark| mark.eq_ignore_ascii_case(cell))
}

/// Whether a word says true, and the index of its pair of words.
pub fn truth(cell: &str) -> Option<(bool, usize)> {
    TRUTHS.as_flattened().iter().position(|word| word.eq_ignore_ascii_case(cell)).map(|at| (at % 2 == 1, at / 2))
}

/// A number, or 1 and 0 for true and false.
pub fn value(cell: &str) -> Option<f64> {
    number(cell).or_else(|| truth(cell).map(|(is_true, _)| f64::from(is_true)))
}

/// Whether the one mark between these digits may be a thousands separator, as in `1,234`.
pub fn may_be_thousands(before: &str, after: &str) -> bool {
    after.len() == 3 && (1..=3).contains(&before.len()) && !before.starts_with('0')
}

/// Unicode's NFKC form. A name can be typed in several ways that look alike, and these must compare as equal.
pub fn normal_form(name: &str) -> String {
    if name.is_ascii() { name.into() } else { name.nfkc().collect() }
}

/// A category under one spelling. A missing one is the empty name.
pub fn category(cell: &str) -> String {
    if is_missing(cell) && !cell.eq_ignore_ascii_case("none") { String::new() } else { normal_form(cell) }
}

/// One spelling for each number, so that `1`, `1.0` and `1e0` are one class.
pub fn label_of(number: f64) -> String {
    (number + 0.0).to_string()
}

/// One spelling for the ways in which a name is typed. NumPy puts `#` before a header, and pandas writes 2000 as `2000.0`.
pub fn fold(name: &str) -> String {
    let name = name.trim_start_matches('#').trim();
    let number = number(name).filter(|number| number.abs() < 1e15);
    number.map_or_else(|| normal_form(name).to_lowercase(), label_of)
}

/// The first few of these items, and how many more there are.
pub fn listing(items: impl IntoIterator<Item = String>) -> String {
    let mut items = items.into_iter();
    let first = items.by_ref().take(LISTED).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => first,
        rest => format!("{first} and {rest} more"),
    }
}
