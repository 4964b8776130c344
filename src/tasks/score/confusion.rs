//! The confusion matrix of a classification.

use std::{collections::BTreeMap, fmt};

use crate::{Result, support::error::check_index};

/// With more classes, a report leaves out the matrix.
const PRINTED_CLASSES: usize = 20;

/// How often the samples of each class were taken for each class.
///
/// ```
/// let mut confusion = backburn::score::Confusion::new(["ash", "oak"]);
/// for (truth, guess) in [(0, 0), (0, 1), (1, 1), (0, 0)] {
///     confusion.add(truth, guess)?;
/// }
/// assert_eq!((confusion.accuracy(), confusion.precision(1), confusion.recall(1)), (Some(0.75), Some(0.5), Some(1.0)));
/// # Ok::<(), backburn::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Confusion {
    names: Vec<String>,
    /// For each true class, the count of each class that it was taken for. Zeros are left out, so the size is linear in
    /// the classes.
    rows: Vec<BTreeMap<usize, usize>>,
    /// For each class, the samples that were taken for it.
    guesses: Vec<usize>,
}

fn share(part: usize, whole: usize) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

/// A share of no samples is `None`.
impl Confusion {
    /// For these classes, without any samples yet.
    pub fn new(names: impl IntoIterator<Item: ToString>) -> Self {
        let names: Vec<String> = names.into_iter().map(|name| name.to_string()).collect();
        Self { rows: vec![BTreeMap::new(); names.len()], guesses: vec![0; names.len()], names }
    }

    /// Counts one sample.
    pub fn add(&mut self, truth: usize, guess: usize) -> Result<()> {
        check_index("class", truth.max(guess), self.names.len())?;
        *self.rows[truth].entry(guess).or_default() += 1;
        self.guesses[guess] += 1;
        Ok(())
    }

    /// The names of the classes.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The samples of class `truth` that were taken for `guess`.
    pub fn count(&self, truth: usize, guess: usize) -> usize {
        self.rows.get(truth).and_then(|row| row.get(&guess)).copied().unwrap_or(0)
    }

    /// Each class that samples of class `truth` were taken for, with their number.
    pub fn taken_for(&self, truth: usize) -> impl Iterator<Item = (usize, usize)> {
        self.rows.get(truth).into_iter().flatten().map(|(&guess, &count)| (guess, count))
    }

    /// The samples of a class.
    pub fn support(&self, class: usize) -> usize {
        self.taken_for(class).map(|(_, count)| count).sum()
    }

    /// The share of all samples that were classified correctly.
    pub fn accuracy(&self) -> Option<f64> {
        share((0..self.names.len()).map(|class| self.count(class, class)).sum(), self.samples())
    }

    /// The mean recall of the classes that have samples.
    pub fn balanced_accuracy(&self) -> Option<f64> {
        let recalls: Vec<f64> = (0..self.names.len()).filter_map(|class| self.recall(class)).collect();
        (!recalls.is_empty()).then(|| recalls.iter().sum::<f64>() / recalls.len() as f64)
    }

    /// The accuracy of always guessing the class that most of these samples have.
    pub fn baseline(&self) -> Option<f64> {
        share((0..self.names.len()).map(|class| self.support(class)).max()?, self.samples())
    }

    /// The share of the guesses of a class that were right.
    pub fn precision(&self, class: usize) -> Option<f64> {
        share(self.count(class, class), *self.guesses.get(class)?)
    }

    /// The share of the samples of a class that were found.
    pub fn recall(&self, class: usize) -> Option<f64> {
        share(self.count(class, class), self.support(class))
    }

    fn samples(&self) -> usize {
        self.guesses.iter().sum()
    }
}

impl fmt::Display for Confusion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const TITLE: &str = "  taken for:";
        let percent = |share: Option<f64>| share.map_or("-".into(), |share| format!("{:.1}%", 100.0 * share));
        let names: Vec<String> = self.names.iter().map(|name| name.escape_debug().take(24).collect()).collect();
        let name_width = names.iter().map(|name| name.chars().count()).fold("class".len(), usize::max);
        let columns = if names.len() <= PRINTED_CLASSES { &names[..] } else { &[] };
        let digits = self.rows.iter().flat_map(BTreeMap::values).max().map_or(1, |most| most.to_string().len());
        let width = |column: &String| column.chars().count().max(digits);

        let title = if columns.is_empty() { "" } else { TITLE };
        write!(formatter, "{:name_width$}  precision  recall  samples{title}", "class")?;
        for column in columns {
            write!(formatter, " {column:>0$}", width(column))?;
        }
        for (class, name) in names.iter().enumerate() {
            let (precision, recall) = (percent(self.precision(class)), percent(self.recall(class)));
            write!(formatter, "\n{name:name_width$}  {precision:>9}  {recall:>6}  {:>7}", self.support(class))?;
            write!(formatter, "{:1$}", "", title.len())?;
            for (guess, column) in columns.iter().enumerate() {
                write!(formatter, " {:>1$}", self.count(class, guess), width(column))?;
            }
        }
        let (balanced, baseline) = (percent(self.balanced_accuracy()), percent(self.baseline()));
        write!(formatter, "\nbalanced accuracy {balanced}; the majority class alone gives an accuracy of {baseline}")
    }
}
