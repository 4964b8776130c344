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
    /// The levels of a column that holds no categories. Any of a date's gaps follow, and then one for a missing cell.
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
            let unmeasured =
                rows.iter().filter(|row| timing.as_ref().is_none_or(|timing| timing.origin(row).is_none()));
            let tally = || Tally::new(unmeasured.filter_map(|row| row[at]).collect(), crowd_rows);
            let scale = match (column.kind, &column.date) {
                (ColumnKind::Category, _) => Scale::default(),
                (ColumnKind::Boolean, _) => Scale::of_truths(),
                (_, Some(date)) => Scale::new(&tally().of_dates()).with_step(date.step_days()),
                _ => Scale::new(&tally()),
            };
            Leveled { column: column.clone(), scale, timing }
        };
        Ok(Self { columns: columns.iter().enumerate().map(level).collect(), crowd_rows })
    }

    /// The columns that it codes, as a schema of features alone.
    pub fn schema(&self) -> Schema {
        Schema::new(self.columns.iter().map(|leveled| leveled.column.clone()).collect())
    }

    /// For each column, whether each of its levels is a range of numbers.
    pub fn ranges(&self) -> Vec<Vec<bool>> {
        let of = |Leveled { column, scale, timing }: &Leveled| {
            let others = column.categories.len() + usize::from(column.is_flagged);
            scale
                .ranges()
                .chain(timing.iter().flat_map(|timing| timing.gaps.ranges()))
                .chain(std::iter::repeat_n(false, others))
                .collect()
        };
        self.columns.iter().map(of).collect()
    }

    pub fn encode(&self, rows: &Samples) -> Result<Samples> {
        let schema = self.schema();
        check_shape("a row", &[schema.width()], &[rows.width()])?;
        let mut levels = Vec::with_capacity(rows.count() * self.columns.len());
        for row in rows.iter().map(|sample| schema.values(&sample.to_vec())) {
            levels.extend(self.columns.iter().zip(&row).map(|(leveled, &value)| leveled.level(value, &row) as f32));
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
        for (leveled, &code) in self.columns.iter().zip(codes) {
            row.push(leveled.value(code, &row)?);
        }
        Some(row)
    }
}

impl Leveled {
    fn level(&self, value: Option<f64>, row: &Row) -> usize {
        let Some(value) = value else {
            return self.scale.count() + self.timing.as_ref().map_or(0, |timing| timing.gaps.count());
        };
        if let Some((timing, date)) = self.timing.as_ref().zip(self.column.date.as_ref())
            && let Some(origin) = timing.origin(row)
        {
            return self.scale.count() + timing.gaps.level(dates::gap(origin, value, date));
        }
        if self.column.kind == ColumnKind::Category { value as usize } else { self.scale.level(value) }
    }

    /// The value that a code stands for after these `earlier` columns, which may be missing. `None` if it could not be real.
    fn value(&self, code: f64, earlier: &Row) -> Option<Option<f64>> {
        if self.column.kind == ColumnKind::Category {
            return Some(Some(code.floor()));
        }
        let number = self.scale.number(code);
        let Some((timing, date)) = self.timing.as_ref().zip(self.column.date.as_ref()) else { return Some(number) };
        let moment = match number {
            Some(days) => timing.origin(earlier).is_none().then(|| date.nearest(days))?,
            None => match timing.gaps.number(code - self.scale.count() as f64) {
                Some(gap) => timing.after_origin(gap, date, earlier)?,
                None => return Some(None),
            },
        };
        timing.is_in_order(moment, earlier).then_some(Some(moment))
    }
}
