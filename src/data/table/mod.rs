//! Delimited text: CSV, TSV and their relatives. No more than a few rows of it are in memory at a time.

mod apply;
mod cell;
mod encode;
mod header;
mod labels;
mod layout;
mod learn;
mod profile;
mod rows;
mod summary;

pub(super) use apply::apply;
pub(super) use cell::number;
pub(super) use learn::learn;
pub(super) use profile::is_named_as_id;
