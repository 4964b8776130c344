//! The cells that sampled rows must have.

use crate::{
    Error, Result,
    data::{Column, ColumnKind, Schema, listing, unescape},
};

/// One cell that a row must have.
pub(super) struct Given {
    column: Column,
    /// The index of the column's first feature.
    at: usize,
    cell: String,
}

impl Given {
    /// `name` is that of a column or, in a table without a header, its index from 0. `value` is spelled as in the table.
    pub fn new(columns: Option<&Schema>, name: &str, value: &str) -> Result<Self> {
        let columns = columns.ok_or_else(|| Error::other("Cells can be given only for the samples of a table."))?;
        let features: Vec<(usize, &Column)> = columns.features().collect();
        let by_name = features.iter().find(|(_, column)| column.name == name.trim());
        let Some(&(at, column)) = by_name.or_else(|| features.get(name.trim().parse::<usize>().ok()?)) else {
            let names = features.iter().map(|(_, column)| column.name.clone());
            return Err(Error::invalid("the given column", format!("{name:?}"), one_of(names)));
        };
        let (value, missing) = (unescape(value.trim()), column.cell(None));
        let refuse =
            |wanted: String| Error::invalid(format!("the value given for {name:?}"), format!("{value:?}"), wanted);
        let cell = if column.kind == ColumnKind::Category {
            let cells = (0..column.categories.len()).map(|index| column.cell(Some(index as f64)));
            let found = cells.clone().find(|cell| cell == value || (value.is_empty() && *cell == missing));
            found.ok_or_else(|| refuse(one_of(cells)))?
        } else if column.is_flagged && (value.is_empty() || value == missing) {
            missing
        } else {
            let is_held = |&number: &f64| column.read(&column.cell(Some(number))) == Some(number);
            let number = column.read(value).filter(is_held);
            column.cell(Some(
                number.ok_or_else(|| refuse(format!("one that this column of the kind {} can hold", column.kind)))?,
            ))
        };
        Ok(Self { column: column.clone(), at, cell })
    }

    pub fn matches(&self, features: &[f64]) -> bool {
        self.column.cell(self.column.value(&features[self.at..])) == self.cell
    }
}

impl std::fmt::Display for Given {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}={}", self.column.name.escape_debug(), self.cell.escape_debug())
    }
}

fn one_of(names: impl Iterator<Item = String>) -> String {
    format!("one of {}", listing(names.map(|name| format!("{name:?}"))))
}
