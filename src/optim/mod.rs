//! Optimisers for gradients that do not come from autodiff, and learning-rate schedules.

pub(crate) mod optimizer;
pub(crate) mod schedule;
#[cfg(feature = "train")]
pub(crate) mod scheduler;
