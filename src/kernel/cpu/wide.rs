//! Compiles a loop once for each instruction set, and picks the widest at run time.

use pulp::{Arch, Simd, WithSimd};

/// Runs `work`, which must be marked `#[inline(always)]` to be compiled for each instruction set.
///
/// `pulp` takes closures itself, but as `FnOnce`, whose call shim is not inlined when the loop is
/// long. The loop would then silently use the baseline instructions.
#[inline(always)]
pub fn widest<T>(work: impl FnMut() -> T) -> T {
    struct Work<F>(F);
    impl<T, F: FnMut() -> T> WithSimd for Work<F> {
        type Output = T;

        #[inline(always)]
        fn with_simd<S: Simd>(mut self, _: S) -> T {
            (self.0)()
        }
    }
    Arch::new().dispatch(Work(work))
}
