//! The arguments of one run of a program.

use super::{
    descent::Descent,
    draws::RandomKey,
    operation::{Factor, Scalar},
    slot::{Shape, Slot},
};
use crate::support::error::size_of_shape;

/// The shapes of an arena's slots, and all that may differ between two runs of a program.
#[derive(Clone, Copy)]
pub(crate) struct Frame<'a> {
    /// The shape of every slot, by its number.
    pub shapes: &'a [Shape],
    /// The number of samples.
    pub batch: usize,
    /// The values of the variables that [`Scalar`]s refer to.
    pub scalars: &'a [f64],
    pub descents: &'a [Descent],
    /// The key of the run's dropout masks and noise.
    pub draw: RandomKey,
    /// Whether results must stay in an autodiff graph.
    pub tracks: bool,
}

impl<'a> Frame<'a> {
    /// A frame for a program that has no scalars or descents, or whose memory is only being counted.
    pub fn bare(shapes: &'a [Shape], batch: usize) -> Self {
        Self { shapes, batch, scalars: &[], descents: &[], draw: RandomKey::default(), tracks: false }
    }

    /// `[rows, columns]` of a slot.
    pub fn dims(&self, slot: Slot) -> [usize; 2] {
        self.shapes[slot.index()].dims(self.batch)
    }

    /// The number of values in a slot.
    pub fn size(&self, slot: Slot) -> usize {
        size_of_shape(&self.dims(slot))
    }

    pub fn value(&self, scalar: Scalar) -> f64 {
        scalar.constant * scalar.variable.map_or(1.0, |index| self.scalars[index as usize])
    }

    /// The length of the sums in a product with this left factor.
    pub fn depth(&self, left: Factor) -> usize {
        self.dims(left.slot)[usize::from(!left.transposed)]
    }
}
