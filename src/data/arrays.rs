//! Data sets of IDX and NPY arrays: in one file, beside one another, in a folder or in an NPZ archive.

use std::path::Path;

use super::{
    Cause, Column, ColumnKind, Label, Options, Role, Schema,
    array::Array,
    idx,
    matching::{Expected, Match},
    naming,
    npy::{self, Archive},
    part::{Labels, Part, Reading, are_classes},
    source,
    source::in_file,
    table,
};
use crate::{Result, batch::Samples};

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
            && ending.is_none_or(|ending| ["npy", "idx", "ubyte"].iter().any(|own| ending.contains(own)))
    };
    let mut names: Vec<String> =
        entries.filter_map(|entry| entry.file_name().into_string().ok()).filter(may_be_array).collect();
    names.sort_by_key(|name| (name.ends_with(".gz"), name.clone()));
    Ok(names)
}

pub(super) fn are_in(folder: &Path) -> Result<bool> {
    Ok(naming::samples(&files(folder)?).map_err(in_file(folder))?.is_some())
}

pub(super) fn folder(path: &Path, options: &Options, expected: Option<&Expected<'_>>) -> Result<Option<Reading>> {
    let names = files(path)?;
    let Some((train, test)) = naming::samples(&names).map_err(in_file(path))? else { return Ok(None) };
    let read =
        |name: &String| file(&path.join(name), source::read(&path.join(name), options.max_bytes)?, options, expected);
    Ok(Some(Reading { second: test.map(read).transpose()?.map(|test| test.first), ..read(train)? }))
}

/// An array's labels are in the file beside it. A matrix without one is read as a table.
pub(super) fn file(path: &Path, bytes: Vec<u8>, options: &Options, expected: Option<&Expected<'_>>) -> Result<Reading> {
    if npy::recognizes_archive(&bytes) {
        return archive(bytes, options, expected).map_err(in_file(path));
    }
    let (array, name) = (parse(bytes).map_err(in_file(path))?, path.file_name().unwrap_or_default().to_string_lossy());
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let beside = naming::labels(&name, &files(folder).unwrap_or_default()).map(|labels| folder.join(labels));
    let read_labels = |labels: &Path| {
        let bytes = source::read(labels, options.max_bytes)?;
        if npy::recognizes(&bytes) { npy::parse(bytes) } else { idx::parse_labels(bytes) }.map_err(in_file(labels))
    };
    let is_table = beside.is_none() && (!naming::names_samples_alone(&name) || !options.label.given().is_empty());
    let labels = beside.as_deref().filter(|_| wants_labels(options, expected)).map(read_labels).transpose()?;
    match array.shape[..] {
        [_, (2..)] if is_table => matrix(array, options, expected),
        _ => pair(array, labels, options).map(|part| Reading::new(part, None)),
    }
    .map_err(in_file(path))
}

fn parse(bytes: Vec<u8>) -> Result<Array, Cause> {
    if npy::recognizes(&bytes) { npy::parse(bytes) } else { idx::parse(bytes) }
}

fn wants_labels(options: &Options, expected: Option<&Expected<'_>>) -> bool {
    expected.map_or(options.label != Label::None, |expected| expected.has_labels)
}

fn pair(samples: Array, labels: Option<Array>, options: &Options) -> Result<Part, Cause> {
    labels.iter().try_for_each(|_| options.label.check_no_column())?;
    part_of(samples, labels, options)
}

fn archive(bytes: Vec<u8>, options: &Options, expected: Option<&Expected<'_>>) -> Result<Reading, Cause> {
    let mut archive = Archive::open(bytes, options.max_bytes)?;
    let names = archive.names();
    if let [only] = &names[..]
        && only.ends_with(".npy")
        && !naming::names_samples_alone(only)
    {
        return match archive.array(only)? {
            array if matches!(array.shape[..], [_, (2..)]) => matrix(array, options, expected),
            array => pair(array, None, options).map(|part| Reading::new(part, None)),
        };
    }
    let arrays = Vec::from_iter(names.iter().filter(|name| name.ends_with(".npy")).cloned());
    let named = naming::samples(&arrays)?.into_iter().flat_map(|(train, test)| [train].into_iter().chain(test));
    let mut pairs = Vec::new();
    for samples in named {
        let labels = naming::labels(samples, &names).filter(|_| wants_labels(options, expected));
        pairs.push((samples.clone(), archive.array(samples)?, labels.map(|labels| archive.array(labels)).transpose()?));
    }
    if pairs.is_empty() && [2, 4].contains(&names.len()) && names.iter().all(|name| name.starts_with("arr_")) {
        let arrays = names.iter().map(|name| Ok((name.clone(), archive.array(name)?))).collect::<Result<_, Cause>>()?;
        for [(name, samples), (_, labels)] in unnamed_pairs(arrays, options, expected)? {
            pairs.push((name, samples, wants_labels(options, expected).then_some(labels)));
        }
    }
    let mut parts = pairs
        .into_iter()
        .map(|(name, samples, labels)| pair(samples, labels, options).map_err(|cause| format!("in `{name}`: {cause}")));
    let unknown = || {
        format!("it is an archive of {:?}, without `x_train`; save a spreadsheet as CSV", &names[..names.len().min(12)])
    };
    Ok(Reading::new(parts.next().ok_or_else(unknown)??, parts.next().transpose()?))
}

/// Samples and labels, from the two or four arrays that NumPy has numbered since it was given no names.
fn unnamed_pairs(
    mut arrays: Vec<(String, Array)>,
    options: &Options,
    expected: Option<&Expected<'_>>,
) -> Result<Vec<[(String, Array); 2]>, Cause> {
    arrays.sort_by(|left, right| left.0.cmp(&right.0));
    // scikit-learn's split gives both parts' samples first.
    if let [(_, first), (_, second), (_, third), _] = &arrays[..]
        && (first.shape[1..] != third.shape[1..] || first.shape[0] != second.shape[0])
    {
        arrays.swap(1, 2);
    }
    let [first, second] = [0, 1].map(|at| arrays[at].1.shape[1..].iter().product::<usize>());
    let is_reversed = expected.map_or(first == 1 && second > 1, |own| first != own.width && second == own.width);
    if is_reversed && expected.is_none() && options.is_regression {
        return Err("either of its unnamed arrays may hold the targets; save them under the names `x` and `y`".into());
    }
    let mut arrays = arrays.into_iter();
    let pairs = std::iter::from_fn(|| arrays.next().zip(arrays.next()));
    Ok(pairs.map(|(first, second)| if is_reversed { [second, first] } else { [first, second] }).collect())
}

/// A matrix whose columns are features and perhaps labels.
fn matrix(matrix: Array, options: &Options, expected: Option<&Expected<'_>>) -> Result<Reading, Cause> {
    let ([rows, width], names) = ([matrix.shape[0], matrix.shape[1]], vec![String::new(); matrix.shape[1]]);
    let columns =
        |own: &[usize]| matrix.gather(vec![rows, own.len()], |at| at / own.len() * width + own[at % own.len()]);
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
            if options.label == Label::Optional {
                let numbers = Vec::from_iter(columns(&labels).into_labels()?.iter().map(|cell| table::number(cell)));
                labels.retain(|_| are_classes(&numbers));
            }
            ((0..width).filter(|at| !labels.contains(at)).collect(), labels)
        }
    };
    let column =
        |at: usize| Column::new("", ColumnKind::Number, if labels.contains(&at) { Role::Label } else { Role::Feature });
    let schema = Some(Schema { columns: (0..width).map(column).collect() });
    let part = part_of(columns(&features), (!labels.is_empty()).then(|| columns(&labels)), options)?;
    Ok(Reading { schema, ..Reading::new(part, None) })
}

fn part_of(samples: Array, labels: Option<Array>, options: &Options) -> Result<Part, Cause> {
    let read = |labels: Array| match options.is_regression {
        true => {
            // Bytes would count as an image, whose values are all scaled alike.
            let targets = labels.into_samples()?;
            let values: Vec<f64> = targets.iter().flat_map(|target| target.to_vec()).collect();
            Samples::new(values, &[targets.width()]).map(Labels::Values).map_err(|error| error.to_string())
        }
        false => labels.into_labels().map(|labels| Labels::Names(labels.into_iter().collect())),
    };
    let (samples, labels) = (samples.into_samples()?, labels.map(read).transpose()?);
    match &labels {
        Some(labels) if labels.count() != samples.count() => {
            Err(format!("it has {} samples, but {} labels", samples.count(), labels.count()))
        }
        _ => Ok(Part { samples, labels, classes: None }),
    }
}
