//! The file: safetensors with a version, a description in JSON, and checksums.

use std::{
    fs::File,
    io::{self, Read},
};

use burn::tensor::DType;
use safetensors::Dtype;

use super::output::OutputKind;

/// The format version that is written. It and all earlier versions are read.
pub(super) const VERSION: u32 = 3;
/// The key of the version in the metadata, which also marks a file as this crate's.
pub(super) const VERSION_KEY: &str = "backburn_version";
pub(super) const TYPES: [(DType, Dtype); 3] =
    [(DType::F32, Dtype::F32), (DType::F64, Dtype::F64), (DType::U8, Dtype::U8)];
/// The key of the description, in the metadata and among the checksums.
pub(super) const STATE: &str = "state";
/// The longest header that the safetensors format allows.
pub(super) const MAX_HEADER_BYTES: u64 = 100_000_000;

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
