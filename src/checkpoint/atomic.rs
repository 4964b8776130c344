//! Replacing a file so that it is whole at every moment.

use std::{
    fs::{self, File, TryLockError},
    io::{self, ErrorKind, Read},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use same_file::Handle;

/// How long a save waits for another save of the same file.
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
/// The longest chain of symbolic links that is followed, which is also Linux's limit.
const MAX_LINKS: usize = 40;

/// Writes `FILE.partial`, syncs it, and renames it to `path`. The partial file has a fixed name, so the next save
/// clears away what a killed one left.
pub(super) fn write(path: &Path, contents: &mut impl Read) -> io::Result<()> {
    let path = follow_links(path)?;
    let partial = partial_path(&path);
    let mut file = lock(&partial)?;
    let written = fill(&mut file, &path, contents).and_then(|()| fs::rename(&partial, &path));
    if written.is_err() {
        _ = fs::remove_file(&partial);
        return written;
    }
    // Syncing the folder makes the new name survive a power cut. The file is whole even if that fails.
    if let Some(folder) = path.parent() {
        _ = File::open(folder).and_then(|folder| folder.sync_all());
    }
    Ok(())
}

/// Fails if [`write`] could not create its partial file, as in a read-only folder.
pub(super) fn check_writable(path: &Path) -> io::Result<()> {
    let partial = partial_path(&follow_links(path)?);
    let _lock = lock(&partial)?;
    fs::remove_file(&partial)
}

pub(super) fn partial_path(path: &Path) -> PathBuf {
    path.with_added_extension("partial")
}

/// The absolute path behind any symbolic links. The file need not exist yet. A rename to a link would replace the
/// link instead of that file.
pub(super) fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    let last = std::iter::successors(Some(std::path::absolute(path)?), follow).take(MAX_LINKS).last();
    last.filter(|last| !last.is_symlink()).ok_or_else(|| io::Error::other("its symbolic links form a loop"))
}

/// Flushes a file to its disk, where the file system can do that.
pub(super) fn sync(file: &File) -> io::Result<()> {
    match file.sync_all() {
        Err(error) if means_no_sync(&error) => Ok(()),
        result => result,
    }
}

/// Whether an error of `fsync` says that the file system lacks the call, and not that data was lost.
fn means_no_sync(error: &io::Error) -> bool {
    // An SMB share under macOS answers with ENOTTY or ENOTSUP, for which Rust has no `ErrorKind`.
    const APPLE_CODES: [i32; 2] = [25, 45];
    matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::InvalidInput)
        || (cfg!(target_vendor = "apple") && error.raw_os_error().is_some_and(|code| APPLE_CODES.contains(&code)))
}

/// Gives the partial file its contents, and the permissions of the file that it will replace.
fn fill(partial: &mut File, replaced: &Path, contents: &mut impl Read) -> io::Result<()> {
    if partial.metadata()?.is_file() {
        partial.set_len(0)?;
        if let Ok(replaced) = fs::metadata(replaced) {
            // Some file systems have no permissions to set.
            _ = partial.set_permissions(replaced.permissions());
        }
    }
    io::copy(contents, partial)?;
    sync(partial)
}

/// Opens the partial file once no other save is writing it. On a file system without locks it opens at once.
fn lock(partial: &Path) -> io::Result<File> {
    // No save leaves a link, and writing through one would destroy the file behind it.
    if partial.is_symlink() && partial.is_file() {
        return Err(io::Error::other(format!("{} is a link to another file", partial.display())));
    }
    let started = Instant::now();
    loop {
        let file = File::options().write(true).create(true).truncate(false).open(partial)?;
        let is_free = !matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        // The last writer may have renamed the file since it was opened here.
        if is_free && Handle::from_path(partial).ok() == Some(Handle::from_file(file.try_clone()?)?) {
            return Ok(file);
        }
        if started.elapsed() > LOCK_TIMEOUT {
            let cause = format!("another process holds a lock on {}", partial.display());
            return Err(io::Error::new(ErrorKind::TimedOut, cause));
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::os::fd::OwnedFd;

    use super::*;

    #[test]
    fn a_file_that_cannot_be_synced_is_still_written() {
        // Linux has no `fsync` for a pipe.
        let (reader, writer) = io::pipe().unwrap();
        let mut file = File::from(OwnedFd::from(writer));
        assert_eq!(file.sync_all().unwrap_err().raw_os_error(), Some(libc::EINVAL));
        fill(&mut file, Path::new(""), &mut &b"weights"[..]).unwrap();
        drop(file);
        assert_eq!(io::read_to_string(reader).unwrap(), "weights");
    }

    #[test]
    fn only_a_missing_fsync_is_forgiven() {
        let is_forgiven = |code| means_no_sync(&io::Error::from_raw_os_error(code));
        assert_eq!([libc::EINVAL, libc::ENOTSUP, libc::ENOSYS].map(is_forgiven), [true; 3]);
        assert_eq!([libc::EIO, libc::ENOSPC, libc::EDQUOT, libc::EROFS].map(is_forgiven), [false; 4]);
    }
}
