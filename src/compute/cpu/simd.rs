//! Running plain loops with the processor's widest vectors, which are chosen at run time, and prefetching.

use std::sync::LazyLock;

use pulp::{Arch, Simd, WithSimd};

/// The instruction set of all kernels. None may round differently with narrower vectors, or ranks on different
/// processors would drift apart.
#[inline(always)]
pub fn arch() -> Arch {
    static ARCH: LazyLock<Arch> = LazyLock::new(|| {
        #[cfg(target_arch = "x86_64")]
        if std::env::var_os("BACKBURN_NO_AVX512").is_some() {
            return pulp::x86::V3::try_new().map_or(Arch::Scalar, Arch::V3);
        }
        Arch::new()
    });
    *ARCH
}

/// A closure for `pulp` to dispatch. `pulp` takes closures itself, but as `FnOnce`, whose call shim is not inlined when the loop is
/// long. The loop would then silently use the baseline instructions.
struct Work<F>(F);

impl<T, F: FnMut() -> T> WithSimd for Work<F> {
    type Output = T;

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, _: S) -> T {
        (self.0)()
    }
}

/// Runs `work` with the widest vectors. It must be marked `#[inline(always)]` to be compiled for each instruction set.
#[inline(always)]
pub fn widest<T>(work: impl FnMut() -> T) -> T {
    arch().dispatch(Work(work))
}

/// Runs `work` with a known instruction set, in a separate function. One huge function would take minutes to compile.
#[inline(never)]
pub fn out_of_line<S: Simd, T>(simd: S, work: impl FnMut() -> T) -> T {
    simd.vectorize(Work(work))
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of every x86-64 processor.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
