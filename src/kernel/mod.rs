//! The only backend-specific code: a handful of kernels that know no algorithm.
//!
//! Kernels act on stacks of matrices, `[layers, rows, columns]`. The default methods of [`Kernels`]
//! are the portable definitions. Tuned forms override them, and [`select`] picks by the backend.

mod activation;
mod buffer;
mod convolution;
mod cpu;
#[cfg(feature = "_gpu")]
mod gpu;
pub(crate) mod host;
mod operands;
mod patches;
mod portable;
#[cfg(test)]
mod tests;
mod threads;

use std::{any::Any, cell::Cell};

use burn::{
    prelude::*,
    tensor::{DType, Element, get_device_settings},
};

pub use activation::Activation;
pub(crate) use buffer::Buffer;
pub use convolution::{Convolution, Pooling, Window};
pub(crate) use cpu::wide::{prefetch, widest};
pub(crate) use operands::{Activated, Adam, Descent, Moments, Nonlinearity, Onto, Operand, Product};
pub(crate) use portable::{Kernels, Portable};
pub(crate) use threads::{each, map, on_workers};

/// One matrix for each layer of a stack: `[layers, rows, columns]`.
pub(crate) type Matrices<B> = Tensor<B, 3>;

thread_local! {
    static PORTABLE_ONLY: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` on the portable kernels, even where the backend has tuned ones.
///
/// The portable kernels are plain Burn tensor operations and define every result. This is for
/// checking the tuned kernels against them, and for measuring what tuning gains.
pub fn with_portable_kernels<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            PORTABLE_ONLY.set(self.0);
        }
    }
    let _restore = Restore(PORTABLE_ONLY.replace(true));
    work()
}

/// The best kernels for elements of type `dtype` on backend `B`.
pub(crate) fn select<B: Backend>(dtype: DType) -> &'static dyn Kernels<B> {
    match dtype {
        _ if PORTABLE_ONLY.get() => &Portable,
        dtype if host::holds::<B>(dtype) => &cpu::Cpu { side_by_side: true },
        #[cfg(feature = "_gpu")]
        dtype if gpu::holds::<B>(dtype) => &gpu::Gpu,
        _ => &Portable,
    }
}

/// The same for work that calls Burn's autodiff, whose `backward` can deadlock inside the thread pool.
/// Each kernel still uses the pool.
pub(crate) fn select_in_turn<B: Backend>(dtype: DType) -> &'static dyn Kernels<B> {
    if select::<B>(dtype).side_by_side() { &cpu::Cpu { side_by_side: false } } else { select(dtype) }
}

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
    tensor.into_data().iter::<f64>().collect()
}

/// The same values, outside any autodiff graph.
pub(crate) fn untracked<B: Backend, const D: usize>(tensor: Tensor<B, D>) -> Tensor<B, D> {
    tensor.detach().set_require_grad(false)
}
