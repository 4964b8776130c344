//! Fused, in-place, threaded kernels for f32 on the CPU backends.

mod ahead;
mod aligned;
mod area;
mod blocks;
mod convolve;
mod deal;
mod elementwise;
mod executor;
mod kernels;
mod math;
mod matmul;
mod norm;
mod pack;
mod pool;
mod reduce;
mod shrink;
mod team;
mod transform;
mod transpose;
pub(super) mod wide;

pub(super) use executor::Host;
pub(crate) use executor::working_space;
pub(super) use kernels::Cpu;
pub(crate) use reduce::softmax;
