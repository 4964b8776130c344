//! Which images of a folder belong to which part and class. All lists are sorted by name.

use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;
use walkdir::WalkDir;

use crate::{
    Error, Result,
    data::{
        label::Label,
        naming::{self, Set},
        options::Options,
        part,
        source::in_file,
    },
};

const READABLE: &[&str] = &["png", "jpg", "jpeg", "jpe", "jfif", "webp", "bmp", "gif", "tif", "tiff"];
/// Images that cannot be read are listed, and so refused: leaving them out would silently shrink a data set.
const UNREADABLE: &[&str] = &["avif", "heic", "heif", "jxl", "pgm", "ppm"];
/// What macOS, Synology and Windows leave in folders, besides names that start with a dot.
const LITTER: &[&str] = &["__macosx", "@eadir", "$recycle.bin"];

/// The images of one part.
pub(super) struct Listing {
    pub files: Vec<PathBuf>,
    /// Each file's label, and all classes.
    pub classes: Option<(Vec<String>, Vec<String>)>,
}

/// The folders that hold the parts of a data set.
struct PartFolders {
    train: PathBuf,
    /// The candidates for the test set, the best first.
    tests: Vec<PathBuf>,
}

/// The training and the test part, as far as there are any. With `test_only`, just the last of them.
pub(super) fn parts(path: &Path, options: &Options) -> Result<Vec<Listing>> {
    let (label, is_training) = (&options.label, !options.test_only);
    // The runs in files of formats 1 and 2 took every folder that is not plainly `train` or `test` for a class.
    let is_strict = options.reduces_pixels;
    let root = if is_strict { path.to_owned() } else { unwrapped(path)? };
    let Some(PartFolders { train, tests }) = part_folders(&root, is_strict)? else {
        return Ok(Vec::from_iter(listing(&root, label, is_training)?));
    };

    let mut test = None;
    for folder in tests {
        // A competition's test images have no classes, and cannot be measured on.
        if *label == Label::None || subfolders(&folder)?.is_empty() == subfolders(&train)?.is_empty() {
            test = listing(&folder, label, false)?;
        }
        if test.is_some() {
            break;
        }
    }
    if options.test_only && test.is_some() {
        return Ok(Vec::from_iter(test));
    }
    match (listing(&train, label, is_training)?, test) {
        (None, Some(_)) => Err(Error::file(train, "it holds no image file")),
        (train, test) => Ok(train.into_iter().chain(test).collect()),
    }
}

/// For each of these files under `path`, the part that it is in, if the folder has parts.
pub(super) fn part_names(path: &Path, files: &[PathBuf]) -> Result<Option<Vec<String>>> {
    let root = unwrapped(path)?;
    let folders = subfolders(&root)?;
    // Several training folders are no obstacle to predicting.
    let has_parts = folders.len() > 1 && !matches!(part_folders(&root, false), Ok(None));
    let part = |file: &PathBuf| {
        let name = top_folder(&root, file).map(|folder| name_of(&folder)).unwrap_or_default();
        naming::folder_set(&name).map_or(name, |(set, _)| set.to_string())
    };
    Ok(has_parts.then(|| files.iter().map(part).collect()))
}

/// Tells folders such as `train` or `seg_train` from classes such as `train` or `freight_train`.
fn part_folders(root: &Path, is_strict: bool) -> Result<Option<PartFolders>> {
    let folders = subfolders(root)?;
    // Each folder that names a set, with the other words of its name. Those without any come first.
    let mut named: Vec<(Set, Vec<String>, &PathBuf)> = Vec::new();
    for folder in &folders {
        let name = name_of(folder);
        if let Some((set, rest)) = naming::folder_set(&name)
            && (!is_strict || Set::named(&name.to_lowercase()).is_some())
        {
            named.push((set, rest, folder));
        }
    }
    named.sort_by_key(|(set, rest, _)| (*set, rest.len()));
    let (trains, tests) = named.split_at(named.partition_point(|(set, ..)| *set == Set::Train));
    let Some((_, rest, train)) = trains.first() else { return Ok(None) };

    let twins = tests.iter().filter(|(_, other, _)| other == rest).count();
    let holds_classes = holds_only_folders(train)?;
    let is_part = if rest.is_empty() {
        holds_classes || folders.len() == 1 + twins
    } else {
        twins > 0 || (holds_classes && !tests.is_empty())
    };
    if !is_part {
        return Ok(None);
    }
    if let [_, (_, _, other), ..] = trains
        && !rest.is_empty()
    {
        let cause = format!("both {} and {} may be its training set; name one of them", name_of(train), name_of(other));
        return Err(Error::file(root, cause));
    }
    let contents = |folder: &Path| if is_strict { Ok(folder.to_owned()) } else { part_contents(folder) };
    let tests = tests.iter().map(|(_, _, folder)| contents(folder)).collect::<Result<_>>()?;
    Ok(Some(PartFolders { train: contents(train)?, tests }))
}

/// Unpacking an archive often puts a data set's folder inside another, which holds nothing else.
fn unwrapped(path: &Path) -> Result<PathBuf> {
    match &subfolders(path)?[..] {
        [only] if holds_only_folders(path)? && holds_only_folders(only)? && subfolders(only)?.len() > 1 => {
            Ok(only.clone())
        }
        _ => Ok(path.to_owned()),
    }
}

/// Steps from `seg_train` into `seg_train/seg_train`, or from `test` into `test/images`.
fn part_contents(folder: &Path) -> Result<PathBuf> {
    let is_wrapper = |inner: &Path| name_of(inner) == name_of(folder) || name_of(inner).eq_ignore_ascii_case("images");
    match &subfolders(folder)?[..] {
        [only] if is_wrapper(only) && holds_only_folders(folder)? => Ok(only.clone()),
        _ => Ok(folder.to_owned()),
    }
}

fn holds_only_folders(path: &Path) -> Result<bool> {
    Ok(images(path, 1)?.is_empty() && !subfolders(path)?.is_empty())
}

/// All images under `path`, if there are any. For training, every class must have some.
fn listing(path: &Path, label: &Label, is_training: bool) -> Result<Option<Listing>> {
    let files = images(path, usize::MAX)?;
    if files.is_empty() {
        return Ok(None);
    }
    let loose = files.iter().find(|file| top_folder(path, file).is_none());
    if let Some(file) = loose
        && label.is_required()
    {
        return Err(Error::file(file, "it has no class; put every image in a subfolder named after its class"));
    }
    if loose.is_some() || *label == Label::None {
        return Ok(Some(Listing { files, classes: None }));
    }
    let labels: Vec<String> =
        files.iter().filter_map(|file| top_folder(path, file)).map(|folder| name_of(&folder)).collect();
    let classes = part::ordered(&labels);
    if is_training && let Some(empty) = subfolders(path)?.iter().find(|folder| !classes.contains(&name_of(folder))) {
        return Err(Error::file(empty, "this class has no image file; fill or remove its folder"));
    }
    Ok(Some(Listing { files, classes: Some((labels, classes)) }))
}

/// The subfolder of `root` that a file is in, at any depth.
fn top_folder(root: &Path, file: &Path) -> Option<PathBuf> {
    Some(root.join(file.parent()?.strip_prefix(root).ok()?.iter().next()?))
}

/// A folder itself and what it holds, down to this depth.
fn walk(path: &Path, depth: usize) -> Result<Vec<walkdir::DirEntry>> {
    let is_litter = |name: String| name.starts_with('.') || LITTER.contains(&&*name.to_lowercase());
    let entries = WalkDir::new(path).max_depth(depth).follow_links(true).sort_by_file_name().into_iter();
    let entries = entries.filter_entry(|entry| entry.depth() == 0 || !is_litter(name_of(entry.path())));
    entries.collect::<Result<_, _>>().map_err(in_file(path))
}

fn subfolders(path: &Path) -> Result<Vec<PathBuf>> {
    let folders = walk(path, 1)?.into_iter().filter(|entry| entry.depth() == 1 && entry.file_type().is_dir());
    Ok(folders.map(|entry| entry.into_path()).collect())
}

/// The image files under `path`, down to this depth, or `path` itself if it is one.
pub(super) fn images(path: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    let files = walk(path, depth)?.into_iter().filter(|entry| entry.file_type().is_file());
    Ok(files.map(|entry| entry.into_path()).filter(|file| is_image(file)).collect())
}

/// Whether the name has an image's extension.
pub(in crate::data) fn is_image(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    READABLE.iter().chain(UNREADABLE).any(|known| extension.eq_ignore_ascii_case(known))
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().nfkc().collect()
}
