//! One column of a table: from its cells to features, and back.

use serde::{Deserialize, Serialize};

use super::{
    amount::{AmountFormat, grouped_number},
    date::DateFormat,
};
use crate::data::cell;

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum ColumnKind {
    /// Any number, perhaps with a unit or a currency that all its cells share.
    Number,
    /// Whole numbers.
    Integer,
    /// True and false, or yes and no, which count as 1 and 0.
    Boolean,
    /// Names. As a feature it is one-hot.
    Category,
    /// Dates, times of day, or both. Its features are the days since 1970, and sines and cosines of its cycles.
    Date,
}

/// What a column is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// To predict from.
    Feature,
    /// To be predicted.
    Label,
    /// Neither, such as an id. Predictions carry it along.
    Ignored,
}

/// One column of a [`Schema`](super::Schema).
// The fields that format 3 added are written only where they are set, so an older schema is saved again as it was.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Column {
    /// Empty if the table had no header.
    pub name: String,
    /// What it holds.
    pub kind: ColumnKind,
    /// What it is for.
    pub role: Role,
    /// A feature's categories, in the order of their indicators. The empty name stands for a missing one. A category
    /// that may be a person is here as a code such as `#3fa9c1`, and rare ones are pooled as `other`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub categories: Vec<String>,
    /// What a missing number becomes: the rounded mean of the training rows, without outliers. If this is `None`, a
    /// missing number is an error.
    #[serde(default)]
    pub fill: Option<f64>,
    /// Whether the number is followed by a feature that is 1 where it was missing.
    #[serde(default)]
    pub is_flagged: bool,
    /// The index of the category that stands for all rare and unknown ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) pool: Option<usize>,
    /// So many of the first categories are codes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) codes: Option<usize>,
    /// How the table spells a missing cell, if not as an empty one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) missing: String,
    /// How the table spells false and true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) truths: Option<[String; 2]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) date: Option<DateFormat>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) amount: Option<AmountFormat>,
}

impl Column {
    pub(crate) fn new(name: &str, kind: ColumnKind, role: Role) -> Self {
        Self {
            name: name.into(),
            kind,
            role,
            categories: Vec::new(),
            fill: None,
            is_flagged: false,
            pool: None,
            codes: None,
            missing: String::new(),
            truths: None,
            date: None,
            amount: None,
        }
    }

    /// The number of features that it becomes.
    pub(crate) fn width(&self) -> usize {
        match (self.role, self.kind) {
            (Role::Feature, ColumnKind::Category) => self.categories.len(),
            (Role::Feature, _) => {
                1 + usize::from(self.is_flagged) + self.date.as_ref().map_or(0, DateFormat::cycle_width)
            }
            _ => 0,
        }
    }

    /// What a message calls it, if it is at this position.
    pub(crate) fn title(&self, position: usize) -> String {
        if self.name.is_empty() { format!("column {}", position + 1) } else { self.name.clone() }
    }

    /// The value of a cell in a column that holds no categories.
    pub(crate) fn read(&self, cell: &str) -> Option<f64> {
        match (&self.date, &self.amount) {
            (Some(date), _) => date.read(cell),
            (_, Some(amount)) => amount.read(cell),
            _ => cell::value(cell).or_else(|| grouped_number(cell)),
        }
    }

    /// The cell that [`read`](Self::read) takes to this value.
    pub(crate) fn write(&self, value: f64) -> String {
        let is_true = value != 0.0;
        match (&self.date, &self.amount, &self.truths) {
            (Some(date), ..) => date.write(value).unwrap_or_default(),
            (_, Some(amount), _) => amount.write(value),
            (.., Some(truths)) => truths[usize::from(is_true)].clone(),
            _ if self.kind == ColumnKind::Boolean => is_true.to_string(),
            _ => value.to_string(),
        }
    }

    /// What a row's features, from this column's first on, say of it: a category's index, a number, or that it is missing.
    pub(crate) fn value(&self, features: &[f64]) -> Option<f64> {
        match self.kind {
            ColumnKind::Category => Some(highest(&features[..self.categories.len()]) as f64),
            _ => (!self.is_flagged || features[1] == 0.0).then_some(features[0]),
        }
    }

    /// The cell of a generated row that has this [`value`](Self::value).
    pub(crate) fn cell(&self, value: Option<f64>) -> String {
        match value {
            Some(index) if self.kind == ColumnKind::Category => self.write_category(index as usize),
            Some(value) => self.write(value),
            None => self.missing.clone(),
        }
    }

    fn write_category(&self, index: usize) -> String {
        match self.categories.get(index) {
            Some(_) if self.codes.is_some_and(|codes| index < codes) => {
                format!("{}-{}", if self.name.is_empty() { "code" } else { &self.name }, index + 1)
            }
            Some(category) if !category.is_empty() => category.clone(),
            _ => self.missing.clone(),
        }
    }

    /// Appends the indicators of the category at `index`.
    pub(crate) fn push_category(&self, index: usize, features: &mut Vec<f64>) {
        features.extend((0..self.categories.len()).map(|at| f64::from(at == index)));
    }

    /// Appends the features of a value, or of a missing one: the number, its flag, and a date's cycles.
    pub(crate) fn push_features(&self, value: Option<f64>, features: &mut Vec<f64>) {
        features.push(value.or(self.fill).unwrap_or_default());
        if self.is_flagged {
            features.push(f64::from(value.is_none()));
        }
        match (&self.date, value) {
            (Some(date), Some(days)) => features.extend(date.cycle_features(days)),
            (Some(date), None) => features.resize(features.len() + date.cycle_width(), 0.0),
            (None, _) => {}
        }
    }

    pub(super) fn feature_names(&self) -> Vec<String> {
        let name = &self.name;
        if self.kind == ColumnKind::Category {
            return self.categories.iter().map(|category| format!("{name}={category}")).collect();
        }
        let flag = self.is_flagged.then(|| format!("{name}="));
        let cycles = self.date.iter().flat_map(DateFormat::cycle_names).map(|cycle| format!("{name}: {cycle}"));
        [name.clone()].into_iter().chain(flag).chain(cycles).collect()
    }
}

/// The index of the highest value.
pub(in crate::data) fn highest(values: &[f64]) -> usize {
    (0..values.len()).max_by(|&left, &right| values[left].total_cmp(&values[right])).unwrap_or(0)
}
