//! Delimited text: CSV, TSV and their relatives. No more than a few rows of it are in memory at a time.

mod amounts;
mod apply;
mod categories;
mod census;
mod dates;
mod decimal;
mod encode;
mod fault;
mod foreign;
mod header;
mod identifiers;
mod labels;
mod layout;
mod learn;
mod profile;
mod rows;
mod separator;
mod study;
mod summary;

pub(super) use apply::apply;
pub(super) use learn::learn;
