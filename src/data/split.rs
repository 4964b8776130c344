//! A data set in its two parts.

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
    /// The features' names, if the file had a header.
    pub feature_names: Vec<String>,
}

impl Split {
    /// Standardises both sets by the training set's [means and deviations](Standardizer::new), and
    /// returns these.
    pub fn standardize(&mut self) -> Result<Standardizer> {
        let standardizer = Standardizer::new(self.train.samples());
        (self.train, self.test) = (self.train.standardized(&standardizer)?, self.test.standardized(&standardizer)?);
        Ok(standardizer)
    }
}
