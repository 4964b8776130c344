//! How operations are grouped for the executors: into chains, and chains into stages.

use super::{
    operation::{Granularity, Operation},
    slot::{Shape, Slot},
};

/// An operation and the elementwise ones that follow it, all of one shape. Any part of the output
/// can be taken through all of them while it is still in the cache.
///
/// A chain of [`Granularity::Sample`] mixes transforms and elementwise operations in any order, and has the shape of
/// its widest output.
#[derive(Clone, Debug)]
pub(crate) struct Chain {
    pub operations: Vec<Operation>,
    pub shape: Shape,
    /// Slots that nothing outside the chain reads, so an executor need not hold more than one block of each.
    pub private: Vec<Slot>,
}

impl Chain {
    /// The chain's first operation.
    pub fn head(&self) -> &Operation {
        &self.operations[0]
    }

    pub fn granularity(&self) -> Granularity {
        let has_transform = self.operations.iter().any(|operation| operation.granularity() == Granularity::Sample);
        if has_transform { Granularity::Sample } else { self.head().granularity() }
    }
}

/// Work that needs no synchronisation: one parallel section on a CPU, or one launch on a GPU.
#[derive(Clone, Debug)]
pub(crate) struct Stage {
    pub chains: Vec<Chain>,
    /// Whether the chains run in order, on each group of samples by itself. Otherwise no chain depends on another.
    pub by_rows: bool,
}
