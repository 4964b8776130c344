//! A run's samples in the data's own units, as numbers and as the rows of a table.

use std::io::Write;

use rand::RngExt;

use super::run::Run;
use crate::{
    Result,
    batch::Samples,
    checkpoint::DataInfo,
    compute::random::{self, Purpose},
    data::SheetWriter,
    support::error::{check_positive, check_size, size_of_shape},
};

/// Samples are drawn in batches of at most this many rows and values, so that the generators' memory is bounded.
const BATCH_ROWS: usize = 1 << 14;
const BATCH_VALUES: usize = 1 << 21;

/// Generators, with the description of the data that takes their output back to its units.
#[derive(Debug)]
pub(super) struct Sampler {
    pub run: Box<dyn Run>,
    pub info: DataInfo,
}

impl Sampler {
    pub fn sample(&self, count: usize, seed: u64) -> Result<Samples> {
        let mut values = Vec::new();
        let mut shape = Vec::new();
        self.for_each_batch(count, seed, &mut |batch| {
            let bytes = (count as u64).saturating_mul(batch.width() as u64).saturating_mul(8);
            check_size(format_args!("a set of {count} samples"), bytes, crate::memory_limit())?;
            values.extend(batch.iter().flat_map(|sample| sample.to_vec()));
            shape = batch.shape().to_vec();
            Ok(())
        })?;
        Samples::new(values, &shape)
    }

    /// The names of the columns. There are none unless the data was a table with a header.
    pub fn header(&self) -> Vec<String> {
        let names = self.info.codec.as_ref().map_or_else(|| self.info.feature_names.clone(), |codec| codec.header());
        if names.iter().all(String::is_empty) { Vec::new() } else { names }
    }

    pub fn rows(&self, count: usize, seed: u64) -> Result<Vec<Vec<String>>> {
        self.sample(count, seed)?.iter().map(|sample| self.cells(&sample.to_vec())).collect()
    }

    pub fn write_csv(&self, output: &mut dyn Write, count: usize, seed: u64) -> Result<()> {
        let mut writer = SheetWriter::new(output);
        // The header waits for the first batch, so that a failure to sample leaves the output empty.
        let mut header = Some(self.header()).filter(|names| !names.is_empty());
        self.for_each_batch(count, seed, &mut |batch| {
            if let Some(names) = header.take() {
                writer.write_row(names)?;
            }
            batch.iter().try_for_each(|sample| writer.write_row(self.cells(&sample.to_vec())?))
        })?;
        writer.finish()
    }

    fn cells(&self, sample: &[f64]) -> Result<Vec<String>> {
        match &self.info.codec {
            Some(codec) => codec.cells(sample),
            None => Ok(sample.iter().map(f64::to_string).collect()),
        }
    }

    /// Draws `count` samples, and hands them to `take` batch by batch.
    fn for_each_batch(&self, count: usize, seed: u64, take: &mut dyn FnMut(Samples) -> Result<()>) -> Result<()> {
        check_positive("the number of samples", count)?;
        let batch_rows = (BATCH_VALUES / size_of_shape(&self.info.sample_shape).max(1)).clamp(1, BATCH_ROWS);
        for (index, start) in (0..count).step_by(batch_rows).enumerate() {
            // Consecutive seeds would give the runs of neighbouring seeds the same batches.
            let batch_seed =
                if index == 0 { seed } else { random::generator(seed, Purpose::Samples, index as u64).random() };
            take(self.batch(batch_rows.min(count - start), batch_seed)?)?;
        }
        Ok(())
    }

    fn batch(&self, rows: usize, seed: u64) -> Result<Samples> {
        let mut values = self.run.sample(rows, seed)?;
        if let Some(standardizer) = &self.info.standardizer {
            standardizer.unstandardize(&mut values);
        }
        // A run that was saved without a description of its data has flat samples.
        let flat = [values.len() / rows];
        let shape = if self.info.sample_shape.is_empty() { &flat[..] } else { &self.info.sample_shape };
        let samples = Samples::new(values, shape)?;
        match &self.info.codec {
            Some(codec) => codec.decode(&samples),
            None => Ok(samples),
        }
    }
}

/// The first `count` samples, or all if there are fewer.
pub(super) fn first(samples: &Samples, count: usize) -> Result<Samples> {
    samples.select(&Vec::from_iter(0..count.min(samples.count())))
}
