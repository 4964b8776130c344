//! Applications of a network or a trainer: batch prediction, associative memory and tracking.

mod predict;
mod recall;
mod temporal;

pub use predict::{Predictions, predict};
pub use recall::{AssociativeMemory, AssociativeMemoryConfig};
pub use temporal::{Track, Tracker, TrackerConfig};
