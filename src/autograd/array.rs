//! A float tensor whose rank is known only at run time.

use burn::{
    backend::Autodiff,
    prelude::*,
    tensor::{TensorMetadata, TensorPrimitive, backend::AutodiffBackend, ops::FloatTensor},
};

use crate::{Error, Result};

/// The highest rank that every backend supports.
pub(super) const MAX_RANK: usize = 6;

/// A Burn float tensor of any rank from 1 to 6. Make one with `into()`.
#[derive(Clone, Debug)]
pub struct Array<B: Backend>(pub(super) FloatTensor<B>);

impl<B: Backend, const D: usize> From<Tensor<B, D>> for Array<B> {
    fn from(tensor: Tensor<B, D>) -> Self {
        const { assert!(1 <= D && D <= MAX_RANK, "an array has a rank from 1 to 6") };
        Self(tensor.into_primitive().tensor())
    }
}

impl<B: Backend> Array<B> {
    /// The Burn tensor, if `D` is its rank.
    pub fn tensor<const D: usize>(&self) -> Result<Tensor<B, D>> {
        match self.shape() {
            shape if shape.len() == D => Ok(Tensor::from_primitive(TensorPrimitive::Float(self.0.clone()))),
            shape => Err(Error::invalid(format!("the rank of an array of shape {shape:?}"), shape.len(), D)),
        }
    }

    /// The length of each axis.
    pub fn shape(&self) -> Vec<usize> {
        self.0.shape().to_vec()
    }

    /// The values in row-major order, read back to the host.
    pub fn to_vec(&self) -> Vec<f64> {
        crate::compute::to_f64s(self.flat())
    }

    /// All values along one axis, for elementwise work at any rank.
    pub fn flat(&self) -> Tensor<B, 1> {
        Tensor::from_primitive(TensorPrimitive::Float(self.reshaped(&[self.size()]).0))
    }

    pub(super) fn size(&self) -> usize {
        self.0.shape().num_elements()
    }

    pub(super) fn reshaped(&self, shape: &[usize]) -> Self {
        if self.shape() == shape { self.clone() } else { Self(B::float_reshape(self.0.clone(), shape.to_vec().into())) }
    }

    /// This array with leading axes of length 1 added, up to `rank`.
    pub(super) fn raised(&self, rank: usize) -> Self {
        let shape = self.shape();
        self.reshaped(&[vec![1; rank.saturating_sub(shape.len())], shape].concat())
    }

    /// Sums this gradient over the axes along which an array of `shape` was broadcast.
    pub(super) fn summed_to(self, shape: &[usize]) -> Self {
        let broadcast = self.shape();
        let target = [vec![1; broadcast.len() - shape.len()], shape.to_vec()].concat();
        let stretched_axes = (0..broadcast.len()).filter(|&axis| broadcast[axis] != target[axis]);
        Self(stretched_axes.fold(self.0, B::float_sum_dim)).reshaped(shape)
    }

    pub(super) fn filled(&self, value: f64) -> Self {
        self.like(self.shape(), value)
    }

    /// A constant array on this array's device, and of its element type.
    pub(super) fn like(&self, shape: Vec<usize>, value: f64) -> Self {
        Self(B::float_full(shape.into(), value.into(), &B::float_device(&self.0), self.0.dtype().into()))
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self(B::float_add(self.0, other.0))
    }

    /// This array as a new leaf of Burn's autodiff.
    pub(super) fn lifted(&self, tracked: bool) -> Array<Autodiff<B>> {
        use burn::tensor::ops::FloatTensorOps;
        Array(Autodiff::<B>::float_set_require_grad(Autodiff::<B>::from_inner(self.0.clone()), tracked))
    }
}

impl<B: Backend> Array<Autodiff<B>> {
    pub(super) fn inner(&self) -> Array<B> {
        Array(Autodiff::<B>::inner(self.0.clone()))
    }
}

/// Nested lists, with the middle of a long axis left out.
impl<B: Backend> std::fmt::Display for Array<B> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        fn nested(values: &[f64], shape: &[usize], precision: usize) -> String {
            let Some((&length, rest)) = shape.split_first() else { return format!("{:.precision$}", values[0]) };
            let part = |index: usize| match index {
                3 if length > 6 => "…".into(),
                _ => nested(&values[index * (values.len() / length)..][..values.len() / length], rest, precision),
            };
            let shown: Vec<String> = (0..length).filter(|&index| index <= 3 || index + 3 >= length).map(part).collect();
            format!("[{}]", shown.join(", "))
        }
        formatter.write_str(&nested(&self.to_vec(), &self.shape(), formatter.precision().unwrap_or(4)))
    }
}
