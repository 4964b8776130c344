//! Finds the files of a data set in a folder.

use std::path::{Path, PathBuf};

use super::Cause;

const SAMPLES: &[&str] = &["images", "x"];
const LABELS: &[&str] = &["labels", "y"];
pub(super) const TRAIN: &[&str] = &["train", "training"];
pub(super) const TEST: &[&str] = &["t10k", "test", "testing"];

/// A file's name as words, without the endings that say how it is packed. So
/// `train-images-idx3-ubyte.gz` and `train-images.idx3-ubyte` are the same.
fn words(path: &Path) -> Vec<String> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let packing = |word: &str| ["", "gz", "ubyte", "npy"].contains(&word) || word.starts_with("idx");
    name.split(|character: char| !character.is_alphanumeric()).filter(|word| !packing(word)).map(String::from).collect()
}

fn files(folder: &Path) -> Result<Vec<PathBuf>, Cause> {
    let entries = std::fs::read_dir(folder).map_err(|error| error.to_string())?;
    let visible = entries.flatten().filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    let mut files: Vec<PathBuf> = visible.map(|entry| entry.path()).filter(|path| path.is_file()).collect();
    // Of a file and its gzipped twin, the one that is faster to read comes first.
    files.sort_by_key(|path| (path.extension().is_some_and(|ending| ending == "gz"), path.clone()));
    Ok(files)
}

/// The file with the samples of the training or the test part.
pub(super) fn samples(folder: &Path, part: &[&str]) -> Result<Option<PathBuf>, Cause> {
    let has = |path: &Path, choices: &[&str]| words(path).iter().any(|word| choices.contains(&word.as_str()));
    let mut found = files(folder)?.into_iter().filter(|path| has(path, part) && has(path, SAMPLES));
    let Some(first) = found.next() else { return Ok(None) };
    match found.find(|other| words(other) != words(&first)) {
        Some(other) => {
            Err(format!("it holds both {} and {}; name one of these files instead", first.display(), other.display()))
        }
        None => Ok(Some(first)),
    }
}

/// Whether the name says that the file holds samples alone.
pub(super) fn names_samples(path: &Path) -> bool {
    words(path).iter().any(|word| SAMPLES.contains(&word.as_str()))
}

/// The file beside `samples` whose name has `labels` for `images`, or `y` for `x`.
pub(super) fn labels(samples: &Path) -> Result<Option<PathBuf>, Cause> {
    let own = words(samples);
    let swap =
        |word: &String| SAMPLES.iter().position(|name| name == word).map_or(word.clone(), |at| LABELS[at].into());
    let wanted: Vec<String> = own.iter().map(swap).collect();
    if wanted == own {
        return Ok(None);
    }
    let folder = samples.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    Ok(files(folder)?.into_iter().find(|path| words(path) == wanted))
}
