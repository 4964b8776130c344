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
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().filter(|_| cfg!(unix)).map(File::open).transpose()?;
    // Two writers would share the partial file. Where locks do not work, one writer still does.
    folder.iter().for_each(|folder| drop(folder.lock()));
    let partial = path.with_added_extension("partial");
    let written = File::create(&partial).and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_all()));
    if let Err(error) = written.and_then(|()| fs::rename(&partial, &path)) {
        fs::remove_file(&partial).ok();
        return Err(error);
    }
    // The new name lasts through a power cut only once the folder is synced too.
    folder.map_or(Ok(()), |folder| folder.sync_all())
}
