//! The binary form of CIFAR-10 and CIFAR-100: records of one or two label bytes and three planes of 32 × 32.

use std::path::{Path, PathBuf};

use super::{
    Cause, Label, Options,
    part::{Part, Reading},
    source,
    source::in_file,
};
use crate::{Error, Result, batch::Samples};

const SHAPE: [usize; 3] = [3, 32, 32];
const PIXELS: usize = 3 * 32 * 32;

pub(super) struct Cifar {
    /// The folder that the official archive unpacks to.
    archive: &'static str,
    train: &'static [&'static str],
    test: &'static str,
    names_file: &'static str,
    /// The class names for a folder without `names_file`. Classes without a name go by their number.
    names: &'static [&'static str],
    classes: usize,
    /// The number of label bytes before each image. The last of them is its class.
    label_bytes: usize,
}

const KINDS: &[Cifar; 2] = &[
    Cifar {
        archive: "cifar-10-batches-bin",
        train: &["data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin", "data_batch_4.bin", "data_batch_5.bin"],
        test: "test_batch.bin",
        names_file: "batches.meta.txt",
        names: &["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"],
        classes: 10,
        label_bytes: 1,
    },
    Cifar {
        archive: "cifar-100-binary",
        train: &["train.bin"],
        test: "test.bin",
        names_file: "fine_label_names.txt",
        names: &[],
        classes: 100,
        label_bytes: 2,
    },
];

/// The kind of the CIFAR files in a folder, or in the one that their archive unpacks to there, and where they are.
pub(super) fn find(path: &Path) -> Result<Option<(&'static Cifar, PathBuf)>> {
    let places = KINDS.iter().flat_map(|kind| [(kind, path.to_owned()), (kind, path.join(kind.archive))]);
    let has_files = |kind: &Cifar, at: &Path| kind.train.iter().chain([&kind.test]).any(|name| at.join(name).is_file());
    match &places.filter(|(kind, at)| has_files(kind, at)).collect::<Vec<_>>()[..] {
        [] if ["data_batch_1", "cifar-10-batches-py", "cifar-100-python"]
            .iter()
            .any(|name| path.join(name).exists()) =>
        {
            Err(Error::file(path, "it holds CIFAR's Python version; fetch the binary version instead"))
        }
        [] => Ok(None),
        [only] => Ok(Some(only.clone())),
        _ => Err(Error::file(path, "it holds more than one CIFAR data set; name a folder with only one")),
    }
}

/// The kind of a single file. The format has no header, so it goes by valid records or by an official name.
pub(super) fn recognize(path: &Path, limit: u64) -> Result<Option<&'static Cifar>> {
    if !path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("bin")) {
        return Ok(None);
    }
    let bytes = source::read(path, limit)?;
    let is_named = |kind: &&Cifar| kind.train.iter().chain([&kind.test]).any(|name| path.ends_with(name));
    Ok(KINDS.iter().find(|kind| kind.check(&bytes).is_ok()).or_else(|| KINDS.iter().find(is_named)))
}

impl Cifar {
    fn record(&self) -> usize {
        self.label_bytes + PIXELS
    }

    fn labels(&self, bytes: &[u8]) -> impl Iterator<Item = usize> {
        bytes.chunks_exact(self.record()).map(|record| record[self.label_bytes - 1].into())
    }

    fn check(&self, bytes: &[u8]) -> Result<(), Cause> {
        let (length, record, classes) = (bytes.len(), self.record(), self.classes);
        if !length.is_multiple_of(record) {
            let (index, rest) = (length / record, length % record);
            return Err(format!(
                "it holds {length} bytes, so its image {index} has {rest} of a record's {record}: it is truncated, or not CIFAR-{classes}"
            ));
        }
        match self.labels(bytes).enumerate().find(|&(_, label)| label >= classes) {
            Some((index, label)) => {
                Err(format!("its image {index} has the label {label}, but CIFAR-{classes} has 0 to {}", classes - 1))
            }
            None => Ok(()),
        }
    }

    /// The training and the test part in a folder. A folder of the test part alone serves only as a test set.
    pub fn parts(&self, folder: &Path, options: &Options) -> Result<Reading> {
        let test = folder.join(self.test);
        let test = if test.is_file() { Some(self.read(&[test], options)?) } else { None };
        // The first few batches make a smaller data set, but a gap is a loss, which reading them reports.
        let last = self.train.iter().rposition(|name| folder.join(name).is_file());
        let (first, second) = match test {
            Some(test) if options.test_only || (last.is_none() && options.shape.is_some()) => (test, None),
            test => {
                let train = Vec::from_iter(self.train[..=last.unwrap_or(0)].iter().map(|name| folder.join(name)));
                (self.read(&train, options)?, test)
            }
        };
        Ok(Reading { may_mirror: true, ..Reading::new(first, second) })
    }

    /// One file of images.
    pub fn file(&self, path: &Path, options: &Options) -> Result<Reading> {
        Ok(Reading { may_mirror: true, ..Reading::new(self.read(&[path.into()], options)?, None) })
    }

    /// The images of these files of one folder, in turn.
    fn read(&self, files: &[PathBuf], options: &Options) -> Result<Part> {
        let folder = files[0].parent().unwrap_or(Path::new(""));
        let whole = if let [only] = files { only } else { folder };
        options.label.check_no_column().map_err(in_file(whole))?;
        let size = files.iter().flat_map(|file| file.metadata()).map(|metadata| metadata.len()).sum();
        source::check_limit("it holds", size, options.max_bytes).map_err(in_file(whole))?;

        let names = self.class_names(&folder.join(self.names_file), options)?;
        let mut pixels = Vec::with_capacity(size as usize);
        let mut labels = Vec::new();
        for file in files {
            let bytes = source::read(file, options.max_bytes.saturating_sub(pixels.len() as u64))?;
            self.check(&bytes).map_err(in_file(file))?;
            labels.extend(self.labels(&bytes).map(|label| names[label].clone()));
            for record in bytes.chunks_exact(self.record()) {
                pixels.extend_from_slice(&record[self.label_bytes..]);
            }
        }
        Ok(Part::with_classes(Samples::new(pixels, &SHAPE)?, (options.label != Label::None).then_some((labels, names))))
    }

    fn class_names(&self, file: &Path, options: &Options) -> Result<Vec<String>> {
        if !file.is_file() {
            let name = |class: usize| self.names.get(class).map_or(class.to_string(), |&name| name.into());
            return Ok((0..self.classes).map(name).collect());
        }
        let bytes = source::read(file, options.max_bytes)?;
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        let names: Vec<String> =
            text.split(['\r', '\n']).map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect();
        let distinct = std::collections::BTreeSet::from_iter(&names).len();
        if [names.len(), distinct] != [self.classes; 2] {
            let (count, classes) = (names.len(), self.classes);
            return Err(Error::file(
                file,
                format!("it has {count} names, {distinct} of them distinct, for {classes} classes"),
            ));
        }
        Ok(names)
    }
}
