//! A step as data: operations on named slots, and the passes that turn them into a program.
//!
//! Rules write operations into a [`Draft`], which leaves out what is known to be zero or still fresh.
//! [`Draft::finish`] then drops what is never read, fuses chains, forms stages, lays out the scratch and verifies
//! the result.

mod draft;
mod facts;
mod layout;
mod listing;
mod settings;
mod slots;
mod stages;
mod sum;

pub(crate) use draft::{Draft, Plan};
pub(crate) use facts::{Facts, Freshness};
pub(crate) use settings::Setting;
pub(crate) use slots::{Name, Slots};
pub(crate) use sum::Sum;
