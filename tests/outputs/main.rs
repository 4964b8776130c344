//! What the crate writes: checkpoints, plots and CSV, and the files that they must leave alone.

#[path = "../common/mod.rs"]
mod common;

mod guards;
#[cfg(all(target_os = "linux", not(feature = "_gpu")))]
mod impossible;
#[cfg(feature = "plot")]
mod plots;
mod sheets;
