//! All of `burn::nn`, with a [`BatchNorm`] that trains faster on the CPU.
//!
//! Write `use backburn::nn::…` for `use burn::nn::…`. The other modules are Burn's own, and get their speed from the
//! [`DefaultBackend`](crate::DefaultBackend).

// The private modules hold layers, networks and users' own modules. `pc` and `gan` both build on them.
mod batch_norm;
pub(crate) mod config;
pub(crate) mod maps;
pub(crate) mod model;
pub(crate) mod parameters;
pub(crate) mod wiring;
mod wrapping;

pub use batch_norm::{BatchNorm, BatchNormConfig};
#[doc(no_inline)]
pub use burn::nn::*;
