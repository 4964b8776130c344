//! From a row's cells to its features and targets.

use std::collections::HashMap;

use super::{decimal::DecimalMarks, fault, layout::Cells};
use crate::{
    batch::Samples,
    data::{
        Cause, Column, ColumnKind, Options, Role, Schema,
        cell::{self, listing},
        part::Labels,
        privacy,
        source::{check_limit, check_memory},
        spread::Spread,
    },
};

/// The features of a table may take so many times the bytes that its file may: one-digit numbers do, in f64.
const GROWTH: u64 = 4;
/// A note names so many outliers, and counts the rest.
const NAMED_OUTLIERS: usize = 8;

fn cells_were(count: usize) -> &'static str {
    if count == 1 { "cell was" } else { "cells were" }
}

enum Values {
    Single(Vec<f32>),
    Double(Vec<f64>),
}

/// Rows of features, in one block of exactly their size.
pub struct Block {
    values: Values,
    width: usize,
}

impl Block {
    pub fn new(rows: usize, width: usize, is_single: bool, options: &Options) -> Result<Self, Cause> {
        let count = rows.saturating_mul(width);
        let bytes = (count as u64).saturating_mul(if is_single { 4 } else { 8 });
        check_memory(&format!("its {rows} rows of {width} features take"), bytes)?;
        check_limit("a quarter of its features takes", bytes / GROWTH, options.max_bytes)?;
        let values = if is_single {
            Values::Single(Vec::with_capacity(count))
        } else {
            Values::Double(Vec::with_capacity(count))
        };
        Ok(Self { values, width })
    }

    pub fn push(&mut self, row: &[f64]) {
        match &mut self.values {
            Values::Single(values) => values.extend(row.iter().map(|&value| value as f32)),
            Values::Double(values) => values.extend(row),
        }
    }

    pub fn finish(self) -> Result<Samples, Cause> {
        match self.values {
            Values::Single(values) => Samples::new(values, &[self.width]),
            Values::Double(values) => Samples::new(values, &[self.width]),
        }
        .map_err(|error| error.to_string())
    }
}

/// Reads the cells of one column.
struct ColumnReader<'a> {
    column: &'a Column,
    /// The column's position in the file that is read.
    position: usize,
    categories: HashMap<&'a str, usize>,
    spread: Option<Spread>,
    /// The cells that were missing, or whose category was unknown.
    replaced: usize,
    /// The error for the first cell that could not be read.
    fault: Option<Cause>,
}

impl<'a> ColumnReader<'a> {
    fn new(column: &'a Column, position: usize) -> Self {
        let categories = column.categories.iter().map(String::as_str).zip(0..).collect();
        Self { column, position, categories, spread: None, replaced: 0, fault: None }
    }

    fn category(&mut self, cell: &str) -> Option<usize> {
        let find = |name: &str| {
            let by_code =
                || self.column.codes.and_then(|_| self.categories.get(&*privacy::code(&self.column.name, name)));
            self.categories.get(name).or_else(by_code).copied()
        };
        // As it stands, the cell may be `NA` as a name. A spreadsheet may have turned the code 3 into 3.0.
        let found =
            find(cell).or_else(|| find(&cell::category(cell))).or_else(|| find(&cell::number(cell)?.to_string()));
        self.replaced += usize::from(found.is_none());
        found.or(self.column.pool)
    }

    fn number(&mut self, row: &Cells<'_>, marks: &mut DecimalMarks) -> Option<f64> {
        let (column, cell) = (self.column, row.get(self.position));
        let value = column.read(cell);
        if value.is_some() {
            if column.date.is_none() && column.amount.is_none() {
                marks.note(cell, || row.place(self.position));
            }
        } else if cell::is_missing(cell) && column.fill.is_some() {
            self.replaced += 1;
        } else if self.fault.is_none() {
            let expected = match column.amount.as_ref().map(|amount| amount.written_unit()) {
                _ if column.date.is_some() => "a date".into(),
                Some(unit) if !unit.is_empty() => format!("a number in {unit}"),
                _ => "a number".to_string(),
            };
            self.fault = Some(format!("{}, which is not {expected}", row.quote(self.position)));
        }
        value
    }
}

pub struct Encoder<'a> {
    features: Vec<ColumnReader<'a>>,
    targets: Vec<ColumnReader<'a>>,
    marks: DecimalMarks,
    /// Whether the schema was made from these very rows, so that its notes on categories have been given.
    is_training_table: bool,
    /// The first outliers with their places, and the number of all.
    named_outliers: Vec<String>,
    outliers: usize,
    /// The features of the latest row.
    row: Vec<f64>,
    /// The targets of all rows so far.
    target_values: Vec<f64>,
}

pub struct Encoded {
    /// A regression's targets.
    pub targets: Option<Labels>,
    /// What was filled in, not known or far out.
    pub notes: Vec<String>,
}

impl<'a> Encoder<'a> {
    /// `features` and `targets` say where the file has those of the schema.
    pub fn new(
        schema: &'a Schema,
        features: impl IntoIterator<Item = usize>,
        targets: impl IntoIterator<Item = usize>,
    ) -> Self {
        let reader = |((_, column), position): ((usize, &'a Column), usize)| ColumnReader::new(column, position);
        Self {
            features: schema.having(Role::Feature).zip(features).map(reader).collect(),
            targets: schema.having(Role::Label).zip(targets).map(reader).collect(),
            marks: DecimalMarks::default(),
            is_training_table: false,
            named_outliers: Vec::new(),
            outliers: 0,
            row: Vec::new(),
            target_values: Vec::new(),
        }
    }

    /// For the training table itself, whose outliers are then named. The spreads go by the columns' positions.
    pub fn with_spreads(mut self, spreads: &HashMap<usize, Spread>) -> Self {
        for feature in &mut self.features {
            feature.spread = spreads.get(&feature.position).copied();
        }
        Self { is_training_table: true, ..self }
    }

    /// The row's features. A cell that cannot be read is an error of [`finish`](Self::finish).
    pub fn encode(&mut self, row: &Cells<'_>) -> &[f64] {
        self.row.clear();
        for feature in &mut self.features {
            if feature.column.kind == ColumnKind::Category {
                let found = feature.category(row.get(feature.position));
                self.row.extend((0..feature.column.categories.len()).map(|at| f64::from(found == Some(at))));
                continue;
            }
            let value = feature.number(row, &mut self.marks);
            feature.column.push_features(value, &mut self.row);
            if feature.spread.zip(value).is_some_and(|(spread, value)| spread.is_wild(value)) {
                self.outliers += 1;
                if self.outliers <= NAMED_OUTLIERS {
                    self.named_outliers.push(row.quote(feature.position));
                }
            }
        }
        for target in &mut self.targets {
            self.target_values.push(target.number(row, &mut self.marks).unwrap_or_default());
        }
        &self.row
    }

    pub fn finish(self, separator: u8) -> Result<Encoded, Cause> {
        fault::all(self.features.iter().chain(&self.targets).filter_map(|reader| reader.fault.clone()).collect())?;
        let filled = |column: &Column| column.kind != ColumnKind::Category;
        let unknown = |column: &Column| column.kind == ColumnKind::Category && column.pool.is_none();
        let pooled = |column: &Column| column.pool.is_some() && !self.is_training_table;
        let notes = [
            self.note(filled, "missing {cells} filled with the training rows' mean"),
            self.note(unknown, "{cells} in a category that no training row has, which counts as none"),
            self.note(pooled, "{cells} in a category that few or no training rows have, which counts as \"other\""),
            self.outlier_note(),
        ];
        self.marks.check(separator)?;
        let targets = match self.targets.len() {
            0 => None,
            width => {
                Some(Labels::Values(Samples::new(self.target_values, &[width]).map_err(|error| error.to_string())?))
            }
        };
        Ok(Encoded { targets, notes: notes.into_iter().flatten().collect() })
    }

    /// Counts the replaced cells in the columns that `is_meant` picks. In `what`, `{cells}` stands for the noun and its verb.
    fn note(&self, is_meant: impl Fn(&Column) -> bool, what: &str) -> Option<String> {
        let readers = || self.features.iter().filter(|reader| reader.replaced > 0 && is_meant(reader.column));
        let count: usize = readers().map(|reader| reader.replaced).sum();
        let columns =
            readers().map(|reader| format!("{} in {:?}", reader.replaced, reader.column.title(reader.position)));
        (count > 0).then(|| format!("{count} {}: {}", what.replace("{cells}", cells_were(count)), listing(columns)))
    }

    fn outlier_note(&self) -> Option<String> {
        let (count, cells) = (self.outliers, self.named_outliers.join("; "));
        let more = if count > NAMED_OUTLIERS { "; and others" } else { "" };
        (count > 0).then(|| {
            format!("{count} {} far from the other values, and left out of the scale: {cells}{more}", cells_were(count))
        })
    }
}
