//! What kernels take.

use burn::prelude::*;

use super::{Activation, Buffer, Matrices, Onto};

/// A factor of a matrix product. A stack of one matrix serves every matrix of the other.
pub(crate) struct Operand<'a, B: Backend> {
    pub tensor: &'a Matrices<B>,
    pub transposed: bool,
}

impl<'a, B: Backend> Operand<'a, B> {
    pub fn of(tensor: &'a Matrices<B>) -> Self {
        Self { tensor, transposed: false }
    }

    pub fn transposed(tensor: &'a Matrices<B>) -> Self {
        Self { tensor, transposed: true }
    }

    /// `[count, rows, columns]` as the product sees them.
    pub fn dims(&self) -> [usize; 3] {
        let [count, rows, columns] = self.tensor.dims();
        if self.transposed { [count, columns, rows] } else { [count, rows, columns] }
    }
}

/// `onto + scale · left × right`
pub(crate) struct Product<'a, B: Backend> {
    pub left: Operand<'a, B>,
    pub right: Operand<'a, B>,
    pub scale: f64,
    pub onto: Onto<&'a Matrices<B>>,
}

impl<'a, B: Backend> Product<'a, B> {
    pub fn new(left: Operand<'a, B>, right: Operand<'a, B>) -> Self {
        Self { left, right, scale: 1.0, onto: Onto::Zero }
    }

    pub fn scaled(self, scale: f64) -> Self {
        Self { scale, ..self }
    }

    pub fn onto(self, onto: Onto<&'a Matrices<B>>) -> Self {
        Self { onto, ..self }
    }
}

/// A function, and the function whose derivative stands for its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Nonlinearity {
    pub function: Activation,
    pub derivative: Activation,
}

impl Nonlinearity {
    pub const IDENTITY: Self = Self { function: Activation::Linear, derivative: Activation::Linear };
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

/// One optimiser update of `p` by its gradient `g`:
///
/// ```text
/// g ← g + penalty · p
/// p ← keep · p − rate · g                                      without `adam`
/// p ← keep · p − rate · m / (√v · root_correction + epsilon)   with it
/// ```
#[derive(Clone, Copy, Debug)]
pub(crate) struct Descent {
    pub rate: f64,
    pub penalty: f64,
    pub keep: f64,
    pub adam: Option<Adam>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Adam {
    pub beta_1: f64,
    pub beta_2: f64,
    pub epsilon: f64,
    pub root_correction: f64,
}
