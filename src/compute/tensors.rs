//! Small helpers for Burn's tensors that work on every backend.

use std::any::Any;

use burn::{
    prelude::*,
    tensor::{DType, Element, get_device_settings},
};

/// `[rows, columns]`
pub(crate) type Matrix<B> = Tensor<B, 2>;

/// The device and the element type with which new tensors are made.
///
/// Burn keeps one default type for each device, set by whichever backend uses it first. So beside
/// `NdArray<f32>`, an `NdArray<f64>` would otherwise silently get f32.
pub(crate) fn home<B: Backend>(device: &B::Device) -> (&B::Device, DType) {
    let is_double = B::FloatElem::dtype() == DType::F64;
    (device, if is_double { DType::F64 } else { get_device_settings::<B>(device).float_dtype.into() })
}

/// The same values, outside any autodiff graph.
pub(crate) fn untracked<B: Backend, const D: usize>(tensor: Tensor<B, D>) -> Tensor<B, D> {
    tensor.detach().set_require_grad(false)
}

/// Unboxes a backend's primitive tensor, whose type the caller has matched by its `TypeId`.
pub(super) fn unbox<T: 'static>(value: Box<dyn Any>) -> T {
    *value.downcast().expect("the type was matched by its id")
}
