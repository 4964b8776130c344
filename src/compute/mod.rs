//! The only backend-specific code. It knows no algorithm.
//!
//! An [`Arena`] runs whole [`Program`]s. [`Kernels`] act at once, on stacks of matrices: their default
//! methods are the portable definitions, and tuned forms override them.

mod activation;
mod arena;
mod buffer;
mod choice;
mod convolution;
mod cpu;
mod eager;
mod executor;
#[cfg(feature = "_gpu")]
mod gpu;
pub(crate) mod graph;
pub(crate) mod host;
mod images;
mod operands;
pub(crate) mod plan;
mod portable;
mod program;
pub(crate) mod random;
mod runner;
mod shrinking;
#[cfg(test)]
mod tests;
mod threads;
mod transform;
mod transforming;

use std::any::Any;

use burn::{
    prelude::*,
    tensor::{DType, Element, get_device_settings},
};

pub use activation::Activation;
use arena::Arena;
pub(crate) use buffer::Buffer;
pub(crate) use choice::select;
pub use choice::with_portable_kernels;
pub use convolution::{Convolution, Pooling, Window};
pub(crate) use cpu::{
    softmax,
    wide::{prefetch, widest},
    working_space,
};
pub(crate) use executor::{Call, Function, Peers, average};
pub(crate) use operands::{Activated, Adam, Descent, Moments, Nonlinearity, Operand, Product};
pub(crate) use portable::{Kernels, Portable};
pub(crate) use program::{
    Access, Callee, Chain, Convolving, Factor, Frame, Grain, Onto, Operation, Pass, Program, Rows, Scalar, Shape, Slot,
    Stage, Term,
};
pub(crate) use runner::{Run, Runner};
pub(crate) use shrinking::Shrinking;
pub(crate) use threads::Threads;
pub(crate) use transform::{Draw, Dropout, NormPass, Normed, Pooled, Transform, Weighing};

/// A stack of matrices: `[count, rows, columns]`.
pub(crate) type Matrices<B> = Tensor<B, 3>;

/// Where and in which type new tensors are made.
///
/// Burn keeps one default type for each device, set by whichever backend uses it first. So beside
/// `NdArray<f32>`, an `NdArray<f64>` would otherwise silently get f32.
pub(crate) fn home<B: Backend>(device: &B::Device) -> (&B::Device, DType) {
    let is_double = B::FloatElem::dtype() == DType::F64;
    (device, if is_double { DType::F64 } else { get_device_settings::<B>(device).float_dtype.into() })
}

fn unbox<T: 'static>(value: Box<dyn Any>) -> T {
    *value.downcast().expect("the type was matched by its id")
}

/// Reads a tensor back to the host.
pub(crate) fn to_f64s<B: Backend, const D: usize>(tensor: Tensor<B, D>) -> Vec<f64> {
    to_data(tensor).iter::<f64>().collect()
}

/// `into_data`, which burn-ndarray does value by value for a tensor that has a clone.
#[inline(never)]
pub(crate) fn to_data<B: Backend, const D: usize>(tensor: Tensor<B, D>) -> TensorData {
    let dims = tensor.dims();
    if host::holds::<B>(tensor.dtype()) { TensorData::new(host::into_vec(tensor), dims) } else { tensor.into_data() }
}

/// The same values, outside any autodiff graph.
pub(crate) fn untracked<B: Backend, const D: usize>(tensor: Tensor<B, D>) -> Tensor<B, D> {
    tensor.detach().set_require_grad(false)
}
