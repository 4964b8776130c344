//! A table's rows as one level for each column, which a population learns by likelihood, and levels as rows again.

mod dates;
mod scale;

use serde::{Deserialize, Serialize};

use super::{
    Column, ColumnKind, Schema, Split,
    privacy::{Tally, common_rows},
};
use crate::{Result, batch::Samples, support::error::check_shape};
use dates::{Row, Timing};
use scale::Scale;

/// A category is a level. So is a common number, a range of rarer ones, and a missing cell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LevelCodec {
    columns: Vec<Leveled>,
    /// So many rows are sure to belong to several people.
    pub crowd_rows: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Leveled {
    column: Column,
    /// The levels of a column that holds no categories. One more stands for a missing cell, if the column has any.
    scale: Scale,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    timing: Option<Timing>,
}

impl LevelCodec {
    /// Learns from the training rows of a table that has not been standardised.
    pub fn new(table: &Split) -> Result<Self> {
        let (schema, samples) = table.raw_table()?;
        let rows: Vec<Vec<Option<f64>>> = samples.iter().map(|sample| schema.values(&sample.to_vec())).collect();
        let crowd_rows = schema.crowd_rows.unwrap_or_default().max(common_rows(rows.len()));
        let columns: Vec<&Column> = schema.features().map(|(_, column)| column).collect();
        let level = |(at, &column): (usize, &&Column)| {
            let timing = Timing::new(at, &columns, &rows, crowd_rows);
            let leveled = Leveled { column: column.clone(), scale: Scale::default(), timing };
            let tally = || Tally::new(rows.iter().filter_map(|row| leveled.measure(at, row)).collect(), crowd_rows);
            let scale = match (column.kind, &column.date) {
                (ColumnKind::Category, _) => Scale::default(),
                (ColumnKind::Boolean, _) => Scale::of_truths(),
                (_, Some(date)) => Scale::new(&tally()).with_step(date.step_days()),
                _ => Scale::new(&tally()),
            };
            Leveled { scale, ..leveled }
        };
        Ok(Self { columns: columns.iter().enumerate().map(level).collect(), crowd_rows })
    }

    /// The columns that it codes, as a schema of features alone.
    pub fn schema(&self) -> Schema {
        Schema::new(self.columns.iter().map(|leveled| leveled.column.clone()).collect())
    }

    /// For each column, whether each of its levels is a range of numbers.
    pub fn ranges(&self) -> Vec<Vec<bool>> {
        let of = |Leveled { column, scale, .. }: &Leveled| {
            let others = column.categories.len() + usize::from(column.is_flagged);
            scale.ranges().chain(std::iter::repeat_n(false, others)).collect()
        };
        self.columns.iter().map(of).collect()
    }

    pub fn encode(&self, rows: &Samples) -> Result<Samples> {
        let schema = self.schema();
        check_shape("a row", &[schema.width()], &[rows.width()])?;
        let mut levels = Vec::with_capacity(rows.count() * self.columns.len());
        for row in rows.iter().map(|sample| schema.values(&sample.to_vec())) {
            levels.extend(self.columns.iter().enumerate().map(|(at, leveled)| match leveled.measure(at, &row) {
                Some(index) if leveled.column.kind == ColumnKind::Category => index as f32,
                Some(value) => leveled.scale.level(value) as f32,
                None => leveled.scale.count() as f32,
            }));
        }
        Samples::new(levels, &[self.columns.len()])
    }

    /// The features of the rows that `codes` stand for, laid end to end. A code is a level plus a fraction, which picks a
    /// number within the level. Rows whose dates could not be real are left out.
    pub fn decode(&self, codes: &[f64]) -> Vec<f64> {
        let mut features = Vec::new();
        for row in codes.chunks_exact(self.columns.len().max(1)).filter_map(|codes| self.values(codes)) {
            for (Leveled { column, .. }, value) in self.columns.iter().zip(row) {
                match value {
                    Some(index) if column.kind == ColumnKind::Category => {
                        column.push_category(index as usize, &mut features)
                    }
                    _ => column.push_features(value, &mut features),
                }
            }
        }
        features
    }

    fn values(&self, codes: &[f64]) -> Option<Vec<Option<f64>>> {
        let mut row = Vec::with_capacity(codes.len());
        for (Leveled { column, scale, timing }, &code) in self.columns.iter().zip(codes) {
            let value = if column.kind == ColumnKind::Category { Some(code.floor()) } else { scale.number(code) };
            row.push(match (value, timing.as_ref().zip(column.date.as_ref())) {
                (Some(measure), Some((timing, date))) => Some(timing.moment(measure, date, &row)?),
                _ => value,
            });
        }
        Some(row)
    }
}

impl Leveled {
    /// The number that decides the level of this column, which is at `at` in the row.
    fn measure(&self, at: usize, row: &Row) -> Option<f64> {
        match self.timing.as_ref().zip(self.column.date.as_ref()) {
            Some((timing, date)) => timing.measure(row[at]?, date, row),
            None => row[at],
        }
    }
}
