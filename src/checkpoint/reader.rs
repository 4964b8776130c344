//! Reading a checkpoint, at once or in parts.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{Cursor, Read, Seek, SeekFrom},
    path::Path,
};

use burn::tensor::TensorData;
use safetensors::tensor::{Metadata, TensorInfo};
use serde::de::DeserializeOwned;

use super::{
    file::{MAX_HEADER_BYTES, STATE, TYPES, VERSION, VERSION_KEY},
    tensors::Tensors,
};
use crate::{
    Error, Result,
    support::error::{Cause, check_size},
};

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
        check_kind(path, &stored.kind, kinds)?;
        build(stored).map_err(|cause| Error::in_file(path, "", cause))
    }

    pub fn open(path: &Path) -> Result<Self> {
        Self::read(path).map_err(|cause| Error::in_file(path, "", cause))
    }

    pub fn state<S: DeserializeOwned>(&self) -> Result<S> {
        parse_state(&self.state)
    }

    fn read(path: &Path) -> Result<Self, Cause> {
        check_size("the checkpoint", std::fs::metadata(path)?.len(), crate::memory_limit())?;
        Self::parse(&std::fs::read(path)?)
    }

    /// The inverse of [`encode`](super::encode).
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        Self::parse(bytes).map_err(|cause| Error::other(format!("a message from another rank is unreadable: {cause}")))
    }

    fn parse(bytes: &[u8]) -> Result<Self, Cause> {
        let mut reader = Reader::new(Cursor::new(bytes))?;
        let tensors = reader.take("")?;
        Ok(Self { kind: reader.kind, state: reader.state, tensors })
    }
}

/// A file whose header has been verified. Its tensors are read and verified as they are taken.
pub(crate) struct Reader<R = File> {
    source: R,
    /// The offset of the first tensor.
    start: u64,
    kind: String,
    state: String,
    /// The place and the checksum of each tensor that has not been taken.
    unread: BTreeMap<String, (TensorInfo, u32)>,
}

impl Reader {
    /// Like [`Stored::load`], but `build` must take all tensors itself.
    pub fn load<T>(path: &Path, kinds: &[&str], build: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut reader = Self::open(path)?;
        check_kind(path, &reader.kind, kinds)?;
        let built = build(&mut reader).and_then(|built| reader.take("")?.finish().map(|()| built));
        built.map_err(|cause| Error::in_file(path, "", cause))
    }

    /// The description in a file of any kind.
    pub fn state_of<S: DeserializeOwned>(path: &Path) -> Result<S> {
        Self::open(path)?.state().map_err(|cause| Error::in_file(path, "", cause))
    }

    fn open(path: &Path) -> Result<Self> {
        File::open(path).map_err(Cause::from).and_then(Self::new).map_err(|cause| Error::in_file(path, "", cause))
    }
}

impl<R: Read + Seek> Reader<R> {
    fn new(mut source: R) -> Result<Self, Cause> {
        let (header, start) = read_header(&mut source)?;
        let mut fields = header.metadata().clone().unwrap_or_default();
        let mut field = |key: &str| {
            fields.remove(key).ok_or_else(|| format!("it is no backburn checkpoint: its metadata lacks `{key}`"))
        };
        let version = field(VERSION_KEY)?;
        if !version.parse().is_ok_and(|version: u32| (1..=VERSION).contains(&version)) {
            return Err(format!(
                "it has format version {version}, and this backburn reads up to version {VERSION}; upgrade it"
            )
            .into());
        }
        let (kind, state) = (field("kind")?, field(STATE)?);
        let mut checksums: BTreeMap<String, u32> = serde_json::from_str(&field("checksums")?)
            .map_err(|error| format!("its checksums are corrupted: {error}"))?;
        if checksums.remove(STATE) != Some(crc32fast::hash(state.as_bytes())) {
            return Err("its description is corrupted: the checksum differs".into());
        }
        let mut unread = BTreeMap::new();
        for (name, info) in BTreeMap::from_iter(header.tensors()) {
            let checksum = checksums.remove(&name).ok_or_else(|| format!("the tensor `{name}` is extra"))?;
            unread.insert(name, (info.clone(), checksum));
        }
        match checksums.keys().next() {
            Some(name) => Err(format!("the tensor `{name}` is missing").into()),
            None => Ok(Self { source, start, kind, state, unread }),
        }
    }

    pub fn state<S: DeserializeOwned>(&self) -> Result<S> {
        parse_state(&self.state)
    }

    /// Reads the tensors whose names start with `prefix`.
    pub fn take(&mut self, prefix: &str) -> Result<Tensors> {
        let mut tensors = Tensors::default();
        for (name, (info, checksum)) in self.unread.extract_if(.., |name, _| name.starts_with(prefix)) {
            let fault = |fault: &str| Error::other(format!("the tensor `{name}` is {fault}"));
            let (start, end) = info.data_offsets;
            check_size(format_args!("the tensor `{name}`"), (end - start) as u64, crate::memory_limit())?;
            let mut bytes = vec![0; end - start];
            self.source.seek(SeekFrom::Start(self.start + start as u64))?;
            self.source.read_exact(&mut bytes)?;
            if checksum != crc32fast::hash(&bytes) {
                return Err(fault("corrupted: its checksum differs"));
            }
            let known = TYPES.into_iter().find(|&(_, stored)| stored == info.dtype);
            let (dtype, _) = known.ok_or_else(|| fault("of an unknown type"))?;
            // A side of zero hides the others from the size check of safetensors, and Burn multiplies them.
            if info.shape.iter().try_fold(1usize, |size, &side| size.checked_mul(side.max(1))).is_none() {
                return Err(fault(&format!("of the impossible shape {:?}", info.shape)));
            }
            tensors.0.insert(name, TensorData::from_bytes_vec(bytes, info.shape, dtype));
        }
        Ok(tensors)
    }
}

/// The safetensors header, and the offset at which it ends. The tensors must fill the rest of the source.
fn read_header(source: &mut (impl Read + Seek)) -> Result<(Metadata, u64), Cause> {
    let size = source.seek(SeekFrom::End(0))?;
    source.rewind()?;
    let mut length = [u8::MAX; 8];
    if size >= 8 {
        source.read_exact(&mut length)?;
    }
    let length = u64::from_le_bytes(length);
    if length > MAX_HEADER_BYTES || 8 + length > size {
        return Err("it is truncated within its header, or is no safetensors file".into());
    }
    let mut json = vec![0; length as usize];
    source.read_exact(&mut json)?;
    let header: Metadata =
        serde_json::from_slice(&json).map_err(|error| format!("its header is corrupted: {error}"))?;
    if header.data_len() as u64 != size - 8 - length {
        return Err(format!("it is truncated or too long: its tensors do not end at its {size} bytes").into());
    }
    Ok((header, 8 + length))
}

fn check_kind(path: &Path, kind: &str, kinds: &[&str]) -> Result<()> {
    if kinds.contains(&kind) {
        return Ok(());
    }
    Err(Error::file(path, format!("it is of kind {kind:?}, where {} is needed", kinds.join(" or "))))
}

fn parse_state<S: DeserializeOwned>(state: &str) -> Result<S> {
    serde_json::from_str(state).map_err(|error| Error::other(format!("its description is not understood: {error}")))
}
