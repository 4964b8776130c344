//! What users say about how a table is to be read.

#[derive(Clone, Debug, Default)]
pub(in crate::data) struct Options {}
