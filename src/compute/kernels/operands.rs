//! The arguments and results of kernels.

use burn::prelude::*;

use super::buffer::Buffer;
use crate::compute::{Matrix, Onto};

/// A factor of a matrix product.
pub(crate) struct Operand<'a, B: Backend> {
    pub tensor: &'a Matrix<B>,
    pub transposed: bool,
}

impl<'a, B: Backend> Operand<'a, B> {
    /// `[rows, columns]` as the product sees them.
    pub fn dims(&self) -> [usize; 2] {
        let [rows, columns] = self.tensor.dims();
        if self.transposed { [columns, rows] } else { [rows, columns] }
    }
}

/// `onto + scale · left × right`
pub(crate) struct Product<'a, B: Backend> {
    pub left: Operand<'a, B>,
    pub right: Operand<'a, B>,
    pub scale: f64,
    pub onto: Onto<&'a Matrix<B>>,
}

impl<'a, B: Backend> Product<'a, B> {
    pub fn new(left: Operand<'a, B>, right: Operand<'a, B>) -> Self {
        Self { left, right, scale: 1.0, onto: Onto::Zero }
    }

    pub fn scaled(self, scale: f64) -> Self {
        Self { scale, ..self }
    }

    pub fn onto(self, onto: Onto<&'a Matrix<B>>) -> Self {
        Self { onto, ..self }
    }
}

/// `f(z)` and `f′(z)`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Activated<B: Backend> {
    pub value: Buffer<B>,
    pub slope: Buffer<B>,
}

/// Adam's running means of the gradient and of its square.
#[derive(Clone, Debug, Default)]
pub(crate) struct Moments<B: Backend> {
    pub first: Buffer<B>,
    pub second: Buffer<B>,
}
