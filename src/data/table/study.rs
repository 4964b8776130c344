//! The second pass over a training table, which gives each feature its categories or its fill from the training rows.

use std::collections::HashMap;

use super::{
    categories::{Categories, Disclosure},
    census::Census,
    layout::{Cells, Table},
    profile::fingerprint,
};
use crate::data::{
    Cause, Column, ColumnKind, Role, Schema,
    cell::{self, listing},
    privacy::{self, CROWD},
    spread::{self, Spread},
};

/// f32 is enough for a column if it rounds the values by less than this share of their range.
const ROUNDING: f64 = 1e-5;

/// Where a row goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Destination {
    Train,
    Test,
    Unlabelled,
}

pub struct Study {
    /// Whether f32 holds every feature exactly.
    pub is_single_exact: bool,
    /// Whether f32 blurs no column.
    pub is_single_enough: bool,
    /// The spread of each column of numbers, by its position.
    pub spreads: HashMap<usize, Spread>,
}

/// What is seen of a column of numbers.
#[derive(Default)]
struct Numbers {
    /// Some or all of the training rows' values.
    sample: Vec<f64>,
    /// The training rows that have a value.
    count: usize,
    extremes: Option<[f64; 2]>,
    /// The largest error of a value in f32.
    rounding: f64,
}

enum Seen {
    Categories(Categories),
    Numbers(Numbers),
}

impl Numbers {
    fn note(&mut self, value: f64, is_training: bool, is_sampled: bool) {
        let [least, most] = self.extremes.unwrap_or([value; 2]);
        self.extremes = Some([least.min(value), most.max(value)]);
        self.rounding = self.rounding.max((f64::from(value as f32) - value).abs());
        self.count += usize::from(is_training);
        // A column that is nearly empty may have no value in the sampled rows.
        if is_training && (is_sampled || self.count <= CROWD) {
            self.sample.push(value);
        }
    }
}

/// Whose row it is, if a column says so.
fn person(row: &Cells<'_>, column: Option<usize>) -> Option<u64> {
    column.map(|at| row.get(at)).filter(|cell| !cell::is_missing(cell)).map(fingerprint)
}

/// The fewest rows that cannot all belong to fewer than [`CROWD`] people.
fn crowd_rows(rows_of_people: HashMap<u64, usize>) -> Option<usize> {
    let mut rows: Vec<usize> = rows_of_people.into_values().collect();
    rows.sort_unstable();
    Some(1 + rows.iter().rev().take(CROWD - 1).sum::<usize>()).filter(|&rows| rows > CROWD)
}

impl Study {
    /// Completes the census's schema and its notes. A schema that `is_saved` is complete already.
    pub fn make(table: &mut Table, census: &mut Census, rows: &[Destination], is_saved: bool) -> Result<Self, Cause> {
        let unseen = |(at, column): (usize, &Column)| match column.kind {
            ColumnKind::Category => (at, Seen::Categories(Categories::default())),
            _ => (at, Seen::Numbers(Numbers::default())),
        };
        let mut features: Vec<(usize, Seen)> = census.schema.having(Role::Feature).map(unseen).collect();
        let mut rows_of_people = HashMap::<u64, usize>::new();
        table.each_row(|index, row| {
            let is_training = rows.get(index) == Some(&Destination::Train);
            let is_sampled = spread::is_sampled(index, rows.len(), features.len());
            let person = person(row, census.person).filter(|_| is_training);
            if let Some(person) = person {
                *rows_of_people.entry(person).or_default() += 1;
            }
            for (at, seen) in &mut features {
                match seen {
                    Seen::Categories(categories) if is_training && !is_saved => {
                        let limit = Schema::MOST_CATEGORIES;
                        let count = categories.note(row.get(*at), person.unwrap_or(index as u64));
                        // The census has left out any other column with too many.
                        if count > limit && census.categorical.contains(at) {
                            return Err(format!(
                                "{}, which is one more than the limit of {limit} categories",
                                row.quote(*at)
                            ));
                        }
                    }
                    Seen::Categories(_) => {}
                    Seen::Numbers(numbers) => {
                        if let Some(value) = census.schema.columns[*at].read(row.get(*at)) {
                            numbers.note(value, is_training, is_sampled);
                        }
                    }
                }
            }
            Ok(())
        })?;

        if !is_saved {
            census.schema.crowd_rows = crowd_rows(rows_of_people);
        }
        let training_rows = rows.iter().filter(|&&row| row == Destination::Train).count();
        let common = census.schema.crowd_rows.unwrap_or(privacy::common_rows(training_rows));
        let mut study = Self { is_single_exact: true, is_single_enough: true, spreads: HashMap::new() };
        let mut pooled = Vec::new();
        for (at, seen) in features {
            match seen {
                Seen::Categories(_) if is_saved => {}
                Seen::Categories(categories) => pooled.extend(assign_categories(census, at, categories)),
                Seen::Numbers(Numbers { sample, count, extremes, rounding }) => {
                    let column = &mut census.schema.columns[at];
                    let spread = Spread::without_outliers(sample);
                    if !is_saved {
                        // The mean of a few cells is too near to each of them.
                        let tolerance = if count < common && count < training_rows { spread.mean.abs() } else { 0.0 };
                        column.fill = Some(privacy::round(spread.mean, tolerance));
                        column.is_flagged = count < training_rows;
                    }
                    let [least, most] = extremes.unwrap_or_default();
                    study.is_single_exact &= rounding == 0.0 && !column.is_flagged;
                    study.is_single_enough &=
                        rounding.is_finite() && (least == most || rounding <= ROUNDING * (most - least));
                    study.spreads.insert(at, spread);
                }
            }
        }
        if !pooled.is_empty() {
            let columns = listing(pooled);
            census.notes.push(format!("rare categories are pooled as \"other\" (`categorical` keeps them): {columns}"));
        }
        Ok(study)
    }
}

/// Returns the column's entry in the note on pooled categories, if it has any.
fn assign_categories(census: &mut Census, at: usize, categories: Categories) -> Option<String> {
    let disclosure = if census.categorical.contains(&at) {
        Disclosure::All
    } else if census.coded.contains(&at) {
        Disclosure::Codes
    } else {
        Disclosure::Common
    };
    let column = &mut census.schema.columns[at];
    let pooled = categories.assign(column, disclosure);
    let title = column.title(at);
    if pooled > 0 && column.categories.iter().filter(|name| !name.is_empty()).count() == 1 {
        *column = Column::new(&column.name, column.kind, Role::Ignored);
        census.notes.push(format!("{title:?} is ignored, since each of its values is rare (`categorical` keeps it)"));
        return None;
    }
    if let Some(codes) = column.codes {
        census.notes.push(format!(
            "{codes} categories of {title:?} may identify people, so codes stand for them in saved files and samples (`categorical` keeps their names)"
        ));
    }
    (pooled > 0).then(|| format!("{pooled} in {title:?}"))
}
