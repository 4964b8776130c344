//! The settings of a [`Loader`](super::Loader), as the readers see them.

use std::path::PathBuf;

use super::{
    label::Label,
    schema::{DateOrder, Schema},
};
use crate::batch::Division;

/// The share of the examples that is held out where there is no test part.
const HELD_OUT: f64 = 0.2;
pub(super) const DEFAULT_MAX_BYTES: u64 = 1 << 30;

/// The loader's builder methods document the fields that users set.
#[derive(Clone, Debug)]
pub(super) struct Options {
    pub test: Option<PathBuf>,
    pub division: Division,
    /// Whether all rows of a table are for training where there is no test set.
    pub keeps_all: bool,
    pub seed: u64,
    pub label: Label,
    pub header: Option<bool>,
    pub separator: Option<char>,
    pub date_order: Option<DateOrder>,
    pub ignored: Vec<String>,
    pub categorical: Vec<String>,
    pub numeric: Vec<String>,
    pub is_regression: bool,
    pub max_bytes: u64,
    pub exact_values: usize,
    /// The height and width that image files are resized to.
    pub size: Option<[usize; 2]>,
    /// Whether image files become red, green and blue, whatever channels they have.
    pub is_rgb: bool,
    /// The shape of a sample, where a saved model or the training set has decided it already.
    pub shape: Option<Vec<usize>>,
    /// Whether image files are read as for a model of format 1 or 2: without alpha, and in 8 bits.
    pub reduces_pixels: bool,
    /// The schema of a run that is resumed, which a training table is then read by.
    pub schema: Option<Schema>,
    /// Whether a table is standardised as for a model of format 1 or 2: by its plain means and deviations.
    pub scales_plainly: bool,
    /// Whether only the test part is wanted, of data that has one.
    pub test_only: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            test: None,
            division: Division::Share(HELD_OUT),
            keeps_all: false,
            seed: 0,
            label: Label::Inferred,
            header: None,
            separator: None,
            date_order: None,
            ignored: Vec::new(),
            categorical: Vec::new(),
            numeric: Vec::new(),
            is_regression: false,
            max_bytes: DEFAULT_MAX_BYTES,
            exact_values: usize::MAX,
            size: None,
            is_rgb: false,
            shape: None,
            reduces_pixels: false,
            schema: None,
            scales_plainly: false,
            test_only: false,
        }
    }
}

impl Options {
    /// Whether the test set is to come out of the training examples.
    pub fn divides(&self) -> bool {
        (self.test.is_none() && !self.keeps_all) || self.is_folded()
    }

    /// Whether a fold of the training examples takes the place of any other test set.
    pub fn is_folded(&self) -> bool {
        matches!(self.division, Division::Fold { .. })
    }
}
