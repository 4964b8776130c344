//! Saving and resuming: one safetensors file holds a whole run.
//!
//! The calls are [`Trainer::save`](crate::pc::Trainer::save),
//! [`KppcNetwork::export`](crate::pc::KppcNetwork::export) and
//! [`Evolution::save`](crate::gan::Evolution::save), each with its `load` and `restore`.
//!
//! ```
//! use backburn::{
//!     checkpoint::DataInfo,
//!     pc::{KppcNetworkConfig, Trainer},
//! };
//! type B = backburn::DefaultBackend;
//! # let folder = tempfile::tempdir().unwrap();
//! # let (path, device) = (folder.path().join("run.safetensors"), Default::default());
//!
//! let trainer = Trainer::<B>::new(KppcNetworkConfig::from_sizes(&[4, 8, 2]).init(&device)?)?;
//! trainer.save(&path, &DataInfo::default())?;
//! let (loaded, _data) = Trainer::<B>::load(&path, &device)?;
//! assert_eq!(loaded.network().state_dict(), trainer.network().state_dict());
//! # Ok::<(), backburn::Error>(())
//! ```

mod atomic;
mod file;
mod tensors;

pub(crate) use file::{Stored, encode, save};
use serde::{Deserialize, Serialize};
pub(crate) use tensors::Tensors;

use crate::{
    Error, Result,
    batch::{Examples, Standardizer},
};

/// What a model needs to know about its data to be applied to new rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DataInfo {
    /// The shape of one sample.
    pub sample_shape: Vec<usize>,
    /// How samples were standardised.
    pub standardizer: Option<Standardizer>,
    /// The name of each class.
    pub class_names: Vec<String>,
    /// The name of each feature, if they had names.
    pub feature_names: Vec<String>,
}

impl DataInfo {
    /// Describes a training set, with the standardiser that it has been given.
    pub fn new(train: &Examples, feature_names: &[String]) -> Self {
        Self {
            sample_shape: train.samples().shape().to_vec(),
            standardizer: train.samples().standardizer().cloned(),
            class_names: train.class_names().to_vec(),
            feature_names: feature_names.to_vec(),
        }
    }
}

/// An error that names the first setting in which what was stored differs from what is given now.
pub fn check_same<T: Serialize>(what: &str, stored: &T, given: &T) -> Result<()> {
    use serde_json::Value;
    fn compare(path: String, stored: &Value, given: &Value) -> Result<()> {
        match (stored, given) {
            _ if stored == given => Ok(()),
            (Value::Object(stored), Value::Object(given)) if stored.keys().eq(given.keys()) => {
                stored.iter().try_for_each(|(key, value)| compare(format!("{path}.{key}"), value, &given[key]))
            }
            (Value::Array(stored), Value::Array(given)) if stored.len() == given.len() => (0..stored.len())
                .try_for_each(|index| compare(format!("{path}.{index}"), &stored[index], &given[index])),
            _ => {
                let [stored, given] =
                    [stored, given].map(|value| value.to_string().chars().take(120).collect::<String>());
                Err(Error::invalid(format!("`{path}`"), given, format!("{stored}, as in the checkpoint")))
            }
        }
    }
    let json = |value: &T| serde_json::to_value(value).map_err(|error| Error::invalid(what, error, "plain data"));
    compare(what.into(), &json(stored)?, &json(given)?)
}
