//! A data set in its two parts.

use super::{Schema, scaling};
use crate::{
    Error, Result,
    batch::{Examples, Samples, Standardizer},
    support::error::check_shape,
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
    /// Whether a table is standardised as for a model of format 1 or 2: by its plain means and deviations.
    pub(super) scales_plainly: bool,
    /// Whether the loader was told to hold nothing out and found no test set, so that `test` repeats `train`.
    pub(crate) is_whole: bool,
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
            scales_plainly: false,
            is_whole: false,
        }
    }

    /// Standardises both sets by the training set's means and deviations, and returns the standardiser of the samples.
    /// Targets that have [names](Self::target_names) get one of their own.
    ///
    /// A table's outliers do not count towards its scale, and are clipped softly. Its indicators are only shifted, and a
    /// skewed positive target is taken on a log scale. Other data is scaled by [`Standardizer::new`].
    pub fn standardize(&mut self) -> Result<Standardizer> {
        let samples = self.train.samples();
        self.standardize_by(if self.table().is_some() {
            scaling::of_features(samples)
        } else {
            Standardizer::new(samples)
        })
    }

    /// [`standardize`](Self::standardize), which also gives a table with enough rows more features: for each column of
    /// numbers or dates, up to 24 ramps between its quantiles. Take a network's input width from the data afterwards.
    pub fn standardize_and_embed(&mut self) -> Result<Standardizer> {
        let Some(schema) = self.table() else { return self.standardize() };
        let samples = self.train.samples();
        self.standardize_by(scaling::of_features(samples).with_embeddings(scaling::embeddings(samples, schema)))
    }

    /// The schema, if the samples are the rows of a table and are to be scaled as such.
    pub(crate) fn table(&self) -> Option<&Schema> {
        self.schema.as_ref().filter(|_| !self.scales_plainly && !self.train.samples().is_image_like())
    }

    /// The schema and the training rows of a table that has not been standardised.
    pub(super) fn raw_table(&self) -> Result<(&Schema, &Samples)> {
        let samples = self.train.samples();
        let Some(schema) = self.schema.as_ref().filter(|_| samples.standardizer().is_none()) else {
            return Err(Error::other(
                "a codec needs a table as it was loaded, but this data is standardised or no table",
            ));
        };
        check_shape("a row", &[schema.width()], &[samples.width()]).map(|()| (schema, samples))
    }

    /// Standardises the samples by this standardiser, and any targets as [`standardize`](Self::standardize) does.
    pub fn standardize_by(&mut self, standardizer: Standardizer) -> Result<Standardizer> {
        let measure: fn(&Samples) -> Standardizer =
            if self.table().is_some() { scaling::of_targets } else { Standardizer::new };
        let of_targets = self.train.targets().filter(|_| !self.target_names.is_empty()).map(measure);
        let apply = |set: &Examples| {
            let set = set.standardized(&standardizer)?;
            match &of_targets {
                Some(of_targets) => set.with_standardized_targets(of_targets),
                None => Ok(set),
            }
        };
        (self.train, self.test) = (apply(&self.train)?, apply(&self.test)?);
        Ok(standardizer)
    }
}
