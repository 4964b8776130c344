//! Data sets of IDX and NPY arrays: in one file, beside one another, in a folder or in an NPZ archive.

use std::path::Path;

use super::{
    Cause, Column, ColumnKind, Label, Options, Role, Schema,
    array::Array,
    idx,
    matching::{Expected, Match},
    naming::{self, Set},
    npy::{self, Archive},
    part::{Labels, Part, Reading, are_classes},
    source::{self, in_file},
};
use crate::{Result, batch::Samples};

/// The memory that a matrix's schema, and matching it, take for each column.
const COLUMN_BYTES: usize = 256;

pub(super) fn recognizes(head: &[u8]) -> bool {
    npy::recognizes_archive(head) || npy::recognizes(head) || idx::recognizes(head)
}

/// The files of a folder that may be arrays. Of a file and its gzipped twin, the one that is faster to read comes first.
fn files(folder: &Path) -> Result<Vec<String>> {
    let entries = std::fs::read_dir(folder).map_err(in_file(folder))?.flatten().filter(|entry| entry.path().is_file());
    let may_be_array = |name: &String| {
        let ending =
            Path::new(name.trim_end_matches(".gz")).extension().map(|ending| ending.to_string_lossy().to_lowercase());
        !name.starts_with('.')
            && ending.is_none_or(|ending| ["npy", "idx", "ubyte"].iter().any(|known| ending.contains(known)))
    };
    let mut names: Vec<String> =
        entries.filter_map(|entry| entry.file_name().into_string().ok()).filter(may_be_array).collect();
    names.sort_by_key(|name| (name.ends_with(".gz"), name.clone()));
    Ok(names)
}

/// Whether a folder has a file that is named like an array of samples. For training, a test part alone does not count.
pub(super) fn are_in(folder: &Path, is_training: bool) -> Result<bool> {
    let is_usable = |name: &&String| !is_training || naming::array_set(name).is_none_or(|set| set == Set::Train);
    Ok(naming::all_samples(&files(folder)?).iter().any(is_usable))
}

/// Reads arrays for training, or to fit what a model or a training set expects.
pub(super) struct Reader<'a> {
    pub options: &'a Options,
    pub expected: Option<&'a Expected<'a>>,
}

impl Reader<'_> {
    /// The training and the test part in a folder.
    pub fn folder(&self, path: &Path) -> Result<Reading> {
        let names = files(path)?;
        let (train, test) = self.train_and_test(&names).map_err(in_file(path))?;
        let train = self.path(&path.join(train))?;
        let test = test.map(|name| self.path(&path.join(name))).transpose()?;
        Ok(Reading { second: test.map(|test| test.first), ..train })
    }

    /// Every part in a folder, with its name.
    pub fn folder_parts(&self, path: &Path) -> Result<Vec<(String, Reading)>> {
        self.all_parts(&files(path)?, |name| self.path(&path.join(name)))
    }

    /// The training and the test part in a file with these bytes.
    pub fn file(&self, path: &Path, bytes: Vec<u8>) -> Result<Reading> {
        if !npy::recognizes_archive(&bytes) {
            return self.single(path, bytes);
        }
        self.archive(&mut Archive::open(bytes, self.options.max_bytes).map_err(in_file(path))?).map_err(in_file(path))
    }

    /// Every part in a file with these bytes, with its name.
    pub fn file_parts(&self, path: &Path, bytes: Vec<u8>) -> Result<Vec<(String, Reading)>> {
        if !npy::recognizes_archive(&bytes) {
            return self.single(path, bytes).map(Reading::into_parts);
        }
        let mut archive = Archive::open(bytes, self.options.max_bytes).map_err(in_file(path))?;
        let names = archive.array_names();
        let parts = if naming::all_samples(&names).len() > 1 {
            self.all_parts(&names, |name| self.member(&mut archive, name).map(|part| Reading::new(part, None)))
        } else {
            self.archive(&mut archive).map(Reading::into_parts)
        };
        parts.map_err(in_file(path))
    }

    fn path(&self, path: &Path) -> Result<Reading> {
        self.file(path, source::read(path, self.options.max_bytes)?)
    }

    /// The names of the training samples and of any test samples. What is not for training may be a test part alone.
    fn train_and_test<'n>(&self, names: &'n [String]) -> Result<(&'n String, Option<&'n String>), Cause> {
        match (naming::train_and_test(names)?, naming::all_samples(names).first()) {
            (Some(found), _) => Ok(found),
            (None, Some(&test)) if self.expected.is_some() => Ok((test, None)),
            _ => {
                let names = &names[..names.len().min(12)];
                Err(format!("it holds {names:?}, but nothing named like `x_train` or `train-images`"))
            }
        }
    }

    /// Reads every array of samples. Beside named sets, another such as `image_ids` counts only if it fits the model.
    fn all_parts<E>(
        &self,
        names: &[String],
        mut read: impl FnMut(&str) -> Result<Reading, E>,
    ) -> Result<Vec<(String, Reading)>, E> {
        let mut parts: Vec<(String, Reading)> = Vec::new();
        for name in naming::all_samples(names) {
            let reading = read(name);
            match (naming::array_set(name), parts.first_mut()) {
                (None, Some((_, main))) => match reading {
                    Ok(reading) if reading.first.samples.shape() == main.first.samples.shape() => {
                        parts.push((name.trim_end_matches(".npy").into(), reading));
                    }
                    _ => main.notes.push(format!("`{name}` is left out, since it holds no samples like the others")),
                },
                (Some(set), _) => parts.push((set.to_string(), reading?)),
                (None, None) => parts.push((name.trim_end_matches(".npy").into(), reading?)),
            }
        }
        Ok(parts)
    }

    /// One array, whose labels are in the file beside it. A matrix without such a file is read as a table.
    fn single(&self, path: &Path, bytes: Vec<u8>) -> Result<Reading> {
        let array =
            if npy::recognizes(&bytes) { npy::parse(bytes) } else { idx::parse(bytes) }.map_err(in_file(path))?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let beside = naming::labels(&name, &files(folder).unwrap_or_default()).map(|labels| folder.join(labels));
        let read_labels = |labels: &Path| {
            let bytes = source::read(labels, self.options.max_bytes)?;
            if npy::recognizes(&bytes) { npy::parse(bytes) } else { idx::parse_labels(bytes) }.map_err(in_file(labels))
        };
        if beside.is_none() && (!naming::names_samples_alone(&name) || !self.options.label.given().is_empty()) {
            return self.table_or_samples(array).map_err(in_file(path));
        }
        let labels = beside.as_deref().filter(|_| self.wants_labels()).map(read_labels).transpose()?;
        Ok(Reading::new(self.pair(array, labels).map_err(in_file(path))?, None))
    }

    /// A matrix as a table, and any other array as samples without labels.
    fn table_or_samples(&self, array: Array) -> Result<Reading, Cause> {
        if let [_, columns @ (2..)] = array.shape[..] {
            source::check_memory(&format!("its {columns} columns take"), (columns * COLUMN_BYTES) as u64)?;
            return matrix(array, self.options, self.expected);
        }
        Ok(Reading::new(self.pair(array, None)?, None))
    }

    fn wants_labels(&self) -> bool {
        self.expected.map_or(self.options.label != Label::None, |expected| expected.has_labels)
    }

    /// Samples with the labels that another array holds.
    fn pair(&self, mut samples: Array, labels: Option<Array>) -> Result<Part, Cause> {
        if labels.is_some() {
            self.options.label.check_no_column()?;
        }
        // The runs in files of formats 1 and 2 took the axes as they were.
        if self.options.shape.is_some() || !self.options.reduces_pixels {
            samples.put_channels_first(self.options.shape.as_deref());
        }
        part_of(samples, labels, self.options)
    }

    fn archive(&self, archive: &mut Archive) -> Result<Reading, Cause> {
        let names = archive.array_names();
        match &names[..] {
            [] => {
                let names = Vec::from_iter(archive.names().into_iter().take(12));
                Err(format!("it is an archive of {names:?}, without arrays; unpack it, or save a spreadsheet as CSV"))
            }
            [only] if !naming::names_samples_alone(only) => self.table_or_samples(archive.array(only)?),
            [_, _] | [_, _, _, _] if names.iter().all(|name| name.starts_with("arr_")) => self.unnamed(archive, &names),
            _ => {
                let (train, test) = self.train_and_test(&names)?;
                let train = self.member(archive, train)?;
                Ok(Reading::new(train, test.map(|name| self.member(archive, name)).transpose()?))
            }
        }
    }

    /// The samples of this name in an archive, with their labels.
    fn member(&self, archive: &mut Archive, name: &str) -> Result<Part, Cause> {
        let names = archive.array_names();
        let samples = archive.array(name)?;
        let labels = naming::labels(name, &names).filter(|_| self.wants_labels());
        let labels = labels.map(|labels| archive.array(labels)).transpose()?;
        self.pair(samples, labels).map_err(|cause| format!("in `{name}`: {cause}"))
    }

    /// Samples and labels, from the two or four arrays that NumPy has numbered since it was given no names.
    fn unnamed(&self, archive: &mut Archive, names: &[String]) -> Result<Reading, Cause> {
        let mut arrays: Vec<(&String, Array)> =
            names.iter().map(|name| Ok((name, archive.array(name)?))).collect::<Result<_, Cause>>()?;
        // scikit-learn's split gives both parts' samples first.
        if let [(_, first), (_, second), (_, third), _] = &arrays[..]
            && (first.shape[1..] != third.shape[1..] || first.shape[0] != second.shape[0])
        {
            arrays.swap(1, 2);
        }
        let [first, second] = [0, 1].map(|at| arrays[at].1.width());
        let are_labels_first = match self.expected {
            Some(expected) => first != expected.width && second == expected.width,
            None => first == 1 && second > 1,
        };
        if are_labels_first && self.expected.is_none() && self.options.is_regression {
            return Err(
                "either of its unnamed arrays may hold the targets; save them under the names `x` and `y`".into()
            );
        }
        let mut parts = Vec::new();
        let mut arrays = arrays.into_iter();
        while let Some((first, second)) = arrays.next().zip(arrays.next()) {
            let ((name, samples), (_, labels)) = if are_labels_first { (second, first) } else { (first, second) };
            let part = self.pair(samples, self.wants_labels().then_some(labels));
            parts.push(part.map_err(|cause| format!("in `{name}`: {cause}"))?);
        }
        Ok(Reading::new(parts.remove(0), parts.pop()))
    }
}

/// A matrix whose columns are features and perhaps labels.
fn matrix(matrix: Array, options: &Options, expected: Option<&Expected<'_>>) -> Result<Reading, Cause> {
    let [rows, width] = [matrix.shape[0], matrix.shape[1]];
    let names = vec![String::new(); width];
    let columns = |chosen: &[usize]| {
        matrix.gather(vec![rows, chosen.len()], |at| at / chosen.len() * width + chosen[at % chosen.len()])
    };
    let (features, labels) = match expected.map(|expected| expected.find(&names, false, &options.label)).transpose()? {
        Some(Match { schema, features, .. }) if schema.width() != features.len() => {
            return Err("the model's table has categories or missing cells, so give it a table too".into());
        }
        Some(Match { features, labels, .. }) => (features, labels),
        None => {
            let mut labels = options.label.positions(&names)?;
            if labels.len() > 1 && !options.is_regression {
                return Err(format!(
                    "{} label columns are given, but only regression takes more than one",
                    labels.len()
                ));
            }
            if options.label == Label::Optional && !are_classes(&columns(&labels).first_column()) {
                labels.clear();
            }
            ((0..width).filter(|at| !labels.contains(at)).collect(), labels)
        }
    };
    let column =
        |at: usize| Column::new("", ColumnKind::Number, if labels.contains(&at) { Role::Label } else { Role::Feature });
    let schema = Some(Schema::new((0..width).map(column).collect()));
    let part = part_of(columns(&features), (!labels.is_empty()).then(|| columns(&labels)), options)?;
    Ok(Reading { schema, ..Reading::new(part, None) })
}

fn part_of(samples: Array, labels: Option<Array>, options: &Options) -> Result<Part, Cause> {
    let labels = match labels {
        Some(labels) if labels.shape[0] != samples.shape[0] => {
            return Err(format!("it has {} samples, but {} labels", samples.shape[0], labels.shape[0]));
        }
        Some(labels) if options.is_regression => Some(Labels::Values(targets(labels)?)),
        Some(labels) => Some(Labels::Names(labels.labels()?)),
        None => None,
    };
    Ok(Part { samples: samples.into_samples()?, labels, classes: None })
}

/// A regression's targets as flat f64. As bytes or matrices they would count as images, whose values are all scaled alike.
fn targets(array: Array) -> Result<Samples, Cause> {
    source::check_memory("its targets take", (array.shape[0] * array.width() * size_of::<f64>()) as u64)?;
    let targets = array.into_samples()?;
    let values: Vec<f64> = targets.iter().flat_map(|target| target.to_vec()).collect();
    Samples::new(values, &[targets.width()]).map_err(|error| error.to_string())
}
