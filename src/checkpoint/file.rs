//! The file: safetensors with a version, a description in JSON, and checksums.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
};

use burn::tensor::{DType, TensorData};
use safetensors::{Dtype, SafeTensorError, SafeTensors, tensor::TensorView};
use serde::{Serialize, de::DeserializeOwned};

use super::{Tensors, atomic};
use crate::{
    Error, Result,
    support::error::{Cause, check_size},
};

/// What is written. Every earlier version is a part of it.
const VERSION: u32 = 2;
const TYPES: [(DType, Dtype); 3] = [(DType::F32, Dtype::F32), (DType::F64, Dtype::F64), (DType::U8, Dtype::U8)];
/// The key of the description, in the metadata and among the checksums.
const STATE: &str = "state";

/// Replaces the file at `path` in one step. `collect` gathers the tensors and their description.
pub(crate) fn save<S: Serialize + DeserializeOwned>(
    path: &Path,
    kind: &str,
    collect: impl FnOnce(&mut Tensors) -> Result<S>,
) -> Result<()> {
    let unsaved = |cause: Cause| Error::in_file(path, "it was not saved, and stays as it was: ", cause);
    let bytes = encode(kind, collect).map_err(|cause| unsaved(cause.into()))?;
    check_size("it", bytes.len() as u64, crate::memory_limit()).map_err(|cause| unsaved(cause.into()))?;
    atomic::write(path, &bytes).map_err(|cause| unsaved(cause.into()))
}

/// The bytes of such a file.
pub(crate) fn encode<S: Serialize + DeserializeOwned>(
    kind: &str,
    collect: impl FnOnce(&mut Tensors) -> Result<S>,
) -> Result<Vec<u8>> {
    let mut tensors = Tensors::default();
    let state = collect(&mut tensors)?;
    let encode = || -> Result<Vec<u8>, Cause> {
        let state = serde_json::to_string(&state)?;
        // JSON turns NaN into null. Such a file would not load, and must not replace one that does.
        serde_json::from_str::<S>(&state)?;

        let mut checksums = BTreeMap::from([(STATE, crc32fast::hash(state.as_bytes()))]);
        let mut views = Vec::new();
        for (name, data) in &tensors.0 {
            let (_, dtype) =
                TYPES.into_iter().find(|&(own, _)| own == data.dtype).ok_or("a tensor has an unknown type")?;
            checksums.insert(name, crc32fast::hash(data.as_bytes()));
            views.push((name, TensorView::new(dtype, data.shape.to_vec(), data.as_bytes())?));
        }
        let metadata = [
            ("backburn_version", VERSION.to_string()),
            ("kind", kind.into()),
            ("checksums", serde_json::to_string(&checksums)?),
            (STATE, state),
        ];
        Ok(safetensors::serialize(views, Some(metadata.into_iter().map(|(key, value)| (key.into(), value)).collect()))?)
    };
    encode().map_err(|cause| Error::invalid("the run", format!("unfit to store ({cause})"), "finite"))
}

/// A file's contents, with every checksum verified.
pub(crate) struct Stored {
    pub kind: String,
    state: String,
    pub tensors: Tensors,
}

impl Stored {
    /// Reads a file of one of these kinds, and hands it to `build`. Every error names the file.
    pub fn load<T>(path: &Path, kinds: &[&str], build: impl FnOnce(Self) -> Result<T>) -> Result<T> {
        let stored = Self::open(path)?;
        if !kinds.contains(&stored.kind.as_str()) {
            return Err(Error::file(
                path,
                format!("it is of kind {:?}, where {} is needed", stored.kind, kinds.join(" or ")),
            ));
        }
        build(stored).map_err(|cause| Error::in_file(path, "", cause))
    }

    pub fn open(path: &Path) -> Result<Self> {
        Self::read(path).map_err(|cause| Error::in_file(path, "", cause))
    }

    pub fn state<S: DeserializeOwned>(&self) -> Result<S> {
        serde_json::from_str(&self.state).map_err(|error| {
            Error::invalid("its description", format!("not understood ({error})"), "as the format says")
        })
    }

    fn read(path: &Path) -> Result<Self, Cause> {
        check_size("it", std::fs::metadata(path)?.len(), crate::memory_limit())?;
        Self::parse(&std::fs::read(path)?)
    }

    /// The inverse of [`encode`].
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        Self::parse(bytes).map_err(|cause| Error::invalid("a message", format!("unreadable ({cause})"), "whole"))
    }

    fn parse(bytes: &[u8]) -> Result<Self, Cause> {
        let mut metadata = metadata(bytes)?;
        let mut field = |key: &str| {
            metadata.remove(key).ok_or_else(|| format!("it is no backburn checkpoint: its metadata lacks `{key}`"))
        };
        let version = field("backburn_version")?;
        if !version.parse().is_ok_and(|version: u32| (1..=VERSION).contains(&version)) {
            return Err(format!(
                "it has format version {version}, and this backburn reads up to version {VERSION}; upgrade it"
            )
            .into());
        }
        let (kind, state) = (field("kind")?, field(STATE)?);
        let checksums: BTreeMap<String, u32> = serde_json::from_str(&field("checksums")?)
            .map_err(|error| format!("its checksums are corrupted: {error}"))?;
        if checksums.get(STATE) != Some(&crc32fast::hash(state.as_bytes())) {
            return Err("its description is corrupted: the checksum differs".into());
        }

        let mut tensors = Tensors::default();
        for (name, view) in SafeTensors::deserialize(bytes).map_err(|error| format!("it is corrupted: {error}"))?.iter()
        {
            let fault = |fault: &str| format!("the tensor `{name}` is {fault}");
            if *checksums.get(name).ok_or_else(|| fault("extra"))? != crc32fast::hash(view.data()) {
                return Err(fault("corrupted: its checksum differs").into());
            }
            let (dtype, _) = TYPES
                .into_iter()
                .find(|&(_, stored)| stored == view.dtype())
                .ok_or_else(|| fault("of an unknown type"))?;
            tensors
                .0
                .insert(name.into(), TensorData::from_bytes_vec(view.data().to_vec(), view.shape().to_vec(), dtype));
        }
        match checksums.keys().find(|&name| name != STATE && !tensors.0.contains_key(name)) {
            Some(name) => Err(format!("the tensor `{name}` is missing").into()),
            None => Ok(Self { kind, state, tensors }),
        }
    }
}

fn metadata(bytes: &[u8]) -> Result<HashMap<String, String>, String> {
    use SafeTensorError::{HeaderTooLarge, HeaderTooSmall, InvalidHeaderLength, MetadataIncompleteBuffer};
    match SafeTensors::read_metadata(bytes) {
        Ok((_, header)) => Ok(header.metadata().clone().unwrap_or_default()),
        Err(HeaderTooSmall | HeaderTooLarge | InvalidHeaderLength) => {
            Err("it is truncated within its header, or is no safetensors file".into())
        }
        Err(MetadataIncompleteBuffer) => {
            Err(format!("it is truncated or too long: its tensors do not end at its {} bytes", bytes.len()))
        }
        Err(error) => Err(format!("its header is corrupted: {error}")),
    }
}
