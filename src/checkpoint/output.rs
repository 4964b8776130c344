//! Keeping a run from destroying a file that this crate did not write.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use super::atomic;
use crate::{Error, Result, support::error::Cause};

/// A kind of file that this crate writes. It replaces only an empty file or one of the same kind.
pub(crate) struct OutputKind {
    /// What messages call such a file.
    pub noun: &'static str,
    /// Whether a file, read from its start, carries the mark of this kind.
    pub has_mark: fn(File) -> io::Result<bool>,
}

impl OutputKind {
    /// Replaces the file at `path` in one step, if it may be replaced.
    pub fn write(&self, path: &Path, mut bytes: &[u8]) -> Result<()> {
        self.write_from(path, &mut bytes)
    }

    /// Like [`write`](Self::write), for contents that are not in memory.
    pub(super) fn write_from(&self, path: &Path, contents: &mut impl io::Read) -> Result<()> {
        let written = self.check_replaceable(path).and_then(|()| Ok(atomic::write(path, contents)?));
        written.map_err(|cause| not_saved(path, cause))
    }

    /// Fails if [`write`](Self::write) would, or if `path` leads to one of the run's `others` files.
    pub fn check(&self, path: &Path, others: &[&Path]) -> Result<()> {
        let noun = self.noun;
        if let Some(other) = others.iter().find(|other| is_same_file(path, other)) {
            let other = other.display();
            let cause = format!("the {noun} would overwrite {other}, which this run needs. Choose another name.");
            return Err(Error::file(path, cause));
        }
        self.check_replaceable(path).map_err(|cause| Error::in_file(path, "", cause))?;
        atomic::check_writable(path)
            .map_err(|cause| Error::in_file(path, &format!("the {noun} cannot be written there: "), cause))
    }

    /// Fails unless `path` is a free name in a folder that exists, an empty file, or a file of this kind.
    pub(super) fn check_replaceable(&self, path: &Path) -> Result<(), Cause> {
        let noun = self.noun;
        let target = atomic::follow_links(path)?;
        match fs::metadata(path) {
            Ok(found) if !found.is_file() => {
                Err(format!("it is a folder, a pipe or a device, and no regular file. Name a file for the {noun}.")
                    .into())
            }
            Ok(found) if found.len() == 0 || (self.has_mark)(File::open(path)?)? => Ok(()),
            Ok(_) => Err(format!(
                "the {noun} would overwrite a file that is not marked as a {noun} of backburn. \
                 Choose another name, or delete that file first."
            )
            .into()),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            Err(_) if path.to_string_lossy().ends_with(std::path::is_separator) || !has_folder(&target) => {
                let cause = format!("its folder does not exist. Name a file in an existing folder for the {noun}.");
                Err(io::Error::new(ErrorKind::NotFound, cause).into())
            }
            Err(_) => Ok(()),
        }
    }
}

/// The error of a save that changed nothing.
pub(crate) fn not_saved(path: &Path, cause: impl Into<Cause>) -> Error {
    Error::in_file(path, "it was not saved, and stays as it was: ", cause)
}

/// Copies a file to `backup`. A file that already has that name moves to the first free one of `backup.1`, `backup.2`
/// and so on.
pub(super) fn back_up(path: &Path, backup: &Path) -> io::Result<()> {
    let is_free = |path: &Path| path.symlink_metadata().is_err();
    let partial = atomic::partial_path(backup);
    // What a killed copy left may be read-only, like its original.
    _ = fs::remove_file(&partial);
    if let Err(error) = fs::copy(path, &partial).and_then(|_| atomic::sync(&File::open(&partial)?)) {
        _ = fs::remove_file(&partial);
        return Err(error);
    }
    let mut numbered = (1u64..).map(|number| backup.with_added_extension(number.to_string()));
    if !is_free(backup)
        && let Some(free) = numbered.find(|path| is_free(path))
    {
        fs::rename(backup, free)?;
    }
    fs::rename(&partial, backup)
}

fn has_folder(path: &Path) -> bool {
    path.parent().is_some_and(Path::is_dir)
}

/// Whether two paths lead to one file, which need not exist yet.
fn is_same_file(left: &Path, right: &Path) -> bool {
    // Only regular files are opened, because opening a pipe would wait for its other end.
    if left.is_file() && right.is_file() {
        return same_file::is_same_file(left, right).unwrap_or(false);
    }
    canonical(left).is_some_and(|left| Some(left) == canonical(right))
}

/// The path without links or dots. Unlike [`Path::canonicalize`], it needs only the folder to exist.
fn canonical(path: &Path) -> Option<PathBuf> {
    let path = atomic::follow_links(path).ok()?;
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}
