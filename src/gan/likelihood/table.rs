//! The rows that a population learns from, as levels.

use crate::{
    Error, Result,
    batch::Samples,
    support::error::{check_positive, check_shape},
};

pub(super) struct Table {
    /// For each column, the level of each row.
    pub columns: Vec<Vec<u16>>,
    /// The number of levels in each column.
    pub sizes: Vec<usize>,
    pub rows: usize,
}

impl Table {
    pub fn new(samples: &Samples, sizes: Vec<usize>) -> Result<Self> {
        check_positive("the number of rows", samples.count())?;
        check_shape("a row of levels", &[sizes.len()], &[samples.width()])?;
        let mut columns = vec![Vec::with_capacity(samples.count()); sizes.len()];
        for sample in samples.iter() {
            for ((column, &size), level) in columns.iter_mut().zip(&sizes).zip(sample.to_vec()) {
                if !(0.0..size as f64).contains(&level) {
                    return Err(Error::invalid("a level", level, format!("below {size}")));
                }
                column.push(level as u16);
            }
        }
        Ok(Self { columns, sizes, rows: samples.count() })
    }

    /// The number of rows with each pair of levels, as `[parent's levels, column's levels]`. No parent has one level.
    pub fn pairs(&self, parent: Option<usize>, column: usize) -> Vec<f64> {
        let size = self.sizes[column];
        let mut counts = vec![0.0; parent.map_or(1, |parent| self.sizes[parent]) * size];
        for (row, &level) in self.columns[column].iter().enumerate() {
            let above = parent.map_or(0, |parent| usize::from(self.columns[parent][row]));
            counts[above * size + usize::from(level)] += 1.0;
        }
        counts
    }

    /// The share of the rows at each level of a column.
    pub fn shares(&self, column: usize) -> Vec<f64> {
        self.pairs(None, column).into_iter().map(|count| count / self.rows as f64).collect()
    }
}
