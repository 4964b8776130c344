//! The centre and the scale of a column of numbers, which a few wild values do not move.

use super::privacy;

/// Statistics are taken from about so many values of a table, but from no fewer rows than [`LEAST_SAMPLED_ROWS`].
const SAMPLED_VALUES: usize = 1 << 20;
const LEAST_SAMPLED_ROWS: usize = 1024;
/// A value is an outlier if it lies so many times the range of the middle 80% beyond that range. For a normal
/// distribution, that is 11 deviations from the mean.
const FENCE: f64 = 4.0;
/// An outlier is worth a note if it lies so many deviations from the mean.
const WILD: f64 = 20.0;

/// Whether the row at `index` is among those that the statistics of a table of this size are taken from.
pub fn is_sampled(index: usize, rows: usize, columns: usize) -> bool {
    // Multiples of the golden ratio spread evenly, and do not fall into step with hours or weekdays as a stride would.
    const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;
    let wanted = (SAMPLED_VALUES / columns.max(1)).max(LEAST_SAMPLED_ROWS);
    rows <= wanted || (index as f64 * GOLDEN_RATIO).fract() * (rows as f64) < wanted as f64
}

#[derive(Clone, Copy, Debug)]
pub struct Spread {
    /// The mean of the values that are no outliers. It is rounded, so that no single value can be worked out from it.
    pub mean: f64,
    /// Their deviation, rounded likewise.
    pub deviation: f64,
    /// Outliers lie outside these bounds.
    fences: [f64; 2],
}

impl Spread {
    pub fn without_outliers(mut values: Vec<f64>) -> Self {
        values.sort_unstable_by(f64::total_cmp);
        let fences = fences(&values);
        values.retain(|value| (fences[0]..=fences[1]).contains(value));
        Self { fences, ..Self::of_all(&values) }
    }

    pub fn of_all(values: &[f64]) -> Self {
        let (mean, deviation) = mean_and_deviation(values);
        let round = |value: f64| privacy::round(value, deviation / 50.0);
        Self { mean: round(mean), deviation: round(deviation), fences: [f64::MIN, f64::MAX] }
    }

    pub fn is_wild(&self, value: f64) -> bool {
        !(self.fences[0]..=self.fences[1]).contains(&value) && (value - self.mean).abs() > WILD * self.deviation
    }
}

/// The sums are taken about the first value, so that a large offset costs no precision.
pub fn mean_and_deviation(values: &[f64]) -> (f64, f64) {
    let Some(&origin) = values.first() else { return (0.0, 0.0) };
    let count = values.len() as f64;
    let mean = origin + values.iter().map(|value| value - origin).sum::<f64>() / count;
    (mean, (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt())
}

fn fences(sorted: &[f64]) -> [f64; 2] {
    let middle = |sorted: &[f64]| [sorted[sorted.len() / 10], sorted[sorted.len() - 1 - sorted.len() / 10]];
    if sorted.first() == sorted.last() {
        return [f64::MIN, f64::MAX];
    }
    let [mut low, mut high] = middle(sorted);
    // Where most values are the same, as in a column that is mostly zero, the others give the scale.
    if low == high {
        let others: Vec<f64> = sorted.iter().copied().filter(|&value| value != low).collect();
        let [other_low, other_high] = middle(&others);
        low = low.min(other_low);
        high = high.max(other_high);
    }
    [low - FENCE * (high - low), high + FENCE * (high - low)]
}
