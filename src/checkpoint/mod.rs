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
mod compare;
mod file;
mod info;
pub(crate) mod output;
mod reader;
mod tensors;
mod writer;

use std::path::{Path, PathBuf};

pub use compare::check_same;
use file::CHECKPOINT;
pub use info::DataInfo;
pub(crate) use reader::{Reader, Stored};
pub(crate) use tensors::Tensors;
pub(crate) use writer::{encode, save, save_in_parts};

use crate::{Error, Result};

/// What a file holds, such as `pc-run` or `coevolution-model`. The file is read whole, and verified.
pub fn kind(path: impl AsRef<Path>) -> Result<String> {
    Stored::open(path.as_ref()).map(|stored| stored.kind)
}

/// The notes that a [marked run](crate::pc::MarkedRule::save) or a [pipeline of segments](crate::pc::MarkedPipeline::save)
/// was saved with. No tensor is read.
pub fn notes<N: serde::de::DeserializeOwned>(path: impl AsRef<Path>) -> Result<N> {
    #[derive(serde::Deserialize)]
    struct Description<N> {
        notes: N,
    }
    Reader::state_of(path.as_ref()).map(|description: Description<N>| description.notes)
}

/// Fails now, rather than after training, if a checkpoint could not be saved at `path`.
///
/// The path must not lead to one of the run's `inputs`. It must be a free name in a folder that can be written to, an
/// empty file, or a checkpoint of this crate. Every `save` and `export` refuses to replace any other file, too.
pub fn check_output(path: impl AsRef<Path>, inputs: &[&Path]) -> Result<()> {
    CHECKPOINT.check(path.as_ref(), inputs)
}

/// Copies the checkpoint at `path`, if there is one, to `FILE.previous`, and returns the path of the copy.
///
/// Call it before a fresh run first saves, so that forgetting to resume does not cost the run in the file. Earlier
/// copies are kept too, the oldest as `FILE.previous.1`.
pub fn keep_previous(path: impl AsRef<Path>) -> Result<Option<PathBuf>> {
    let path = path.as_ref();
    CHECKPOINT.check_replaceable(path).map_err(|cause| Error::in_file(path, "", cause))?;
    if !path.metadata().is_ok_and(|found| found.len() > 0) {
        return Ok(None);
    }
    let previous = path.with_added_extension("previous");
    output::back_up(path, &previous)
        .map_err(|cause| Error::in_file(&previous, "the earlier run could not be copied there: ", cause))?;
    Ok(Some(previous))
}
