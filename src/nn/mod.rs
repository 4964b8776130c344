//! Layers, networks and users' own modules. `pc` and `gan` both build on this module, which imports neither.

pub(crate) mod config;
pub(crate) mod maps;
pub(crate) mod model;
pub(crate) mod parameters;
pub(crate) mod wiring;
mod wrapping;
