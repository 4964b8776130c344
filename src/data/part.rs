//! The training or the test part of a data set, as read, and how its labels become classes.

use std::collections::{BTreeSet, HashMap, HashSet};

use indexmap::IndexSet;

use super::{
    Cause, Options, Schema,
    cell::{self, label_of},
};
use crate::batch::{Examples, Samples};

/// An optional label column has at most this many different numbers.
const FEW: usize = 100;

/// What a path holds.
pub(super) struct Reading {
    pub first: Part,
    /// The test part.
    pub second: Option<Part>,
    /// Whether the reader itself has held that out of the first.
    pub is_divided: bool,
    pub schema: Option<Schema>,
    pub notes: Vec<String>,
    /// The ignored columns of rows to predict from, each with its name.
    pub kept: Vec<(String, Vec<String>)>,
    /// Whether the samples are images whose mirror images are known to have the same class.
    pub may_mirror: bool,
}

impl Reading {
    pub fn new(first: Part, second: Option<Part>) -> Self {
        Self { first, second, is_divided: false, schema: None, notes: Vec::new(), kept: Vec::new(), may_mirror: false }
    }

    /// A reading for each of its one or two parts, with that part's name.
    pub fn into_parts(mut self) -> Vec<(String, Self)> {
        let test = self.second.take().map(|test| ("test".into(), Self::new(test, None)));
        [("train".into(), self)].into_iter().chain(test).collect()
    }
}

pub(super) struct Part {
    pub samples: Samples,
    pub labels: Option<Labels>,
    /// All classes in their order, if they are known apart from the labels.
    pub classes: Option<Vec<String>>,
}

#[derive(Clone)]
pub(super) enum Labels {
    Names(Names),
    /// The targets of a regression.
    Values(Samples),
}

/// A name for each sample, each held once.
#[derive(Clone, Default)]
pub(super) struct Names {
    distinct: IndexSet<String>,
    codes: Vec<u32>,
}

impl Names {
    /// Says whether the name is new.
    pub fn push(&mut self, name: &str) -> bool {
        let (code, is_new) = self
            .distinct
            .get_index_of(name)
            .map_or_else(|| self.distinct.insert_full(name.into()), |code| (code, false));
        self.codes.push(code as u32);
        is_new
    }

    pub fn distinct(&self) -> &IndexSet<String> {
        &self.distinct
    }

    /// The number of samples with each distinct name.
    pub fn counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.distinct.len()];
        for &code in &self.codes {
            counts[code as usize] += 1;
        }
        counts
    }

    /// The same samples, with a new name in place of each distinct one.
    pub fn renamed(&self, names: &[String]) -> Self {
        self.codes.iter().map(|&code| &names[code as usize]).collect()
    }

    /// Each sample's place among these classes. A number may be spelled in another way.
    pub fn classes(&self, class_names: &[String]) -> Result<Vec<usize>, Cause> {
        let classes: HashMap<&String, usize> = class_names.iter().zip(0..).collect();
        let class = |name: &String| classes.get(name).or_else(|| classes.get(&label_of(cell::number(name)?))).copied();
        let found: Vec<Option<usize>> = self.distinct.iter().map(class).collect();
        let class = |(index, &code): (usize, &u32)| {
            let label = &self.distinct[code as usize];
            found[code as usize]
                .ok_or_else(|| format!("sample {index} has the label {label:?}, which no training sample has"))
        };
        self.codes.iter().enumerate().map(class).collect()
    }
}

impl<S: AsRef<str>> FromIterator<S> for Names {
    fn from_iter<I: IntoIterator<Item = S>>(all: I) -> Self {
        let mut names = Self::default();
        for name in all {
            names.push(name.as_ref());
        }
        names
    }
}

impl Labels {
    pub fn count(&self) -> usize {
        match self {
            Self::Names(names) => names.codes.len(),
            Self::Values(values) => values.count(),
        }
    }

    pub fn select(&self, rows: &[usize]) -> Result<Self, Cause> {
        match self {
            Self::Names(Names { distinct, codes }) => Ok(Self::Names(Names {
                distinct: distinct.clone(),
                codes: rows.iter().map(|&row| codes[row]).collect(),
            })),
            Self::Values(values) => values.select(rows).map(Self::Values).map_err(|error| error.to_string()),
        }
    }

    /// The classes in their order. A regression's targets have none.
    pub fn class_names(&self, options: &Options) -> Result<Vec<String>, Cause> {
        let Self::Names(names) = self else { return Ok(Vec::new()) };
        match (&ordered(&Vec::from_iter(names.distinct.iter().cloned()))[..], self.count()) {
            (classes, samples) if classes.len() > 20 && classes.len() > samples / 2 => Err(format!(
                "its {samples} samples have {} different labels, so these are no classes; choose another `label` column, or regression",
                classes.len()
            )),
            ([only], _) if options.label.is_required() => {
                Err(format!("all its labels are {only:?}, so there is nothing to learn; choose another `label` column"))
            }
            (classes, _) => Ok(classes.to_vec()),
        }
    }
}

impl Part {
    /// Samples with, perhaps, their labels and the list of classes.
    pub fn with_classes(samples: Samples, labels: Option<(Vec<String>, Vec<String>)>) -> Self {
        let (labels, classes) = labels.unzip();
        Self { samples, labels: labels.map(|labels| Labels::Names(labels.into_iter().collect())), classes }
    }

    pub fn class_names(&self, options: &Options) -> Result<Vec<String>, Cause> {
        match (&self.classes, &self.labels) {
            (_, Some(Labels::Names(_))) if options.is_regression => {
                Err("its labels are classes, and regression needs numbers".into())
            }
            (Some(classes), _) if classes.len() == 1 && options.label.is_required() => {
                Err(format!("all its labels are {:?}, so there is nothing to learn; add a class", classes[0]))
            }
            (Some(classes), _) => Ok(classes.clone()),
            (None, labels) => labels.as_ref().map_or(Ok(Vec::new()), |labels| labels.class_names(options)),
        }
    }

    pub fn into_examples(self, class_names: &[String]) -> Result<Examples, Cause> {
        match self.labels {
            Some(Labels::Values(targets)) => Examples::new(self.samples, targets),
            Some(Labels::Names(names)) if !class_names.is_empty() => {
                Examples::labeled(self.samples, names.classes(class_names)?, class_names)
            }
            _ => Ok(Examples::unlabeled(self.samples)),
        }
        .map_err(|error| error.to_string())
    }
}

/// The indices of the `count` examples that are kept for training, and of those that are held out.
pub(super) fn divide(
    options: &Options,
    count: usize,
    labels: Option<&Labels>,
    classes: Option<&[String]>,
) -> Result<[Vec<usize>; 2], Cause> {
    let classes = classes.unwrap_or_default();
    let labels = if let Some(Labels::Names(names)) = labels { names.classes(classes)? } else { Vec::new() };
    options.division.apply(count, &labels, classes.len(), options.seed).map_err(|error| error.to_string())
}

/// Whether a column holds mostly text, or else a few whole numbers.
pub(super) fn are_classes(cells: &[Option<f64>]) -> bool {
    let numbers = || cells.iter().flatten();
    let distinct: HashSet<u64> = numbers().map(|number| number.to_bits()).collect();
    2 * numbers().count() < cells.len()
        || (distinct.len() <= FEW.min(cells.len() / 2) && numbers().all(|number| number.fract() == 0.0))
}

/// The distinct labels: in numerical order if all are numbers, else in alphabetical order.
pub(super) fn ordered(labels: &[String]) -> Vec<String> {
    let mut names: Vec<String> = BTreeSet::from_iter(labels).into_iter().cloned().collect();
    let number = |name: &String| name.parse::<f64>().ok();
    if names.iter().all(|name| number(name).is_some()) {
        names.sort_by(|left, right| number(left).unwrap_or(0.0).total_cmp(&number(right).unwrap_or(0.0)));
    }
    names
}
