//! Ways of training other than backprop, for the [Burn](https://burn.dev) deep-learning framework.
//!
//! - [`pc`]: predictive coding by local rules, above all Direct Kolen-Pollack PC. Start here.
//! - [`gan`]: generator populations and the Evolutionary GAN.
//! - [`data`] and [`batch`]: files, batches and sequences.
//! - [`autograd`]: a shared-handle `Variable`.
//! - [`checkpoint`]: saving and resuming.

#![warn(missing_docs)]
#![deny(unsafe_code)]

pub mod autograd;
#[cfg(any(feature = "ndarray", feature = "flex", feature = "gpu"))]
mod backend;
pub mod batch;
pub mod checkpoint;
pub mod cluster;
pub mod data;
mod error;
pub mod gan;
mod genes;
mod graph;
#[allow(unsafe_code)]
mod kernel;
mod names;
mod optimizer;
pub mod pc;
mod random;
mod schedule;

#[cfg(any(feature = "ndarray", feature = "flex", feature = "gpu"))]
pub use backend::{DefaultBackend, default_device};
pub use error::{Error, Result};
pub use kernel::{Activation, with_portable_kernels};
pub use optimizer::{OptimizerConfig, OptimizerKind};
pub use schedule::{Annealing, Schedule};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
