//! Uses of a trainer beyond classification.

mod recall;
mod temporal;

pub use recall::{AssociativeMemory, AssociativeMemoryConfig};
pub use temporal::{Track, Tracker, TrackerConfig};
