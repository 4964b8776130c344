//! PNG and JPEG files as samples of `[channels, height, width]` bytes.

mod decode;
mod listing;

use std::{collections::BTreeMap, path::Path};

use decode::Layout;
pub(super) use listing::{Listing, list};
use rayon::prelude::*;

use super::{
    Options,
    part::{Part, Reading},
    source,
    source::in_file,
};
use crate::{Error, Result, batch::Samples, support::error::size_of_shape};

/// The parts of a folder of images, or one image.
pub(super) fn read(path: &Path, options: &Options) -> Result<Option<Reading>> {
    let listings = list(path, &options.label, options.test_only)?;
    if listings.is_empty() {
        return Ok(None);
    }
    options.label.check_no_column().map_err(in_file(path))?;
    let files: Vec<&Path> = listings.iter().flat_map(|listing| &listing.files).map(|file| &**file).collect();
    let shape = common_shape(&files, options)?;
    let size = (files.len() as u64).saturating_mul(size_of_shape(&shape) as u64);
    let subject = format!("its {} images of shape {shape:?} expand to", files.len());
    source::check_limit(&subject, size, options.max_bytes).map_err(in_file(path))?;

    let mut parts = listings.into_iter().map(|listing| part(listing, shape, options.max_bytes));
    let (first, second) = (parts.next().transpose()?, parts.next().transpose()?);
    Ok(first.map(|first| Reading::new(first, second)))
}

/// The shape that all files can be read in, from their headers alone.
fn common_shape(files: &[&Path], options: &Options) -> Result<[usize; 3]> {
    let layouts = files.par_iter().map(|file| decode::layout(file, options.max_bytes));
    // Gathered first, so that the error is always that of the first bad file.
    let layouts: Vec<Layout> = layouts.collect::<Vec<_>>().into_iter().collect::<Result<_>>()?;

    // The odd one out is the one to name, even if it comes first.
    let mut counts = BTreeMap::new();
    layouts.iter().for_each(|layout| *counts.entry(layout.sides).or_insert(0usize) += 1);
    let usual = (0..files.len()).rev().max_by_key(|&at| counts[&layouts[at].sides]).expect("there are files");
    let sides @ [height, width] = layouts[usual].sides;
    if let Some((file, odd)) = files.iter().zip(&layouts).find(|(_, layout)| layout.sides != sides) {
        let ([own_height, own_width], count, total) = (odd.sides, counts[&sides], files.len());
        let cause = format!(
            "it is {own_width} × {own_height} pixels, but {count} of the {total} images are {width} × {height}, as {} is; bring them to one size",
            files[usual].display()
        );
        return Err(Error::file(file, cause));
    }
    let colour = layouts.iter().any(|layout| layout.colour)
        || options.shape.as_deref().map(size_of_shape) == Some(size_of_shape(&[3, height, width]));
    Ok([if colour { 3 } else { 1 }, height, width])
}

fn part(listing: Listing, shape: [usize; 3], limit: u64) -> Result<Part> {
    let mut pixels = vec![0; listing.files.len() * size_of_shape(&shape)];
    let samples = pixels.par_chunks_mut(size_of_shape(&shape)).zip(&listing.files);
    let failure = samples.find_map_first(|(sample, file)| decode::pixels(file, limit, shape, sample).err());
    failure.map_or(Ok(()), Err)?;
    Ok(Part::with_classes(Samples::new(pixels, &shape)?, listing.classes))
}
