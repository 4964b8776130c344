//! A convolution and its two gradients, as matrix products on a few samples at a time.

mod call;
mod depthwise;
mod direct;
mod grouped;
mod layout;
mod method;
mod padded;
mod pointwise;
mod product;
mod taps;
mod tasks;
mod weights;
mod winograd;
mod workspace;

#[cfg(feature = "flex")]
pub use call::{Call, Workers};
pub use method::{memory_needed, run};
