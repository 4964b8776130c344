//! Rows to predict from: one for each row, sample or image at a path.

use std::path::Path;

use super::{format, matching::Expected, options::Options};
use crate::{Error, Result, batch::Samples};

pub(crate) struct Rows {
    /// The samples of each part, such as an archive's training and test set.
    pub parts: Vec<Samples>,
    /// The columns that identify the rows, each with its name. They run through all parts.
    pub ids: Vec<(String, Vec<String>)>,
    pub notes: Vec<String>,
}

impl Rows {
    pub(super) fn read(path: &Path, options: &Options, expected: &Expected<'_>) -> Result<Self> {
        let mut options = options.clone();
        let shape = options.shape.get_or_insert_with(|| vec![expected.width]).clone();
        let readings = format::read_all(path, &options, expected)?;
        let has_parts = readings.len() > 1;

        let mut rows = Self { parts: Vec::new(), ids: Vec::new(), notes: Vec::new() };
        let mut part_names = Vec::new();
        for (name, reading) in readings {
            let samples = reading.first.samples;
            check_fits(&samples, expected.width, &shape).map_err(|cause| Error::file(path, cause))?;
            if has_parts {
                part_names.extend(std::iter::repeat_n(name, samples.count()));
            } else {
                rows.ids = reading.kept;
            }
            rows.parts.push(samples);
            rows.notes.extend(reading.notes);
        }
        if matches!(shape[..], [(2..), _, _]) && rows.parts.iter().any(|samples| samples.shape().len() == 1) {
            rows.notes
                .push(format!("its rows are flat, and are taken as {shape:?} with the last axis running fastest"));
        }
        if has_parts {
            rows.ids.push(("part".into(), part_names));
        }
        Ok(rows)
    }
}

/// An error unless the samples fit a model that takes `width` values, and was trained on samples of the shape `trained`.
fn check_fits(samples: &Samples, width: usize, trained: &[usize]) -> Result<(), String> {
    let (shape, found) = (samples.shape(), samples.width());
    if found != width {
        let subject = if shape.len() == 1 { "rows".into() } else { format!("samples of shape {shape:?}") };
        return Err(format!("its {subject} have {found} values, but the model takes {width}"));
    }
    // Flat rows may hold any layout, but two images with as many values need not have the same.
    let [sides, trained_sides] = [shape, trained].map(|shape| Vec::from_iter(shape.iter().filter(|&&side| side > 1)));
    if sides.len() > 1 && trained_sides.len() > 1 && sides != trained_sides {
        return Err(format!("its images have shape {shape:?}, but the model's have {trained:?}"));
    }
    Ok(())
}
