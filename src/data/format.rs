//! Recognising what a path holds, and handing it to its reader.

use std::path::{Path, PathBuf};

use super::{
    arrays,
    cifar::{self, Cifar},
    images,
    label::Label,
    matching::Expected,
    options::Options,
    part::Reading,
    source::{Source, in_file},
    table,
};
use crate::{Error, Result};

enum Format {
    Table(Source),
    /// An IDX, NPY or NPZ file, unpacked.
    ArrayFile(Vec<u8>),
    ArrayFolder,
    CifarFile(&'static Cifar),
    CifarFolder(&'static Cifar, PathBuf),
    /// One image file, or a folder that holds nothing else that is known.
    Images,
}

impl Format {
    fn recognize(path: &Path, options: &Options, is_training: bool) -> Result<Self> {
        if path.is_dir() {
            // This comes first, since it refuses CIFAR's Python version, whose files are named like arrays.
            let cifar = cifar::find(path)?;
            if arrays::are_in(path, is_training)? {
                return Ok(Self::ArrayFolder);
            }
            return Ok(cifar.map_or(Self::Images, |(kind, folder)| Self::CifarFolder(kind, folder)));
        }
        if images::is_image(path) {
            return Ok(Self::Images);
        }
        if let Some(kind) = cifar::recognize(path, options.max_bytes)? {
            return Ok(Self::CifarFile(kind));
        }
        let source = Source::open(path, options.max_bytes)?;
        if arrays::recognizes(&source.head) {
            return source.into_bytes().map(Self::ArrayFile).map_err(in_file(path));
        }
        Ok(Self::Table(source))
    }

    fn read(self, path: &Path, options: &Options, expected: Option<&Expected<'_>>) -> Result<Reading> {
        let arrays = arrays::Reader { options, expected };
        // Unlike a table or a matrix, images need not know where labels are in order to leave them out.
        let mut for_images = options.clone();
        if expected.is_some_and(|expected| !expected.has_labels) {
            for_images.label = Label::None;
        }
        match (self, expected) {
            (Self::Table(source), Some(expected)) => table::apply(source, options, expected).map_err(in_file(path)),
            (Self::Table(source), None) => table::learn(source, options).map_err(in_file(path)),
            (Self::ArrayFile(bytes), _) => arrays.file(path, bytes),
            (Self::ArrayFolder, _) => arrays.folder(path),
            (Self::CifarFile(kind), _) => kind.file(path, &for_images),
            (Self::CifarFolder(kind, folder), _) => kind.parts(&folder, &for_images),
            (Self::Images, _) => images::read(path, &for_images),
        }
    }
}

/// The training part and any test part at `path`; or, if something is `expected`, a test set that fits it.
pub(super) fn read(path: &Path, options: &Options, expected: Option<&Expected<'_>>) -> Result<Reading> {
    let format = Format::recognize(path, options, expected.is_none())?;
    let is_table = matches!(format, Format::Table(_));
    let is_resized = matches!(format, Format::Images);
    let mut columns = [&options.ignored, &options.categorical, &options.numeric].into_iter().flatten();
    if let Some(column) = columns.next().filter(|_| !is_table && expected.is_none()) {
        let cause = format!("it is not a table of text, so its column {column:?} cannot be given a type or a role");
        return Err(Error::file(path, cause));
    }

    let reading = format.read(path, options, expected)?;
    let shape = reading.first.samples.shape();
    if let Some(size) = options.size.filter(|size| !is_resized && !shape.ends_with(size)) {
        let [height, width] = size;
        let cause = format!(
            "its samples have the shape {shape:?}, and only image files are resized to {width} × {height}; leave out `size`"
        );
        return Err(Error::file(path, cause));
    }
    let needs_labels = !is_table && options.label.is_required() && expected.is_none_or(|expected| expected.has_labels);
    if needs_labels && [&reading.first].into_iter().chain(&reading.second).any(|part| part.labels.is_none()) {
        let cause = "it has samples without labels; these belong in `…labels…` or `y_…` beside `…images…` or `x_…`";
        return Err(Error::file(path, cause));
    }
    Ok(reading)
}

/// All that `path` holds, to predict from: one reading for each part, with that part's name.
pub(super) fn read_all(path: &Path, options: &Options, expected: &Expected<'_>) -> Result<Vec<(String, Reading)>> {
    let arrays = arrays::Reader { options, expected: Some(expected) };
    match Format::recognize(path, options, false)? {
        Format::ArrayFile(bytes) => arrays.file_parts(path, bytes),
        Format::ArrayFolder => arrays.folder_parts(path),
        Format::Images => images::read_all(path, options).map(Reading::into_parts),
        other => other.read(path, options, Some(expected)).map(Reading::into_parts),
    }
}
