//! Taking any Burn module apart into flat tensors, and building it again with other values.
//!
//! Clones of a module share their ids, their autodiff graphs and their running statistics. So wrapped layers, marked
//! models and the members of a GAN each keep a [`Template`], from which they build a fresh module for every pass.

mod flat;
mod mappers;
mod strides;
mod template;

pub(crate) use flat::{Form, ParameterInfo, load, read, unflatten};
pub(crate) use strides::check_strides;
pub(crate) use template::{Gradients, Template};
