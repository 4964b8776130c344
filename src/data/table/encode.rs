//! From a row's cells to its features.

use std::collections::HashMap;

use super::{
    cell::{self, Marks},
    layout::Cells,
};
use crate::{
    batch::Samples,
    data::{Cause, Column, ColumnKind, Options, Role, Schema, normal_form, schema::listing, source::check_limit},
};

/// The features of a table may take so many times the bytes that its file may: one-digit numbers do, in f64.
const GROWTH: u64 = 4;

/// A category under one spelling. A missing one is the empty name.
pub fn category(cell: &str) -> String {
    if cell::is_missing(cell) && !cell.eq_ignore_ascii_case("none") { String::new() } else { normal_form(cell) }
}

/// Rows of features, in one block of exactly their size.
pub enum Block {
    Single(Vec<f32>),
    Double(Vec<f64>),
}

impl Block {
    pub fn new(values: usize, is_single: bool, options: &Options) -> Result<Self, Cause> {
        let bytes = (values as u64).saturating_mul(if is_single { 4 } else { 8 });
        check_limit("a quarter of its features takes", bytes / GROWTH, options.max_bytes)?;
        Ok(if is_single { Self::Single(Vec::with_capacity(values)) } else { Self::Double(Vec::with_capacity(values)) })
    }

    pub fn push(&mut self, row: &[f64]) {
        match self {
            Self::Single(values) => values.extend(row.iter().map(|&value| value as f32)),
            Self::Double(values) => values.extend(row),
        }
    }

    pub fn finish(self, width: usize) -> Result<Samples, Cause> {
        match self {
            Self::Single(values) => Samples::new(values, &[width]),
            Self::Double(values) => Samples::new(values, &[width]),
        }
        .map_err(|error| error.to_string())
    }
}

struct Feature<'a> {
    column: &'a Column,
    /// In the file that is read.
    position: usize,
    categories: HashMap<&'a str, usize>,
    /// The cells that were filled, or whose category was unknown.
    odd_cells: usize,
}

pub struct Encoder<'a> {
    features: Vec<Feature<'a>>,
    /// The positions of a regression's targets, which share the features' decimal mark.
    targets: Vec<usize>,
    marks: Marks,
    values: Vec<f64>,
}

impl<'a> Encoder<'a> {
    /// `positions` says where the file has each of the schema's features.
    pub fn new(schema: &'a Schema, positions: impl IntoIterator<Item = usize>, targets: Vec<usize>) -> Self {
        let feature = |((_, column), position): ((usize, &'a Column), usize)| {
            let categories = column.categories.iter().map(String::as_str).zip(0..).collect();
            Feature { column, position, categories, odd_cells: 0 }
        };
        let features = schema.having(Role::Feature).zip(positions).map(feature).collect();
        Self { features, targets, marks: Marks::default(), values: Vec::new() }
    }

    pub fn encode(&mut self, row: &Cells<'_>) -> Result<&[f64], Cause> {
        self.values.clear();
        for Feature { column, position, categories, odd_cells } in &mut self.features {
            let cell = row.get(*position);
            if column.kind == ColumnKind::Category {
                let name = category(cell);
                // A spreadsheet may have turned the code 3 into 3.0.
                let respelled = || categories.get(&*cell::number(&name)?.to_string());
                let found = categories.get(&*name).or_else(respelled).copied();
                self.values.extend((0..column.categories.len()).map(|at| f64::from(found == Some(at))));
                *odd_cells += usize::from(found.is_none());
                continue;
            }
            let value = cell::value(cell);
            let filled = value.or_else(|| column.fill.filter(|_| cell::is_missing(cell)));
            self.values.push(filled.ok_or_else(|| format!("{}, which is not a number", row.quote(*position)))?);
            self.values.extend(column.is_flagged.then_some(f64::from(value.is_none())));
            *odd_cells += usize::from(value.is_none());
            if value.is_some() {
                self.marks.note(cell, || row.place(*position));
            }
        }
        self.targets.iter().for_each(|&at| self.marks.note(row.get(at), || row.place(at)));
        Ok(&self.values)
    }

    /// What it had to make up for, as notes.
    pub fn finish(self, delimiter: u8) -> Result<Vec<String>, Cause> {
        self.marks.check(delimiter)?;
        let sorts = [
            (false, "missing cells were filled with the training rows' mean"),
            (true, "cells hold a category that no training row has, and count as none"),
        ];
        let note = |(of_categories, what): (bool, &str)| {
            let is_odd =
                |own: &&Feature<'_>| own.odd_cells > 0 && (own.column.kind == ColumnKind::Category) == of_categories;
            let count: usize = self.features.iter().filter(is_odd).map(|own| own.odd_cells).sum();
            let columns = self.features.iter().filter(is_odd);
            let columns =
                listing(columns.map(|own| format!("{} in {:?}", own.odd_cells, own.column.title(own.position))));
            (count > 0).then(|| format!("{count} {what}: {columns}"))
        };
        Ok(sorts.into_iter().filter_map(note).collect())
    }
}
