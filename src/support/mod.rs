//! What every module uses: the error type, the memory limit, and the macros for configs and named options.

pub(crate) mod config;
pub(crate) mod error;
pub(crate) mod memory;
pub(crate) mod names;
