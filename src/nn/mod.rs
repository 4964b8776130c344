//! Layers, networks and users' modules. Predictive coding and the GANs both build on them, and they know neither.

pub(crate) mod config;
pub(crate) mod maps;
pub(crate) mod model;
pub(crate) mod parameters;
pub(crate) mod wiring;
mod wrapping;
