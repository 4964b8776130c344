//! Which of a table's values may be saved with a model, and what is saved in place of the others.

/// A value is common if so many rows hold it and, where a person has several rows, so many people.
pub const CROWD: usize = 5;
/// A number with many digits may be one person's even if it fills a few dozen rows.
const ROWS_OF_PRECISE_NUMBER: usize = 50;
/// Numbers with no more different values than this are like categories.
pub const FEW_VALUES: usize = 12;

/// The rows that make a value common in a table of `rows`. In a tiny one, a fifth of the rows do, but never one alone.
pub fn common_rows(rows: usize) -> usize {
    rows.div_ceil(CROWD).clamp(2, CROWD)
}

/// The code that is saved in place of a category's name. It is short, so many names share it.
pub fn code(column: &str, category: &str) -> String {
    let checksum = crc32fast::hash(format!("{column}\n{category}").as_bytes());
    // The product mixes all bits into the highest ones, so that the code is not linear in the name.
    format!("#{:06x}", checksum.wrapping_mul(0x9e37_79b1) >> 8)
}

/// The largest power of ten that is at most `tolerance`, as its exponent.
fn decade(tolerance: f64) -> i32 {
    (tolerance.log10() + 1e-9).floor() as i32
}

/// Rounds to a multiple of the largest power of ten within `tolerance`. `to_whole` is `f64::round`, `ceil` or `floor`.
fn round_by(to_whole: fn(f64) -> f64, value: f64, tolerance: f64) -> f64 {
    if !tolerance.is_normal() {
        return value;
    }
    let exponent = decade(tolerance);
    // Parsing gives the number that is nearest to the decimal, which a product would miss.
    let multiple = to_whole(value / 10f64.powi(exponent));
    format!("{multiple}e{exponent}").parse().ok().filter(|rounded: &f64| rounded.is_finite()).unwrap_or(value) + 0.0
}

/// Rounds to a multiple of the largest power of ten that is at most `tolerance`.
pub fn round(value: f64, tolerance: f64) -> f64 {
    round_by(f64::round, value, tolerance)
}

/// The number that is nearest to `value` when that is written with so many decimals.
pub fn with_decimals(value: f64, decimals: usize) -> f64 {
    // Adding zero turns −0 into 0.
    format!("{value:.*}", decimals.min(400)).parse::<f64>().unwrap_or(value) + 0.0
}

fn has_digits(value: f64, digits: i32) -> bool {
    round(value, value.abs() / 10f64.powi(digits - 1)) == value
}

/// The different values of a column of numbers in ascending order, each with its number of rows.
pub struct Tally {
    pub values: Vec<(f64, usize)>,
    pub rows: usize,
    /// So many rows are sure to belong to several people.
    pub crowd_rows: usize,
    /// The most that a value is rounded by where too few rows show its scale.
    coarsest: f64,
}

impl Tally {
    /// `crowd_rows` is that of the table's schema.
    pub fn new(mut values: Vec<f64>, crowd_rows: usize) -> Self {
        values.sort_unstable_by(f64::total_cmp);
        Self {
            values: values.chunk_by(|left, right| left == right).map(|run| (run[0], run.len())).collect(),
            rows: values.len(),
            crowd_rows: crowd_rows.max(common_rows(values.len())),
            coarsest: f64::INFINITY,
        }
    }

    /// For days since 1970, whose leading digit would be decades off.
    pub fn of_dates(self) -> Self {
        Self { coarsest: 100.0, ..self }
    }

    /// The indices of the common values, if the column has few different ones and those fill most rows. Such values are
    /// codes, grades or prices, and may be saved however many digits they have.
    pub fn few_values(&self) -> Option<Vec<usize>> {
        let common = Vec::from_iter((0..self.values.len()).filter(|&index| self.is_common(index)));
        let rows: usize = common.iter().map(|&index| self.values[index].1).sum();
        (self.values.len() <= FEW_VALUES && 4 * rows >= 3 * self.rows).then_some(common)
    }

    /// The value of the middle row, to one digit unless it may be exact.
    fn middle(&self) -> f64 {
        let mut rows = 0;
        let is_reached = |&(_, count): &(f64, usize)| {
            rows += count;
            2 * rows >= self.rows
        };
        let index = self.values.iter().position(is_reached).unwrap_or(0);
        let value = self.values[index].0;
        if self.may_be_exact(index) { value } else { round(value, value.abs().min(self.coarsest)) }
    }

    /// Whether so many rows hold the value at `index` that it says nothing about one person.
    pub fn is_common(&self, index: usize) -> bool {
        let (value, rows) = self.values[index];
        rows >= self.crowd_rows || (rows >= CROWD && has_digits(value, 1))
    }

    /// The most decimals that any value has.
    pub fn decimals(&self) -> usize {
        let decimals = |value: f64| value.to_string().split_once('.').map_or(0, |(_, fraction)| fraction.len());
        self.values.iter().map(|&(value, _)| decimals(value)).max().unwrap_or(0)
    }

    /// Whether the value at `index` may be saved as it is.
    pub fn may_be_exact(&self, index: usize) -> bool {
        let (value, rows) = self.values[index];
        self.is_common(index) && (rows >= ROWS_OF_PRECISE_NUMBER || CROWD * rows >= self.rows || has_digits(value, 3))
    }

    /// The first of these indices, from one end of the values, that is common or has a few rows beyond it.
    fn end_of_tail(&self, mut indices: impl Iterator<Item = usize>) -> Option<usize> {
        let tail_rows = self.crowd_rows.min(self.rows / 10).max(common_rows(self.rows) - 1);
        let mut beyond = 0;
        indices.find(|&index| {
            let is_inside = beyond >= tail_rows || self.may_be_exact(index);
            beyond += self.values[index].1;
            is_inside
        })
    }

    /// The values at these indices, in ascending order and fit to be saved: a value of a few rows is rounded to about
    /// the distance between its neighbours, and the extremes are drawn in.
    pub fn rounded(&self, indices: impl Iterator<Item = usize>) -> Vec<f64> {
        let count = self.values.len();
        let bounds = self.end_of_tail(0..count).zip(self.end_of_tail((0..count).rev()));
        let bounds = bounds.filter(|(first, last)| first < last);
        let rounded = |index: usize| {
            let Some((first, last)) = bounds else { return self.middle() };
            let index = index.clamp(first, last);
            let value = self.values[index].0;
            if self.may_be_exact(index) {
                return value;
            }
            let (below, above) = (index.saturating_sub(2).max(first), (index + 2).min(last));
            let (least, most) = (self.values[first].0, self.values[last].0);
            let gap = (self.values[above].0 - self.values[below].0) / (above - below) as f64;
            let tolerance = (3.0 * gap).min(most - least);
            match round(value, tolerance) {
                nearest if nearest < least => round_by(f64::ceil, value, tolerance),
                nearest if nearest > most => round_by(f64::floor, value, tolerance),
                nearest => nearest,
            }
        };
        let mut values: Vec<f64> = indices.map(rounded).collect();
        values.sort_unstable_by(f64::total_cmp);
        values
    }

    /// `count` [rounded](Self::rounded) quantiles from the least value to the greatest, evenly spaced in rank. No value
    /// counts as more than `most_rows` rows.
    pub fn quantiles(&self, count: usize, most_rows: usize) -> Vec<f64> {
        let mut total = 0;
        let mut ends = Vec::with_capacity(self.values.len());
        for &(_, rows) in &self.values {
            total += rows.min(most_rows);
            ends.push(total);
        }
        let steps = count.saturating_sub(1).max(1);
        let rank = |step: usize| (step * (total - 1) + steps / 2) / steps;
        self.rounded((0..count).map(|step| ends.partition_point(|&end| end <= rank(step))))
    }
}
