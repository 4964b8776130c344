//! Fused, in-place, threaded kernels for f32 on the CPU backends.

mod aligned;
#[cfg(feature = "flex")]
pub(super) mod arrays;
mod batch_norm;
mod blocks;
mod convolve;
mod crew;
mod elementwise;
mod executor;
mod kernels;
mod math;
mod matmul;
mod norm;
mod overlay;
mod pack;
mod partition;
mod pointer;
mod pool;
mod prefetcher;
mod product;
mod reduce;
mod shrink;
pub(super) mod simd;
mod team;
mod transform;
mod transpose;

pub(super) use aligned::Aligned;
pub(crate) use batch_norm::BatchStatistics;
pub(super) use executor::CpuExecutor;
pub(crate) use executor::working_space;
pub(super) use kernels::CpuKernels;
pub(crate) use overlay::overlay_length;
pub(crate) use reduce::softmax;
