//! A data set in its two parts.

use super::Schema;
use crate::{
    Result,
    batch::{Examples, Standardizer},
};

/// A training set and a test set with the same features and classes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Split {
    /// To learn from.
    pub train: Examples,
    /// To measure on.
    pub test: Examples,
    /// The features' names, if the file had a header. An indicator is named `column=category`.
    pub feature_names: Vec<String>,
    /// The targets' names, if it was [read for regression](super::Loader::with_regression).
    pub target_names: Vec<String>,
    /// A table's columns.
    pub schema: Option<Schema>,
    /// What the loader left out or filled in, as lines for people to read.
    pub notes: Vec<String>,
    /// Whether the samples are images that keep their class in a mirror, so that training may flip them unasked.
    /// The loader knows that only of CIFAR.
    pub may_mirror: bool,
    /// Whether image files were read as for a model of format 1 or 2: without alpha, and in 8 bits.
    pub(crate) reduces_pixels: bool,
}

impl Split {
    /// A data set of examples that are in memory already.
    pub fn new(train: Examples, test: Examples) -> Self {
        Self {
            train,
            test,
            feature_names: Vec::new(),
            target_names: Vec::new(),
            schema: None,
            notes: Vec::new(),
            may_mirror: false,
            reduces_pixels: false,
        }
    }

    /// Standardises both sets by the training set's [means and deviations](Standardizer::new), and
    /// returns these. Targets that have [names](Self::target_names) are standardised too, by their own.
    pub fn standardize(&mut self) -> Result<Standardizer> {
        let standardizer = Standardizer::new(self.train.samples());
        let of_targets = self.train.targets().filter(|_| !self.target_names.is_empty()).map(Standardizer::new);
        let apply = |set: &Examples| {
            of_targets.iter().try_fold(set.standardized(&standardizer)?, |set, own| set.with_standardized_targets(own))
        };
        (self.train, self.test) = (apply(&self.train)?, apply(&self.test)?);
        Ok(standardizer)
    }
}
