//! What a table's columns are, and how they become features.

pub(super) mod amount;
mod column;
pub(super) mod date;

pub(super) use column::highest;
pub use column::{Column, ColumnKind, Role};
pub use date::DateOrder;
use serde::{Deserialize, Serialize};

use super::cell::listing;
use crate::{Result, support::error::check_shape};
use amount::AmountFormat;

/// The columns of a training table, in its order. It prints as a few lines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Schema {
    /// The label, the features and the ignored columns.
    pub columns: Vec<Column>,
    /// Where a person has several rows, the number of rows that are sure to belong to five people.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) crowd_rows: Option<usize>,
}

impl Schema {
    /// A column has at most so many categories.
    pub const MOST_CATEGORIES: usize = 1000;

    pub(crate) fn new(columns: Vec<Column>) -> Self {
        Self { columns, crowd_rows: None }
    }

    /// The number of features.
    pub fn width(&self) -> usize {
        self.columns.iter().map(Column::width).sum()
    }

    /// The columns with this role, and their positions.
    pub(crate) fn having(&self, role: Role) -> impl Iterator<Item = (usize, &Column)> {
        self.columns.iter().enumerate().filter(move |(_, column)| column.role == role)
    }

    /// The columns that are features, each with the index of its first feature.
    pub(crate) fn features(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.having(Role::Feature).scan(0, |next, (_, column)| {
            let start = *next;
            *next += column.width();
            Some((start, column))
        })
    }

    /// The [value](Column::value) of each column that is a feature, from a row's features.
    pub(crate) fn values(&self, row: &[f64]) -> Vec<Option<f64>> {
        self.features().map(|(at, column)| column.value(&row[at..])).collect()
    }

    /// The cells of a generated row, from its features.
    pub(crate) fn cells(&self, row: &[f64]) -> Result<Vec<String>> {
        check_shape("a row", &[self.width()], &[row.len()])?;
        Ok(self.features().map(|(at, column)| column.cell(column.value(&row[at..]))).collect())
    }

    pub(super) fn has_names(&self) -> bool {
        self.columns.iter().any(|column| !column.name.is_empty())
    }

    /// Empty if the table had no header.
    pub(super) fn feature_names(&self) -> Vec<String> {
        if !self.has_names() {
            return Vec::new();
        }
        self.having(Role::Feature).flat_map(|(_, column)| column.feature_names()).collect()
    }
}

impl std::fmt::Display for Schema {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let describe = |(position, column): (usize, &Column)| {
            let detail = match (column.categories.len(), column.amount.as_ref().map(AmountFormat::written_unit)) {
                (0, Some(unit)) if !unit.is_empty() => format!(" in {}", unit.escape_debug()),
                (0, _) => String::new(),
                (count, _) => format!(" of {count}"),
            };
            format!("{} ({}{detail})", column.title(position).escape_debug(), column.kind)
        };
        let roles = [("label", Role::Label), ("features", Role::Feature), ("ignored", Role::Ignored)];
        let roles = roles.into_iter().filter(|&(_, role)| self.having(role).next().is_some());
        let lines = roles.map(|(heading, role)| format!("{heading}: {}", listing(self.having(role).map(describe))));
        formatter.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}
