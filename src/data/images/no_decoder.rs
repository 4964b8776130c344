//! Takes the place of `decode.rs` in a build without the feature `image`.

use std::path::Path;

use super::{header::Header, shape::Shape};
use crate::{Error, Result, data::options::Options};

fn refusal<T>(path: &Path) -> Result<T> {
    Err(Error::file(path, "image files are read only with backburn's feature `image`"))
}

pub(super) fn header(path: &Path, _max_bytes: u64) -> Result<Header> {
    refusal(path)
}

pub(super) fn bytes(path: &Path, _: &Options, _: Shape, _: &mut [u8]) -> Result<bool> {
    refusal(path)
}

pub(super) fn floats(path: &Path, _: &Options, _: Shape, _: &mut [f32]) -> Result<bool> {
    refusal(path)
}
