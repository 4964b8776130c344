//! A table's label columns: which rows have labels, and which labels are the same.

use std::collections::{HashMap, HashSet};

use super::{layout::Cells, summary};
use crate::data::{
    Cause,
    cell::{self, label_of, listing, normal_form},
    part::Names,
};

pub struct Reader {
    columns: Vec<usize>,
    is_regression: bool,
    /// The class of each labelled row. A regression's targets are read with the features.
    names: Names,
    /// Where each different name first stands.
    places: Vec<String>,
    labelled: usize,
    unlabelled: usize,
    first_unlabelled_line: Option<u64>,
}

/// `None` and `-` may be classes, which only the other labels can tell.
fn is_surely_missing(cell: &str) -> bool {
    cell::is_missing(cell) && !["none", "-", "--", "---"].contains(&&*cell.to_lowercase())
}

/// A label without what careless typing changes: its case, and a mark at its end.
fn stem(name: &str) -> String {
    name.trim_end_matches(['.', ':']).to_lowercase()
}

impl Reader {
    pub fn new(columns: Vec<usize>, is_regression: bool) -> Self {
        Self {
            columns,
            is_regression,
            names: Names::default(),
            places: Vec::new(),
            labelled: 0,
            unlabelled: 0,
            first_unlabelled_line: None,
        }
    }

    /// Says whether the row has its labels. `classes` count as labels even if they look like missing cells.
    pub fn read(&mut self, row: &Cells<'_>, classes: &[String]) -> Result<bool, Cause> {
        let is_missing = |cell: &str| match self.is_regression {
            true => cell::is_missing(cell),
            false => is_surely_missing(cell) && !classes.iter().any(|class| class == cell),
        };
        if self.columns.iter().any(|&column| is_missing(row.get(column))) {
            self.unlabelled += 1;
            self.first_unlabelled_line.get_or_insert(row.line());
            return Ok(false);
        }
        self.labelled += 1;
        if let Some(column) = self.class_column() {
            if row.get(column).contains('\n') {
                return Err(format!("{} runs over several lines; look for a stray quote", row.place(column)));
            }
            if self.names.push(&normal_form(row.get(column))) {
                self.places.push(row.quote(column));
            }
        }
        Ok(true)
    }

    fn class_column(&self) -> Option<usize> {
        self.columns.first().copied().filter(|_| !self.is_regression)
    }

    /// Whether the labels are classes. It is an error if no row has a label.
    fn has_classes(&self) -> Result<bool, Cause> {
        if self.labelled == 0 { Err("none of its rows has a label".into()) } else { Ok(self.class_column().is_some()) }
    }

    /// The classes of a training table. With `are_codes`, labels that are numbers keep their spelling.
    pub fn into_training_classes(self, are_codes: bool) -> Result<Option<Names>, Cause> {
        if !self.has_classes()? {
            return Ok(None);
        }
        if are_codes {
            return Ok(Some(self.names));
        }
        self.check_strays()?;
        Ok(Some(match self.as_numbers()? {
            Some(numbers) => self.names.renamed(&numbers),
            None => self.names,
        }))
    }

    /// The classes of a test table, under the names that they have among the training `classes`.
    pub fn into_test_classes(self, classes: &[String], notes: &mut Vec<String>) -> Result<Option<Names>, Cause> {
        if !self.has_classes()? {
            return Ok(None);
        }
        let known: HashSet<&String> = classes.iter().collect();
        let (mut renamed, mut respelled) = (Vec::new(), Vec::new());
        for (name, place) in self.names.distinct().iter().zip(&self.places) {
            let exact = |name: &str| {
                let as_number = || known.get(&label_of(cell::number(name)?));
                known.get(&name.to_string()).or_else(as_number).copied()
            };
            if let Some(class) = exact(name) {
                renamed.push(class.clone());
                continue;
            }
            let [class] = Vec::from_iter(classes.iter().filter(|class| stem(class) == stem(name)))[..] else {
                let classes = listing(classes.iter().map(|class| format!("{class:?}")));
                return Err(format!("{place}, a label which no training sample has; change it to one of {classes}"));
            };
            respelled.push(format!("{name:?} as {class:?}"));
            renamed.push(class.clone());
        }
        if !respelled.is_empty() {
            notes.push(format!("labels are read as the training rows spell them: {}", listing(respelled)));
        }
        Ok(Some(self.names.renamed(&renamed)))
    }

    /// Refuses a label that would silently become a class of its own.
    fn check_strays(&self) -> Result<(), Cause> {
        let (names, counts) = (self.names.distinct(), self.names.counts());
        let mut spellings = HashMap::<String, Vec<(&String, usize)>>::new();
        for (name, &count) in names.iter().zip(&counts) {
            spellings.entry(stem(name)).or_default().push((name, count));
        }
        let words = names.iter().filter(|name| !cell::is_number(name)).count();
        for ((name, &count), place) in names.iter().zip(&counts).zip(&self.places) {
            let is_only_word = words == 1 && names.len() > 2 && !cell::is_number(name);
            let has_commoner_spelling =
                spellings[&stem(name)].iter().any(|&(other, rows)| other != name && rows >= count);
            let fault = if is_only_word && cell::is_missing(name) {
                "a missing value"
            } else if count == 1 && names.len() > 2 && (is_only_word || summary::title(name).is_some()) {
                "the title of a row that is no sample"
            } else if has_commoner_spelling && name.len() > 1 {
                // Single letters are often classes in both cases.
                "a misspelling of another"
            } else {
                continue;
            };
            return Err(format!(
                "{place} as a label, which looks like {fault}; mend it, or give the column to `categorical`"
            ));
        }
        Ok(())
    }

    /// One spelling for each label, if all are numbers that f64 tells apart. `9` and `9.0` are the same class, but
    /// `1.1` and `1.10`, or `7` and `007`, may be codes.
    fn as_numbers(&self) -> Result<Option<Vec<String>>, Cause> {
        let names = self.names.distinct();
        let number = |name: &String| cell::number(name).filter(|number| number.abs() < 1e15);
        let Some(numbers) = names.iter().map(number).collect::<Option<Vec<f64>>>() else { return Ok(None) };
        let is_padded = |at: usize| matches!(names[at].as_bytes(), [b'0', b'0'..=b'9', ..]);
        let mut first = HashMap::new();
        for (at, number) in numbers.iter().enumerate() {
            let other = *first.entry(number.to_bits()).or_insert(at);
            if other != at && (number.fract() != 0.0 || is_padded(at) || is_padded(other)) {
                let remedy = "spell them alike, or give the column to `categorical` to keep them apart";
                return Err(format!(
                    "{} and {}, which are the same number; {remedy}",
                    self.places[other], self.places[at]
                ));
            }
        }
        Ok(Some(numbers.into_iter().map(label_of).collect()))
    }

    pub fn note(&self) -> Option<String> {
        let line = self.first_unlabelled_line?;
        Some(format!("rows without a label were left out: {}, from line {line} on", self.unlabelled))
    }
}
