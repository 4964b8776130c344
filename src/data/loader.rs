//! From a path to a training and a test set.

use std::path::{Path, PathBuf};

use super::{
    DateOrder, Expected, Label, Options, Role, Rows, Schema, Split, format, options,
    part::Reading,
    source::{Source, in_file},
};
use crate::{
    Error, Result,
    batch::{Division, Samples},
};

/// Reads tables (CSV, TSV), IDX files, NPY arrays and NPZ archives, gzipped or not, which it
/// recognises by content. It also reads CIFAR's binary files, and folders of image files.
///
/// A column is given by its name or, failing that, by its index: from 0, or from the end if negative.
#[derive(Clone, Debug, Default)]
pub struct Loader {
    options: Options,
}

fn strings(columns: impl IntoIterator<Item: ToString>) -> Vec<String> {
    columns.into_iter().map(|column| column.to_string()).collect()
}

/// Settings.
impl Loader {
    /// 1 GiB.
    pub const DEFAULT_MAX_BYTES: u64 = options::DEFAULT_MAX_BYTES;

    /// A loader that [infers](Label::Inferred) a table's label, and what its other columns are.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the test set from this file.
    pub fn with_test(self, path: impl Into<PathBuf>) -> Self {
        Self { options: Options { test: Some(path.into()), ..self.options } }
    }

    /// Chooses the label column.
    pub fn with_label(self, label: Label) -> Self {
        Self { options: Options { label, ..self.options } }
    }

    /// Says whether a table's first row is a header, where its content leaves that open.
    pub fn with_header(self, header: bool) -> Self {
        Self { options: Options { header: Some(header), ..self.options } }
    }

    /// Says which character separates a table's cells, in place of the one that its first rows suggest.
    pub fn with_separator(self, separator: char) -> Self {
        Self { options: Options { separator: Some(separator), ..self.options } }
    }

    /// Says whether the day or the month comes first in a table's dates, where no cell of their column shows it.
    pub fn with_date_order(self, order: DateOrder) -> Self {
        Self { options: Options { date_order: Some(order), ..self.options } }
    }

    /// Reads and scales a training table as it was for a saved model.
    pub(crate) fn with_saved_table(self, schema: Option<Schema>, scales_plainly: bool) -> Self {
        Self { options: Options { schema, scales_plainly, ..self.options } }
    }

    /// Leaves these columns of a table out.
    pub fn with_ignored(self, columns: impl IntoIterator<Item: ToString>) -> Self {
        Self { options: Options { ignored: strings(columns), ..self.options } }
    }

    /// Takes these columns of a table as categories, even if they hold numbers. Labels then keep their spelling.
    ///
    /// All their values are then saved with a model and may appear in samples, even names and rare ones.
    pub fn with_categorical(self, columns: impl IntoIterator<Item: ToString>) -> Self {
        Self { options: Options { categorical: strings(columns), ..self.options } }
    }

    /// Takes these columns of a table as numbers to learn from, even if they look like ids.
    pub fn with_numeric(self, columns: impl IntoIterator<Item: ToString>) -> Self {
        Self { options: Options { numeric: strings(columns), ..self.options } }
    }

    /// Reads the labels as numbers to predict, and not as classes.
    pub fn with_regression(self, is_regression: bool) -> Self {
        Self { options: Options { is_regression, ..self.options } }
    }

    /// Decides which examples are held out where there is no test set.
    pub fn with_seed(self, seed: u64) -> Self {
        Self { options: Options { seed, ..self.options } }
    }

    /// Holds nothing out of a table that has no test set.
    pub(crate) fn keeping_all(self) -> Self {
        Self { options: Options { keeps_all: true, ..self.options } }
    }

    /// For cross-validation: cuts the training examples into `count` folds with equal shares of every class, and
    /// makes the one with this index the test set, in place of any other.
    pub fn with_fold(self, index: usize, count: usize) -> Self {
        Self { options: Options { division: Division::Fold { index, count }, ..self.options } }
    }

    /// Resizes every image file until it covers `[height, width]` pixels, and crops it to them about its centre.
    ///
    /// Without this, images keep their size if most have the same and that is at most 128 × 128 pixels. Otherwise they
    /// get about 64 × 64, and the [notes](Split::notes) say so.
    pub fn with_size(self, size: [usize; 2]) -> Self {
        Self { options: Options { size: Some(size), ..self.options } }
    }

    /// Reads every image file as red, green and blue, as a pretrained network takes it: grey becomes three equal
    /// channels, and what is transparent shows white.
    pub fn with_rgb(self, is_rgb: bool) -> Self {
        Self { options: Options { is_rgb, ..self.options } }
    }

    /// Reads images and arrays as they were read for a saved model, whose samples have this shape, if it is known.
    pub(crate) fn with_saved_images(self, shape: &[usize], reduces_pixels: bool) -> Self {
        let shape = (!shape.is_empty()).then(|| shape.to_vec());
        Self { options: Options { shape, reduces_pixels, ..self.options } }
    }

    /// Refuses a file, or a folder of images, that holds, or expands to, more bytes than this. A table's features may
    /// take four times as many. More than a quarter of [`memory_limit`](crate::memory_limit) is refused in any case.
    pub fn with_max_bytes(self, max_bytes: u64) -> Self {
        Self { options: Options { max_bytes, ..self.options } }
    }

    /// Keeps a table of more values than this in f32, which halves its memory, unless that would blur a column.
    pub fn with_exact_values(self, count: usize) -> Self {
        Self { options: Options { exact_values: count, ..self.options } }
    }
}

/// Reading.
impl Loader {
    /// Reads a file, or a folder of IDX, NPY or CIFAR files, or one with a subfolder of images for each class. Where
    /// there is no test set, a fifth of every class is held out.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Split> {
        let path = path.as_ref();
        let Reading { first, mut second, is_divided, schema, mut notes, may_mirror, .. } =
            format::read(path, &self.options, None)?;
        let class_names = first.class_names(&self.options).map_err(in_file(path))?;
        let feature_names = schema.as_ref().map_or(Vec::new(), |schema| schema.feature_names());
        let (has_labels, is_folded) = (first.labels.is_some(), self.options.is_folded());
        let train = first.into_examples(&class_names).map_err(in_file(path))?;

        let file = self.options.test.as_deref().filter(|_| !is_folded);
        if let Some(file) = file {
            let (width, is_single) = (train.d_input(), train.samples().is_single());
            let expected = Expected {
                width,
                feature_names: &[],
                schema: schema.as_ref(),
                classes: &class_names,
                has_labels,
                is_single,
            };
            let shape = Some(train.samples().shape().to_vec());
            let options = Options { shape, test_only: true, ..self.options.clone() };
            let reading = format::read(file, &options, Some(&expected))?;
            notes.extend(reading.notes.into_iter().map(|note| format!("in the test set, {note}")));
            second = Some(reading.second.unwrap_or(reading.first));
        }
        let is_whole = second.is_none() && schema.is_some() && !self.options.divides();
        let (train, test) = match second.filter(|_| is_divided || !is_folded) {
            Some(test) => (train, test.into_examples(&class_names).map_err(in_file(file.unwrap_or(path)))?),
            None if is_whole => (train.clone(), train),
            None => train.divide(self.options.division, self.options.seed).map_err(in_file(path))?,
        };
        let [found, expected] = [&test, &train].map(|set| (set.samples().shape(), set.d_target()));
        if found != expected {
            let cause = format!(
                "its test samples have shape {:?} and {} targets, but the training samples {:?} and {}",
                found.0, found.1, expected.0, expected.1
            );
            return Err(Error::file(file.unwrap_or(path), cause));
        }
        let labels = schema.iter().flat_map(|schema| schema.having(Role::Label)).map(|(at, column)| column.title(at));
        let numbered = (1..).map(|number| format!("target {number}"));
        let target_names = labels.chain(numbered).take(train.targets().map_or(0, Samples::width)).collect();
        let Options { reduces_pixels, scales_plainly, .. } = self.options;
        Ok(Split {
            feature_names,
            target_names,
            schema,
            notes,
            may_mirror,
            reduces_pixels,
            scales_plainly,
            is_whole,
            ..Split::new(train, test)
        })
    }

    /// Reads a text in UTF-8 or marked UTF-16, gzipped or not. Every line then ends in `\n`.
    ///
    /// A text of more than an eighth of [`memory_limit`](crate::memory_limit) is refused, so that there is room for a
    /// token of four bytes for each character.
    pub fn text(&self, path: impl AsRef<Path>) -> Result<String> {
        Source::open(path.as_ref(), self.options.max_bytes)?.into_string().map_err(in_file(path.as_ref()))
    }

    /// Reads everything at `path` to predict from.
    pub(crate) fn rows(&self, path: &Path, expected: &Expected<'_>) -> Result<Rows> {
        Rows::read(path, &self.options, expected)
    }
}
