//! CubeCL kernels for f32 on the GPU backends, under Burn's fusion wrapper.

mod convolve;
mod draw;
mod elementwise;
mod executor;
mod fusion;
mod kernels;
mod product;
mod stage;
mod table;
mod tile;
mod transfer;

pub(super) use executor::GpuExecutor;
pub(super) use fusion::holds;
#[cfg(test)]
pub(super) use fusion::padded;
pub(super) use kernels::GpuKernels;
