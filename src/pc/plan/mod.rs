//! A step as data: operations on named slots, and the passes that turn them into a program.
//!
//! Rules write operations into a [`Draft`], which leaves out what is known to be zero or still fresh.
//! [`Draft::finish`] then drops what is never read, fuses chains, forms stages and lays out the scratch.

mod draft;
mod facts;
mod layout;
mod listing;
mod settings;
mod slots;
mod stages;
mod sum;

pub(super) use draft::{Draft, Plan};
pub(super) use facts::{Facts, Freshness};
pub(super) use settings::Setting;
pub(super) use slots::{Name, Slots};
pub(super) use sum::Sum;
