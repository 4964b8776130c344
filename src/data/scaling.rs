//! How a table's features and targets are scaled for a network.

use super::{
    ColumnKind, Schema,
    privacy::Tally,
    spread::{self, Spread, mean_and_deviation},
};
use crate::batch::{Embedding, Samples, Standardizer};

/// An embedding cuts a column into at most so many pieces.
const PIECES: usize = 24;
/// Embeddings are added only if there are so many training rows for each of their features. With fewer, a network
/// learns the rows by heart.
const ROWS_PER_PIECE: usize = 32;
/// Positive targets are learned on a log scale if they are more skewed than this, and their logarithms less.
const SKEWED: f64 = 1.0;

/// The raw values of each feature, in all rows or in a sample of them.
fn columns(samples: &Samples) -> Vec<Vec<f64>> {
    let mut columns = Vec::new();
    for index in (0..samples.count()).filter(|&index| spread::is_sampled(index, samples.count(), samples.width())) {
        let row = samples.get_raw(index).map_or(Vec::new(), |row| row.to_vec());
        columns.resize(row.len(), Vec::new());
        for (column, value) in columns.iter_mut().zip(row) {
            column.push(value);
        }
    }
    columns
}

/// The mean of a feature, and the deviation that it is divided by.
fn scale(values: Vec<f64>) -> (f64, f64) {
    let is_indicator = values.iter().all(|&value| value == 0.0 || value == 1.0);
    let Spread { mean, deviation, .. } = Spread::without_outliers(values);
    // Divided by its deviation, the indicator of a rare category would drown all other features.
    (mean, if is_indicator { 1.0 } else { deviation })
}

/// Scales each feature by its mean and deviation without outliers, and clips it softly.
pub fn of_features(train: &Samples) -> Standardizer {
    Standardizer::from_moments(columns(train).into_iter().map(scale)).with_clipping()
}

/// Piecewise-linear embeddings of the columns of numbers and dates, if there are enough rows to learn from them.
pub fn embeddings(train: &Samples, schema: &Schema) -> Vec<Embedding> {
    let mut columns = columns(train);
    let mut embeddings = Vec::new();
    for (feature, _) in schema.features().filter(|(_, column)| column.kind != ColumnKind::Category) {
        let Some(values) = columns.get_mut(feature).map(std::mem::take) else { continue };
        let tally = Tally::new(values, schema.crowd_rows.unwrap_or_default());
        let mut knots = if tally.values.len() <= PIECES + 1 {
            tally.rounded(0..tally.values.len())
        } else {
            // A value that fills most rows, as 0 often does, would take all the knots.
            tally.quantiles(PIECES + 1, tally.rows.div_ceil(4 * PIECES))
        };
        knots.dedup();
        if knots.len() > 2 {
            embeddings.push(Embedding { feature, knots });
        }
    }
    let pieces: usize = embeddings.iter().map(Embedding::width).sum();
    if pieces * ROWS_PER_PIECE <= train.count() { embeddings } else { Vec::new() }
}

/// Scales each target by its mean and deviation, or a skewed positive one by those of its logarithm.
pub fn of_targets(targets: &Samples) -> Standardizer {
    let rows: Vec<Vec<f64>> = (0..).map_while(|index| targets.get_raw(index)).map(|row| row.to_vec()).collect();
    let (mut moments, mut logarithmic) = (Vec::new(), Vec::new());
    for target in 0..targets.width() {
        let mut values: Vec<f64> = rows.iter().map(|row| row[target]).collect();
        if values.iter().all(|&value| value > 0.0) {
            let logarithms: Vec<f64> = values.iter().map(|value| value.ln()).collect();
            if skewness(&values) > SKEWED.max(skewness(&logarithms).abs()) {
                logarithmic.push(target);
                values = logarithms;
            }
        }
        let Spread { mean, deviation, .. } = Spread::of_all(&values);
        moments.push((mean, deviation));
    }
    Standardizer::from_moments(moments).with_logarithms(logarithmic)
}

fn skewness(values: &[f64]) -> f64 {
    let (mean, deviation) = mean_and_deviation(values);
    if deviation == 0.0 {
        return 0.0;
    }
    values.iter().map(|value| ((value - mean) / deviation).powi(3)).sum::<f64>() / values.len() as f64
}
