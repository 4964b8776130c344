//! A population that learns a table by likelihood, on the host.
//!
//! A row has one level in each column. Every member draws the columns along one shared [tree](tree), each given its
//! parent, and scales the shared odds of each level by a factor of its own.

mod column;
mod population;
mod saving;
mod table;
mod tree;

pub(crate) use population::{Likelihood, LikelihoodConfig};
