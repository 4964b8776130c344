//! The tensors that kernels write into.

use burn::prelude::*;

use crate::compute::Matrix;

/// A tensor that kernels update in place where they can. It keeps its memory between writes, and
/// a clone taken from it never changes.
#[derive(Clone, Debug)]
pub(crate) struct Buffer<B: Backend>(Option<Matrix<B>>);

impl<B: Backend> Default for Buffer<B> {
    fn default() -> Self {
        Self(None)
    }
}

impl<B: Backend> From<Matrix<B>> for Buffer<B> {
    fn from(tensor: Matrix<B>) -> Self {
        Self(Some(tensor))
    }
}

impl<B: Backend> Buffer<B> {
    pub fn get(&self) -> &Matrix<B> {
        self.0.as_ref().expect("a buffer is written before it is read")
    }

    pub fn into_tensor(self) -> Matrix<B> {
        self.0.expect("a buffer is written before it is read")
    }

    /// The tensor, if one has been written.
    pub fn peek(&self) -> Option<&Matrix<B>> {
        self.0.as_ref()
    }

    pub fn set(&mut self, tensor: Matrix<B>) {
        self.0 = Some(tensor);
    }

    pub fn take(&mut self) -> Option<Matrix<B>> {
        self.0.take()
    }

    /// Hands the tensor over by value, so that the backend may reuse its memory.
    pub fn update(&mut self, change: impl FnOnce(Matrix<B>) -> Matrix<B>) {
        let tensor = self.0.take().expect("a buffer is written before it is updated");
        self.0 = Some(change(tensor));
    }
}
