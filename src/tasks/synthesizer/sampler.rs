//! A run's samples in the data's own units, as numbers and as the rows of a table.

use std::io::Write;

use rand::RngExt;

use super::{given::Given, run::Run};
use crate::{
    Error, Result,
    batch::Samples,
    checkpoint::DataInfo,
    compute::random::{self, Purpose},
    data::{Schema, SheetWriter},
    support::error::{check_positive, check_size, size_of_shape},
};

/// Samples are drawn in batches of at most this many rows and values, so that the generators' memory is bounded.
const BATCH_ROWS: usize = 1 << 14;
const BATCH_VALUES: usize = 1 << 21;
/// Sampling gives up after so many rows in a row that cannot be used.
const MOST_MISSES: usize = 1_000_000;

/// Generators, with the description of the data that takes their output back to its units.
#[derive(Debug)]
pub(super) struct Sampler {
    pub run: Box<dyn Run>,
    pub info: DataInfo,
}

impl Sampler {
    pub fn sample(&self, count: usize, seed: u64) -> Result<Samples> {
        self.sample_given(count, seed, &[])
    }

    /// `given` are the names of columns, each with the cell that it must have.
    pub fn sample_given(&self, count: usize, seed: u64, given: &[(&str, &str)]) -> Result<Samples> {
        let mut values = Vec::new();
        self.for_each_row(count, seed, given, &mut |row| {
            if values.is_empty() {
                let bytes = (count as u64).saturating_mul(row.len() as u64).saturating_mul(8);
                check_size(format_args!("a set of {count} samples"), bytes, crate::memory_limit())?;
            }
            values.extend_from_slice(row);
            Ok(())
        })?;
        // A table's features are not its codes, and a run that was saved without a description of its data has flat samples.
        let flat = [values.len() / count];
        let is_flat = self.info.codec.is_some() || self.info.sample_shape.is_empty();
        Samples::new(values, if is_flat { &flat } else { &self.info.sample_shape })
    }

    /// The names of the columns. There are none unless the data was a table with a header.
    pub fn header(&self) -> Vec<String> {
        let names = match self.info.generated_columns() {
            Some(schema) => schema.columns.into_iter().map(|column| column.name).collect(),
            None => self.info.feature_names.clone(),
        };
        if names.iter().all(String::is_empty) { Vec::new() } else { names }
    }

    pub fn rows(&self, count: usize, seed: u64, given: &[(&str, &str)]) -> Result<Vec<Vec<String>>> {
        let columns = self.info.generated_columns();
        self.sample_given(count, seed, given)?.iter().map(|sample| cells(columns.as_ref(), &sample.to_vec())).collect()
    }

    pub fn write_csv(&self, output: &mut dyn Write, count: usize, seed: u64, given: &[(&str, &str)]) -> Result<()> {
        let (mut writer, columns) = (SheetWriter::new(output), self.info.generated_columns());
        // The header waits for the first row, so that a failure to sample leaves the output empty.
        let mut header = Some(self.header()).filter(|names| !names.is_empty());
        self.for_each_row(count, seed, given, &mut |row| {
            if let Some(names) = header.take() {
                writer.write_row(names)?;
            }
            writer.write_row(cells(columns.as_ref(), row)?)
        })?;
        writer.finish()
    }

    /// Draws until `count` samples have been valid and have had the `given` cells, and hands those to `take`.
    fn for_each_row(
        &self,
        count: usize,
        seed: u64,
        given: &[(&str, &str)],
        take: &mut dyn FnMut(&[f64]) -> Result<()>,
    ) -> Result<()> {
        check_positive("the number of samples", count)?;
        let columns = self.info.generated_columns();
        let given: Vec<Given> =
            given.iter().map(|(name, value)| Given::new(columns.as_ref(), name, value)).collect::<Result<_>>()?;
        let batch_rows = (BATCH_VALUES / size_of_shape(&self.info.sample_shape).max(1)).clamp(1, BATCH_ROWS);
        let (mut left, mut misses) = (count, 0);
        for index in 0.. {
            // Consecutive seeds would give the runs of neighbouring seeds the same batches.
            let batch_seed = if index == 0 { seed } else { random::generator(seed, Purpose::Samples, index).random() };
            let rows = batch_rows.min(left.max(2 * misses));
            let values = self.batch(rows, batch_seed)?;
            let width = columns.as_ref().map_or(values.len() / rows, Schema::width).max(1);
            misses += rows;
            for row in values.chunks_exact(width).filter(|row| given.iter().all(|given| given.matches(row))).take(left)
            {
                take(row)?;
                (left, misses) = (left - 1, 0);
            }
            if left == 0 || misses >= MOST_MISSES {
                break;
            }
        }
        let cells: Vec<String> = given.iter().map(Given::to_string).collect();
        match left {
            0 => Ok(()),
            _ if cells.is_empty() => {
                Err(Error::other(format!("None of {MOST_MISSES} drawn rows had its dates in order.")))
            }
            _ => Err(Error::other(format!(
                "None of {MOST_MISSES} drawn rows had {}. Give fewer cells, or more common ones.",
                cells.join(" and ")
            ))),
        }
    }

    /// The valid ones among so many samples, laid end to end.
    fn batch(&self, rows: usize, seed: u64) -> Result<Vec<f64>> {
        let mut values = self.run.sample(rows, seed)?;
        if let Some(standardizer) = &self.info.standardizer {
            standardizer.unstandardize(&mut values);
        }
        match (&self.info.levels, &self.info.codec) {
            (Some(levels), _) => Ok(levels.decode(&values)),
            (_, Some(codec)) => {
                let width = values.len() / rows;
                Ok(codec.decode(&Samples::new(values, &[width])?)?.iter().flat_map(|row| row.to_vec()).collect())
            }
            _ => Ok(values),
        }
    }
}

fn cells(columns: Option<&Schema>, sample: &[f64]) -> Result<Vec<String>> {
    columns.map_or_else(|| Ok(sample.iter().map(f64::to_string).collect()), |columns| columns.cells(sample))
}

/// The first `count` samples, or all if there are fewer.
pub(super) fn first(samples: &Samples, count: usize) -> Result<Samples> {
    samples.select(&Vec::from_iter(0..count.min(samples.count())))
}
