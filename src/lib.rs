//! Ways of training other than backprop, for the [Burn](https://burn.dev) deep-learning framework.
//!
//! - [`tasks`]: from a file to a saved classifier, regressor or synthesizer. Start here.
//! - [`pc`]: predictive coding by local rules, for native layers and for your own Burn model.
//! - [`gan`]: generator populations, their coevolution, and the Evolutionary GAN.
//! - [`nn`] and [`optim`]: Burn's modules and optimisers, with faster batch norm and Adam.
//! - [`data`] and [`batch`]: files, batches and sequences.
//! - [`autograd`]: a shared-handle `Variable`.
//! - [`score`]: confusion matrices and R².
//! - [`checkpoint`]: saving and resuming.
//! - [`cluster`]: training across machines.
//!
//! ```
//! use backburn::{DefaultBackend, tasks::ClassifierConfig};
//!
//! let digits = backburn::data::digits();
//! let model = ClassifierConfig::new().with_epochs(2).fit::<DefaultBackend>(&digits, &backburn::default_device()?)?;
//! assert!(model.score(&digits.test)?.accuracy() > Some(0.9));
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
pub mod nn;
pub mod optim;
pub mod pc;
mod support;
pub mod tasks;

#[cfg(any(feature = "ndarray", feature = "flex", feature = "_gpu"))]
pub use backend::{DefaultBackend, default_device, device, device_of};
/// The Burn that this crate is built on, so that you need not name its version again.
pub use burn;
#[cfg(feature = "flex")]
pub use compute::Tuned;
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

#[cfg(doctest)]
#[doc = include_str!("../docs/tasks.md")]
struct Tasks;

#[cfg(doctest)]
#[doc = include_str!("../docs/evolution.md")]
struct Evolution;

#[cfg(doctest)]
#[doc = include_str!("../docs/cluster.md")]
struct Cluster;

#[cfg(doctest)]
#[doc = include_str!("../docs/marks.md")]
struct Marks;

#[cfg(doctest)]
#[doc = include_str!("../docs/stock.md")]
struct Stock;

#[cfg(doctest)]
#[doc = include_str!("../docs/pretrained.md")]
struct Pretrained;
