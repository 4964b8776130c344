//! How well predictions match the truth. Each score prints as a short report.

use std::fmt;

use crate::{
    Error, Result,
    support::error::{check_index, check_positive, check_shape},
};

/// With more classes, a report leaves out the matrix.
const PRINTED_CLASSES: usize = 20;

/// How often each class was taken for each.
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
    counts: std::collections::BTreeMap<[usize; 2], usize>,
}

fn share(part: usize, whole: usize) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

/// A share is `None` where it is of no samples.
impl Confusion {
    /// For these classes, without any samples yet.
    pub fn new(names: impl IntoIterator<Item: ToString>) -> Self {
        Self { names: names.into_iter().map(|name| name.to_string()).collect(), counts: Default::default() }
    }

    /// Counts one sample.
    pub fn add(&mut self, truth: usize, guess: usize) -> Result<()> {
        check_index("class", truth.max(guess), self.names.len())
            .map(|()| *self.counts.entry([truth, guess]).or_default() += 1)
    }

    /// The samples of class `truth` that were taken for `guess`.
    pub fn count(&self, truth: usize, guess: usize) -> usize {
        self.counts.get(&[truth, guess]).copied().unwrap_or(0)
    }

    /// The samples of a class.
    pub fn support(&self, class: usize) -> usize {
        self.sum(|[truth, _]| truth == class)
    }

    /// The share of all samples that were told right.
    pub fn accuracy(&self) -> Option<f64> {
        share(self.sum(|[truth, guess]| truth == guess), self.sum(|_| true))
    }

    /// The mean recall of the classes that have samples.
    pub fn balanced_accuracy(&self) -> Option<f64> {
        let recalls: Vec<f64> = (0..self.names.len()).filter_map(|class| self.recall(class)).collect();
        (!recalls.is_empty()).then(|| recalls.iter().sum::<f64>() / recalls.len() as f64)
    }

    /// The accuracy of always guessing the class that most of these samples have.
    pub fn baseline(&self) -> Option<f64> {
        share((0..self.names.len()).map(|class| self.support(class)).max()?, self.sum(|_| true))
    }

    /// The share of the guesses of a class that were right.
    pub fn precision(&self, class: usize) -> Option<f64> {
        share(self.count(class, class), self.sum(|[_, guess]| guess == class))
    }

    /// The share of the samples of a class that were found.
    pub fn recall(&self, class: usize) -> Option<f64> {
        share(self.count(class, class), self.support(class))
    }

    fn sum(&self, counts: impl Fn([usize; 2]) -> bool) -> usize {
        self.counts.iter().filter(|(pair, _)| counts(**pair)).map(|(_, count)| count).sum()
    }
}

impl fmt::Display for Confusion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let percent = |share: Option<f64>| share.map_or("-".into(), |share| format!("{:.1}%", 100.0 * share));
        let names: Vec<String> = self.names.iter().map(|name| name.escape_debug().take(24).collect()).collect();
        let wide = names.iter().map(|name| name.chars().count()).fold(5, usize::max);
        let guesses = if names.len() <= PRINTED_CLASSES { &names[..] } else { &[] };
        let digits = self.counts.values().max().map_or(1, |most| most.to_string().len());
        let room = |guess: &String| guess.chars().count().max(digits);
        write!(
            formatter,
            "{:wide$}  precision  recall  samples{}",
            "class",
            if guesses.is_empty() { "" } else { "  taken for:" }
        )?;
        guesses.iter().try_for_each(|guess| write!(formatter, " {guess:>0$}", room(guess)))?;
        for (class, name) in names.iter().enumerate() {
            let (precision, recall) = (percent(self.precision(class)), percent(self.recall(class)));
            write!(formatter, "\n{name:wide$}  {precision:>9}  {recall:>6}  {:>7}", self.support(class))?;
            for (at, guess) in guesses.iter().enumerate() {
                write!(formatter, " {:>1$}", self.count(class, at), room(guess) + if at == 0 { 12 } else { 0 })?;
            }
        }
        let (balanced, baseline) = (percent(self.balanced_accuracy()), percent(self.baseline()));
        write!(formatter, "\nbalanced accuracy {balanced}; the majority class alone gives an accuracy of {baseline}")
    }
}

/// The errors of a regression on one target, in its own units.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Residuals {
    /// 1 less the squared error over the target's variance. `None` if the target does not vary.
    pub r2: Option<f64>,
    /// The root of the mean squared error.
    pub rmse: f64,
    /// The mean absolute error.
    pub mae: f64,
    /// The root mean squared error of always guessing the mean.
    pub baseline: f64,
}

impl Residuals {
    /// There must be a finite prediction for each true value.
    pub fn new(truth: &[f64], predictions: &[f64]) -> Result<Self> {
        check_shape("the list of predictions", &[truth.len()], &[predictions.len()])?;
        check_positive("the number of predictions", truth.len())?;
        let mean = |term: &dyn Fn(usize) -> f64| (0..truth.len()).map(term).sum::<f64>() / truth.len() as f64;
        let centre = truth[0] + mean(&|at| truth[at] - truth[0]);
        let (squared, variance) =
            (mean(&|at| (truth[at] - predictions[at]).powi(2)), mean(&|at| (truth[at] - centre).powi(2)));
        if !squared.is_finite() {
            return Err(Error::invalid("the mean squared error", squared, "finite"));
        }
        let (r2, mae) =
            ((variance > 0.0).then(|| 1.0 - squared / variance), mean(&|at| (truth[at] - predictions[at]).abs()));
        Ok(Self { r2, rmse: squared.sqrt(), mae, baseline: variance.sqrt() })
    }
}

impl fmt::Display for Residuals {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { r2, rmse, mae, baseline } = self;
        let r2 = r2.map_or("undefined".into(), |r2| format!("{r2:.4}"));
        // Four digits of the error, whatever its unit.
        let digits = (3.0 - rmse.max(f64::MIN_POSITIVE).log10().floor()).clamp(0.0, 12.0) as usize;
        write!(
            formatter,
            "R² {r2}, RMSE {rmse:.digits$}, MAE {mae:.digits$}; the mean alone gives an RMSE of {baseline:.digits$}"
        )
    }
}
