//! Replacing a file so that it is whole at every moment.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

/// Writes beside `path`, syncs, and renames. The partial file has a fixed name, so the next save
/// clears away what a killed one left.
pub(super) fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // Renaming would replace a link rather than the file behind it.
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let partial = path.with_added_extension("partial");
    let written = File::create(&partial).and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_all()));
    if let Err(error) = written.and_then(|()| fs::rename(&partial, &path)) {
        fs::remove_file(&partial).ok();
        return Err(error);
    }
    // The new name lasts through a power cut only once the folder is synced too.
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}
