//! Image files as samples of `[channels, height, width]`.

#[cfg_attr(not(feature = "image"), path = "no_decoder.rs")]
mod decode;
mod header;
mod listing;
mod shape;

use std::path::{Path, PathBuf};

use header::Header;
pub(super) use listing::is_image;
use rayon::prelude::*;
use shape::Shape;

use super::{
    options::Options,
    part::{Part, Reading},
    source::{self, in_file},
};
use crate::{
    Error, Result,
    batch::{Number, Samples},
    support::error::{check_positive, size_of_shape},
};

const NOTHING_KNOWN: &str =
    "it holds no image file, and no file named like `train-images-idx3-ubyte`, `x_train.npy` or `data_batch_1.bin`";

/// The training and the test part of a folder of images, or one image.
pub(super) fn read(path: &Path, options: &Options) -> Result<Reading> {
    let mut listings = listing::parts(path, options)?.into_iter();
    let first = listings.next().ok_or_else(|| Error::file(path, NOTHING_KNOWN))?;
    let second = listings.next();
    options.label.check_no_column().map_err(in_file(path))?;

    let files: Vec<&PathBuf> = [&first].into_iter().chain(&second).flat_map(|listing| &listing.files).collect();
    let mut reader = Reader::new(path, &files, options)?;
    let first = Part::with_classes(reader.samples(&first.files)?, first.classes);
    let second = match second {
        Some(listing) => Some(Part::with_classes(reader.samples(&listing.files)?, listing.classes)),
        None => None,
    };
    Ok(Reading { notes: reader.notes, ..Reading::new(first, second) })
}

/// Every image under `path`, without labels, but with columns that name its file and any part that it is in.
pub(super) fn read_all(path: &Path, options: &Options) -> Result<Reading> {
    let files = listing::images(path, usize::MAX)?;
    if files.is_empty() {
        return Err(Error::file(path, NOTHING_KNOWN));
    }
    let mut reader = Reader::new(path, &Vec::from_iter(&files), options)?;
    let part = Part::with_classes(reader.samples(&files)?, None);
    let mut kept = Vec::new();
    if let Some(parts) = listing::part_names(path, &files)? {
        kept.push(("part".into(), parts));
    }
    kept.push(("file".into(), files.iter().map(|file| file.to_string_lossy().into_owned()).collect()));
    Ok(Reading { kept, notes: reader.notes, ..Reading::new(part, None) })
}

/// Decodes files into one shape, which it has chosen from their headers.
struct Reader<'a> {
    options: &'a Options,
    shape: Shape,
    /// Whether the alpha plane is yet to be dropped if the first part read has no transparent pixel.
    is_alpha_optional: bool,
    /// Whether any file has more than 8 bits a value, so that bytes would lose information.
    is_deep: bool,
    /// The most memory that decoding any one file takes.
    workspace: u64,
    notes: Vec<String>,
}

impl<'a> Reader<'a> {
    /// Checks all limits before any pixel is decoded.
    fn new(path: &Path, files: &[&PathBuf], options: &'a Options) -> Result<Self> {
        for side in options.size.into_iter().flatten() {
            check_positive("a side of the images' `size`", side)?;
        }
        let longest = files.iter().flat_map(|file| file.metadata()).map(|metadata| metadata.len()).max().unwrap_or(0);
        let headers = files.par_iter().with_min_len(files_per_task(files.len(), longest));
        let headers: Vec<Result<Header>> = headers.map(|file| decode::header(file, options.max_bytes)).collect();
        // Looking for errors afterwards makes the first bad file the one that is named.
        let headers: Vec<Header> = headers.into_iter().collect::<Result<_>>()?;

        let given = Shape::given(&headers, options);
        let mut shape = given.unwrap_or_else(|| Shape::suited_to(&headers, options));
        shape.sides = options.size.unwrap_or(shape.sides);
        let is_deep = !options.reduces_pixels && headers.iter().any(|header| header.is_deep);
        let bytes = size_of_shape(&[files.len(), shape.size(), if is_deep { size_of::<f32>() } else { 1 }]);
        let [height, width] = shape.sides;
        let subject = format!("at a `size` of {width} × {height}, its {} images take", files.len());
        source::check_limit(&subject, bytes as u64, options.max_bytes).map_err(in_file(path))?;

        let mut workspace = 0;
        for (file, header) in files.iter().zip(&headers) {
            let bytes = header.workspace(shape.sides);
            let subject = format!("decoding its {} × {} pixels takes", header.sides[1], header.sides[0]);
            source::check_memory(&subject, bytes).map_err(in_file(file))?;
            workspace = workspace.max(bytes + longest);
        }

        let mut notes = Vec::new();
        let resized = headers.iter().filter(|header| header.sides != shape.sides).count();
        if resized > 0 {
            let hint = if given.is_none() && options.size.is_none() { " (`size` changes that)" } else { "" };
            let total = files.len();
            notes.push(format!("{resized} of {total} images are resized and cropped to {width} × {height}{hint}"));
        }
        Ok(Self { options, shape, is_alpha_optional: given.is_none() && shape.has_alpha, is_deep, workspace, notes })
    }

    fn samples(&mut self, files: &[PathBuf]) -> Result<Samples> {
        if self.is_deep { self.decode(files, decode::floats) } else { self.decode(files, decode::bytes) }
    }

    fn decode<T: Number + Default>(&mut self, files: &[PathBuf], decode: Decode<T>) -> Result<Samples> {
        let (shape, options) = (self.shape, self.options);
        let mut values = vec![T::default(); files.len() * shape.size()];
        let samples = values.par_chunks_mut(shape.size()).zip(files);
        let transparent: Vec<Result<bool>> = samples
            .with_min_len(files_per_task(files.len(), self.workspace))
            .map(|(sample, file)| decode(file, options, shape, sample))
            .collect();
        let transparent: Vec<bool> = transparent.into_iter().collect::<Result<_>>()?;

        // Many programs save an alpha channel whether or not a pixel uses it.
        if std::mem::take(&mut self.is_alpha_optional) && !transparent.contains(&true) {
            self.shape.has_alpha = false;
            let size = self.shape.size();
            for index in 0..files.len() {
                let start = index * shape.size();
                values.copy_within(start..start + size, index * size);
            }
            values.truncate(files.len() * size);
            values.shrink_to_fit();
        }
        let planes = self.shape.dimensions();
        match &options.shape {
            // Arrays of grey images have no axis for the channels.
            Some(sides) if planes[0] == 1 && sides[..] == planes[1..] => Samples::new(values, sides),
            _ => Samples::new(values, &planes),
        }
    }
}

/// Writes a file's planes, and says whether any of its pixels is transparent.
type Decode<T> = fn(&Path, &Options, Shape, &mut [T]) -> Result<bool>;

/// The fewest files that one parallel task may get, so that the files in work together stay within the data's share of
/// the memory if each takes `bytes`.
fn files_per_task(files: usize, bytes: u64) -> usize {
    let tasks = (source::memory_share() / bytes.max(1)).max(1);
    if tasks >= rayon::current_num_threads() as u64 { 1 } else { files.div_ceil(tasks as usize) }
}
