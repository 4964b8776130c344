//! Slots, which are the numbered matrices of an arena, and their shapes.

use std::fmt;

/// The number of a matrix in an arena.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Slot(pub u32);

impl Slot {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "slot {}", self.0)
    }
}

/// How many rows a slot has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Rows {
    /// One row for each sample, so that a program serves batches of any size.
    Batch,
    Fixed(usize),
}

impl fmt::Display for Rows {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Batch => write!(formatter, "batch"),
            Self::Fixed(rows) => write!(formatter, "{rows}"),
        }
    }
}

/// The shape of a slot, for any batch size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    pub rows: Rows,
    pub columns: usize,
}

impl Shape {
    pub fn batch(columns: usize) -> Self {
        Self { rows: Rows::Batch, columns }
    }

    pub fn fixed([rows, columns]: [usize; 2]) -> Self {
        Self { rows: Rows::Fixed(rows), columns }
    }

    /// `[rows, columns]` for a batch of this size.
    pub fn dims(self, batch: usize) -> [usize; 2] {
        [if let Rows::Fixed(rows) = self.rows { rows } else { batch }, self.columns]
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "[{}, {}]", self.rows, self.columns)
    }
}
