//! All of `burn::optim`, with an [`Adam`] and an [`AdamW`] that take one pass on the CPU.
//!
//! Write `use backburn::optim::…` for `use burn::optim::…`.

// The private modules hold the optimisers of native layers, and the schedules of their rates.
mod adam;
pub(crate) mod optimizer;
pub(crate) mod schedule;
#[cfg(feature = "train")]
pub(crate) mod scheduler;

pub use adam::{Adam, AdamConfig, AdamW, AdamWConfig};
#[doc(no_inline)]
pub use burn::optim::*;
