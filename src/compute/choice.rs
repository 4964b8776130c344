//! Which kernels a backend gets.

use std::cell::Cell;

use burn::{prelude::*, tensor::DType};

use super::{Kernels, Portable, cpu, host};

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

/// A family of kernels, with its executor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Portable,
    Cpu,
    #[cfg(feature = "_gpu")]
    Gpu,
}

/// The best family for elements of type `dtype` on backend `B`, on this thread.
pub(super) fn kind<B: Backend>(dtype: DType) -> Kind {
    match dtype {
        _ if PORTABLE_ONLY.get() => Kind::Portable,
        dtype if host::holds::<B>(dtype) => Kind::Cpu,
        #[cfg(feature = "_gpu")]
        dtype if super::gpu::holds::<B>(dtype) => Kind::Gpu,
        _ => Kind::Portable,
    }
}

/// Whether `B` runs on CubeCL, as all of Burn's GPU backends do, whichever feature has turned it on.
pub(crate) fn is_gpu<B: Backend>(device: &B::Device) -> bool {
    B::name(device).contains("cubecl")
}

/// The best kernels for elements of type `dtype` on backend `B`.
#[inline(never)]
pub(crate) fn select<B: Backend>(dtype: DType) -> &'static dyn Kernels<B> {
    match kind::<B>(dtype) {
        Kind::Portable => &Portable,
        Kind::Cpu => &cpu::CpuKernels,
        #[cfg(feature = "_gpu")]
        Kind::Gpu => &super::gpu::GpuKernels,
    }
}
