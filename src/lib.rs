//! Ways of training other than backprop, for the [Burn](https://burn.dev) deep-learning framework.
//!
//! - [`pc`]: predictive coding by local rules, above all Direct Kolen-Pollack PC. Start here.
//! - [`gan`]: generator populations, their coevolution, and the Evolutionary GAN.
//! - [`data`] and [`batch`]: files, batches and sequences.
//! - [`autograd`]: a shared-handle `Variable`.
//! - [`score`]: confusion matrices and R².
//! - [`checkpoint`]: saving and resuming.
//! - [`cluster`]: training across machines.
//!
//! ```
//! use backburn::pc::{FitConfig, KppcNetworkConfig, Trainer};
//!
//! let mut digits = backburn::data::digits();
//! digits.standardize()?;
//! let config = KppcNetworkConfig::from_sizes(&[64, 32, 10]);
//! let mut trainer = Trainer::<backburn::DefaultBackend>::new(config.init(&backburn::default_device()?)?)?;
//! trainer.fit(&digits.train, None, &FitConfig::new().with_epochs(1), |_| Ok(()))?;
//! # Ok::<(), backburn::Error>(())
//! ```

#![warn(missing_docs)]
#![deny(unsafe_code)]

pub mod autograd;
#[cfg(any(feature = "ndarray", feature = "flex", feature = "_gpu"))]
mod backend;
pub mod batch;
pub mod checkpoint;
pub mod cluster;
#[allow(unsafe_code)]
mod compute;
pub mod data;
pub mod gan;
mod nn;
mod optim;
pub mod pc;
mod support;
pub mod tasks;

#[cfg(any(feature = "ndarray", feature = "flex", feature = "_gpu"))]
pub use backend::{DefaultBackend, default_device, device, device_of};
/// The Burn that this crate is built on, so that you need not name its version again.
pub use burn;
pub use compute::{Activation, with_portable_kernels};
#[cfg(feature = "train")]
pub use optim::scheduler::Scheduler;
pub use optim::{
    optimizer::{OptimizerConfig, OptimizerKind},
    schedule::{Annealing, Schedule},
};
pub use support::{
    error::{Error, Result},
    memory::memory_limit,
};
pub use tasks::score;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/tutorial.md")]
struct Tutorial;
