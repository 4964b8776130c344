//! Predictive coding by local rules, for the [Burn](https://burn.dev) deep-learning framework.

#![warn(missing_docs)]
#![deny(unsafe_code)]

pub mod autograd;
mod backend;
pub mod batch;
pub mod data;
mod error;
pub mod gan;
mod graph;
#[allow(unsafe_code)]
mod kernel;
mod names;
mod optimizer;
pub mod pc;
mod random;
mod schedule;

#[cfg(any(feature = "ndarray", feature = "flex"))]
pub use backend::DefaultBackend;
pub use error::{Error, Result};
pub use kernel::{Activation, with_portable_kernels};
pub use optimizer::{OptimizerConfig, OptimizerKind};
pub use schedule::{Annealing, Schedule};
