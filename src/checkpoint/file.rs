//! The file: safetensors with a version, a description in JSON, and checksums.

use std::{
    collections::{BTreeMap, HashMap},
    fs::File,
    io::{self, Read},
    path::Path,
};

use burn::tensor::{DType, TensorData};
use safetensors::{Dtype, SafeTensorError, SafeTensors, tensor::TensorView};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    output::{OutputKind, not_saved},
    tensors::Tensors,
};
use crate::{
    Error, Result,
    support::error::{Cause, check_size},
};

/// The format version that is written. It and all earlier versions are read.
const VERSION: u32 = 3;
/// The key of the version in the metadata, which also marks a file as this crate's.
const VERSION_KEY: &str = "backburn_version";
const TYPES: [(DType, Dtype); 3] = [(DType::F32, Dtype::F32), (DType::F64, Dtype::F64), (DType::U8, Dtype::U8)];
/// The key of the description, in the metadata and among the checksums.
const STATE: &str = "state";
/// The longest header that the safetensors format allows.
const MAX_HEADER_BYTES: u64 = 100_000_000;

pub(super) const CHECKPOINT: OutputKind = OutputKind { noun: "checkpoint", has_mark };

/// Whether a file starts like a safetensors file whose metadata has [`VERSION_KEY`]. The header is searched and not
/// parsed, so that a truncated or corrupted checkpoint is still recognised.
fn has_mark(mut file: File) -> io::Result<bool> {
    const OPENING: &[u8] = br#"{"__metadata__":{"#;
    let mut start = Vec::new();
    (&mut file).take(8 + OPENING.len() as u64).read_to_end(&mut start)?;
    let Some((length, OPENING)) = start.split_first_chunk::<8>() else { return Ok(false) };
    let rest = u64::from_le_bytes(*length).min(MAX_HEADER_BYTES).saturating_sub(OPENING.len() as u64);
    let mut header = Vec::new();
    file.take(rest).read_to_end(&mut header)?;
    // Within a JSON string these quotes would be escaped, so only the key itself matches.
    Ok(String::from_utf8_lossy(&header).contains(&format!(r#""{VERSION_KEY}":""#)))
}

/// Replaces the file at `path` in one step. `collect` gathers the tensors and their description.
pub(crate) fn save<S: Serialize + DeserializeOwned>(
    path: &Path,
    kind: &str,
    collect: impl FnOnce(&mut Tensors) -> Result<S>,
) -> Result<()> {
    let bytes = encode(kind, collect).map_err(|cause| not_saved(path, cause))?;
    check_size("the checkpoint", bytes.len() as u64, crate::memory_limit()).map_err(|cause| not_saved(path, cause))?;
    CHECKPOINT.write(path, &bytes)
}

/// The bytes that [`save`] writes.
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
                TYPES.into_iter().find(|&(dtype, _)| dtype == data.dtype).ok_or("a tensor has an unknown type")?;
            checksums.insert(name, crc32fast::hash(data.as_bytes()));
            views.push((name, TensorView::new(dtype, data.shape.to_vec(), data.as_bytes())?));
        }
        let metadata = [
            (VERSION_KEY, VERSION.to_string()),
            ("kind", kind.into()),
            ("checksums", serde_json::to_string(&checksums)?),
            (STATE, state),
        ];
        Ok(safetensors::serialize(views, Some(metadata.into_iter().map(|(key, value)| (key.into(), value)).collect()))?)
    };
    encode()
        .map_err(|cause| Error::other(format!("the run cannot be stored ({cause}). All its numbers must be finite.")))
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
        serde_json::from_str(&self.state)
            .map_err(|error| Error::other(format!("its description is not understood: {error}")))
    }

    fn read(path: &Path) -> Result<Self, Cause> {
        check_size("the checkpoint", std::fs::metadata(path)?.len(), crate::memory_limit())?;
        Self::parse(&std::fs::read(path)?)
    }

    /// The inverse of [`encode`].
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        Self::parse(bytes).map_err(|cause| Error::other(format!("a message from another rank is unreadable: {cause}")))
    }

    fn parse(bytes: &[u8]) -> Result<Self, Cause> {
        let mut metadata = metadata(bytes)?;
        let mut field = |key: &str| {
            metadata.remove(key).ok_or_else(|| format!("it is no backburn checkpoint: its metadata lacks `{key}`"))
        };
        let version = field(VERSION_KEY)?;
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
            // A side of zero hides the others from the size check of safetensors, and Burn multiplies them.
            if view.shape().iter().try_fold(1usize, |size, &side| size.checked_mul(side.max(1))).is_none() {
                return Err(fault(&format!("of the impossible shape {:?}", view.shape())).into());
            }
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
