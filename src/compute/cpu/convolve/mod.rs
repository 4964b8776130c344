//! A convolution and its two gradients, as matrix products on a few samples at a time.

mod direct;
mod layout;
mod padded;
mod product;
mod tasks;
mod weights;
mod winograd;
mod workspace;

pub use tasks::{memory_needed, run};
