//! Writing a checkpoint, at once or in parts.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    io::{self, BufWriter, Read, Seek, Write},
    path::Path,
};

use safetensors::tensor::{Metadata, TensorInfo};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    atomic,
    file::{CHECKPOINT, STATE, TYPES, VERSION, VERSION_KEY},
    output::not_saved,
    tensors::Tensors,
};
use crate::{
    Error, Result,
    support::error::{Cause, check_size},
};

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

/// Like [`save`], but holds only one part of the tensors at a time.
///
/// The header comes first in the file but is known last, so the tensors wait in a nameless file in the same folder.
pub(crate) fn save_in_parts<S: Serialize + DeserializeOwned>(
    path: &Path,
    kind: &str,
    collect: impl FnOnce(&mut Writer<'_>) -> Result<S>,
) -> Result<()> {
    let spool = || -> Result<_, Cause> {
        CHECKPOINT.check_replaceable(path)?;
        let target = atomic::follow_links(path)?;
        let mut body = BufWriter::new(tempfile::tempfile_in(target.parent().unwrap_or(&target))?);
        let mut writer = Writer::new(&mut body);
        let state = collect(&mut writer)?;
        let header = writer.header(kind, &state)?;
        body.rewind()?;
        Ok(io::Cursor::new(header).chain(body.into_inner()?))
    };
    CHECKPOINT.write_from(path, &mut spool().map_err(|cause| not_saved(path, cause))?)
}

/// The bytes that [`save`] writes.
pub(crate) fn encode<S: Serialize + DeserializeOwned>(
    kind: &str,
    collect: impl FnOnce(&mut Tensors) -> Result<S>,
) -> Result<Vec<u8>> {
    let (mut tensors, mut bytes) = (Tensors::default(), Vec::new());
    let state = collect(&mut tensors)?;
    let mut writer = Writer::new(&mut bytes);
    writer.add(tensors)?;
    let header = writer.header(kind, &state)?;
    bytes.splice(..0, header);
    Ok(bytes)
}

/// Writes the tensors' bytes, and lists them for the header.
pub(crate) struct Writer<'a> {
    body: &'a mut dyn Write,
    listing: Vec<(String, TensorInfo)>,
    checksums: BTreeMap<String, u32>,
}

impl<'a> Writer<'a> {
    fn new(body: &'a mut dyn Write) -> Self {
        Self { body, listing: Vec::new(), checksums: BTreeMap::new() }
    }

    pub fn add(&mut self, tensors: Tensors) -> Result<()> {
        let mut tensors = Vec::from_iter(tensors.0);
        // With the widest type first, every tensor is aligned.
        tensors.sort_by_key(|(_, data)| Reverse(data.dtype.size()));
        for (name, data) in tensors {
            let known = TYPES.into_iter().find(|&(dtype, _)| dtype == data.dtype);
            let (_, dtype) = known.ok_or_else(|| Error::other(format!("the tensor `{name}` has an unknown type")))?;
            let start = self.listing.last().map_or(0, |(_, info)| info.data_offsets.1);
            let data_offsets = (start, start + data.as_bytes().len());
            self.body.write_all(data.as_bytes())?;
            self.checksums.insert(name.clone(), crc32fast::hash(data.as_bytes()));
            self.listing.push((name, TensorInfo { dtype, shape: data.shape.to_vec(), data_offsets }));
        }
        Ok(())
    }

    /// All that precedes the tensors in the file.
    fn header<S: Serialize + DeserializeOwned>(self, kind: &str, state: &S) -> Result<Vec<u8>> {
        // JSON turns NaN into null. Such a file would not load, and must not replace one that does.
        let state = serde_json::to_string(state).and_then(|text| serde_json::from_str::<S>(&text).map(|_| text));
        state.map_err(Cause::from).and_then(|state| self.header_of_text(kind, state)).map_err(|cause| {
            Error::other(format!("the run cannot be stored ({cause}). All its numbers must be finite."))
        })
    }

    fn header_of_text(mut self, kind: &str, state: String) -> Result<Vec<u8>, Cause> {
        self.checksums.insert(STATE.into(), crc32fast::hash(state.as_bytes()));
        let fields = [
            (VERSION_KEY, VERSION.to_string()),
            ("kind", kind.into()),
            ("checksums", serde_json::to_string(&self.checksums)?),
            (STATE, state),
        ];
        let fields = fields.into_iter().map(|(key, value)| (key.into(), value)).collect();
        let mut json = serde_json::to_vec(&Metadata::new(Some(fields), self.listing)?)?;
        json.resize(json.len().next_multiple_of(8), b' ');
        Ok([&(json.len() as u64).to_le_bytes(), &json[..]].concat())
    }
}
