//! What a file says about its model's data.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Reader, check_same};
use crate::{
    Error, Result,
    batch::{Examples, Standardizer},
    data::{LevelCodec, Loader, Schema, Split, TableCodec},
};

/// What a model needs to know about its data to be applied to new rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DataInfo {
    /// The shape of one sample. Image files are resized and cropped to it.
    pub sample_shape: Vec<usize>,
    /// How samples were standardised.
    pub standardizer: Option<Standardizer>,
    /// The name of each class.
    pub class_names: Vec<String>,
    /// The name of each feature, if they had names.
    pub feature_names: Vec<String>,
    /// The columns of the training table.
    #[serde(default)]
    pub schema: Option<Schema>,
    /// The name of each target of a regression.
    #[serde(default)]
    pub target_names: Vec<String>,
    /// How the targets were standardised.
    #[serde(default)]
    pub target_standardizer: Option<Standardizer>,
    /// How a table's rows were coded for a generator.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub codec: Option<TableCodec>,
    /// How they were coded for a population that learns by likelihood.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) levels: Option<LevelCodec>,
    /// Whether image files keep their transparency and 16 bits. They did not for models of formats 1 and 2.
    #[serde(default)]
    keeps_pixels: bool,
    /// Checksums of the raw values of the training set and of the test set.
    #[serde(default)]
    checksums: Option<[u32; 2]>,
}

impl DataInfo {
    /// Describes a data set with all that [`predict`](crate::pc::predict) needs to read new rows as it was read.
    /// [`Split::new`] makes a data set of examples that are in memory.
    pub fn of(data: &Split) -> Self {
        Self {
            sample_shape: data.train.samples().raw_shape().to_vec(),
            standardizer: data.train.samples().standardizer().cloned(),
            class_names: data.train.class_names().to_vec(),
            feature_names: data.feature_names.clone(),
            schema: data.schema.clone(),
            target_names: data.target_names.clone(),
            target_standardizer: data.train.targets().and_then(|targets| targets.standardizer().cloned()),
            keeps_pixels: !data.reduces_pixels,
            checksums: Some([&data.train, &data.test].map(Examples::checksum)),
            codec: None,
            levels: None,
        }
    }

    /// The columns that a generator's samples have, if they are the rows of a table.
    pub(crate) fn generated_columns(&self) -> Option<Schema> {
        self.levels.as_ref().map(LevelCodec::schema).or_else(|| self.codec.as_ref().map(TableCodec::schema))
    }

    /// The description in a checkpoint or an export of any kind.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Description {
            data: DataInfo,
        }
        Reader::state_of(path.as_ref()).map(|description: Description| description.data)
    }

    /// Sets `loader` to read files as this model's data was read, whatever the defaults are now. Load the data of a
    /// run that is to be resumed with it.
    pub fn loader(&self, loader: Loader) -> Loader {
        let schema = self.schema.clone().or_else(|| self.generated_columns());
        let scales_plainly = self.standardizer.as_ref().is_some_and(Standardizer::is_plain);
        loader.with_saved_images(&self.sample_shape, !self.keeps_pixels).with_saved_table(schema, scales_plainly)
    }

    /// An error unless a run that was saved with this description may go on with the `given` data. What was not
    /// saved is not compared.
    pub fn check_resumes_with(&self, given: &Self) -> Result<()> {
        let Some((saved, found)) = self.checksums.zip(given.checksums) else {
            return self.check_without_checksums(given);
        };
        // Equal checksums show that the pixels were read alike.
        let mut comparable = Self { checksums: self.checksums, keeps_pixels: self.keeps_pixels, ..given.clone() };
        if saved != found {
            // Changed values also change the standardisers, which would be the wrong thing to name.
            comparable.standardizer = self.standardizer.clone();
            comparable.target_standardizer = self.target_standardizer.clone();
        }
        check_same("data", self, &comparable)?;
        if saved != found {
            let set = if saved[0] == found[0] { "test" } else { "training" };
            return Err(Error::other(format!(
                "the values or labels of the {set} set have changed since the checkpoint was saved; resume with the same data, or start a new run"
            )));
        }
        Ok(())
    }

    /// Compares what every file holds. Without checksums, the standardiser is what shows changed values.
    fn check_without_checksums(&self, given: &Self) -> Result<()> {
        // A large table may have been kept in another precision.
        let is_alike =
            matches!((&self.standardizer, &given.standardizer), (Some(saved), Some(found)) if saved.is_like(found));
        let comparable = Self {
            sample_shape: given.sample_shape.clone(),
            standardizer: if is_alike { &self.standardizer } else { &given.standardizer }.clone(),
            class_names: given.class_names.clone(),
            feature_names: given.feature_names.clone(),
            codec: given.codec.clone(),
            ..self.clone()
        };
        check_same("data", self, &comparable)
    }
}
