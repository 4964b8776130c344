//! Predictive coding by local rules, for the [Burn](https://burn.dev) deep-learning framework.

#![warn(missing_docs)]
#![deny(unsafe_code)]

pub mod autograd;
mod backend;
pub mod batch;
pub mod data;
mod error;
mod graph;
#[allow(unsafe_code)]
mod kernel;
mod names;
pub mod pc;
mod random;
mod schedule;

#[cfg(any(feature = "ndarray", feature = "flex"))]
pub use backend::DefaultBackend;
pub use error::{Error, Result};
pub use kernel::with_portable_kernels;
pub use schedule::{Annealing, Schedule};
