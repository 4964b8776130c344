//! The numerical engine, and the only backend-specific code. It knows no learning algorithm.
//!
//! Rules write [`Operation`]s into a [`plan::Draft`]. Its passes group them into stages, and the verifier turns those
//! into a [`Program`]. An [`Arena`] holds the values and runs programs on one of three executors: `cpu`, `gpu`, or
//! `eager`, which uses Burn's tensor operations and defines every result.
//!
//! Code that has no plan calls single [`Kernels`] on tensors instead.

mod arena;
mod choice;
mod cpu;
mod custom;
mod custom_inputs;
mod eager;
mod executor;
mod floats;
#[cfg(feature = "_gpu")]
mod gpu;
pub(crate) mod graph;
pub(crate) mod host;
mod kernels;
mod operations;
pub(crate) mod plan;
pub(crate) mod random;
mod runner;
mod tensors;
#[cfg(test)]
mod tests;
mod threads;
#[cfg(feature = "flex")]
mod tuned;
mod verify;

use arena::Arena;
pub use choice::with_portable_kernels;
pub(crate) use choice::{is_gpu, select};
pub(crate) use cpu::{
    BatchStatistics, overlay_length,
    simd::{prefetch, widest},
    softmax, working_space,
};
pub(crate) use custom_inputs::Inputs;
pub(crate) use executor::{CallContext, Function, Peers, average};
pub(crate) use floats::Floats;
pub(crate) use host::{to_data, to_f64s};
pub(crate) use kernels::{Activated, Buffer, Kernels, Moments, Operand, Portable, Product};
pub(crate) use operations::{
    Access, Adam, Callee, Chain, ConvolutionPass, Descent, Draw, Dropout, Factor, Frame, Granularity, Nonlinearity,
    NormPass, NormShape, Onto, Operation, PoolShape, RandomKey, Rows, Scalar, ScaledConvolution, Shape, Shrinking,
    Slot, Stage, Term, Transform, Weighing,
};
pub use operations::{Activation, Convolution, Pooling, Window};
pub(crate) use runner::{Run, Runner};
pub(crate) use tensors::{Matrix, home, untracked};
pub(crate) use threads::Threads;
#[cfg(feature = "flex")]
pub use tuned::Tuned;
pub(crate) use verify::Program;
