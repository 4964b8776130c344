//! Optimisers for hand-made gradients, and the schedules of their rates.

pub(crate) mod optimizer;
pub(crate) mod schedule;
#[cfg(feature = "train")]
pub(crate) mod scheduler;
