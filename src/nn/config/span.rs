//! Which layers or states a phase acts on.

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo};

use crate::{Error, Result, support::error::check_index};

/// One index, a range of them, or `..` for all.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    start: usize,
    end: Option<usize>,
}

impl Span {
    /// The indices of the span among `count` layers or states. Errors call these `what`.
    pub(crate) fn resolve(self, what: &'static str, count: usize) -> Result<Range<usize>> {
        let Self { start, end } = self;
        let end = end.unwrap_or(count.max(start));
        if end > count {
            check_index(what, start.max(end - 1), count)?;
        }
        if start > end {
            return Err(Error::invalid(format!("the {what} range"), format!("{start}..{end}"), "in rising order"));
        }
        Ok(start..end)
    }
}

macro_rules! span_from {
    ($($kind:ty: |$value:pat_param| $start:expr, $end:expr;)*) => {$(
        impl From<$kind> for Span {
            fn from($value: $kind) -> Self {
                Self { start: $start, end: $end }
            }
        }
    )*};
}

span_from! {
    usize: |index| index, Some(index.saturating_add(1));
    RangeFull: |_| 0, None;
    Range<usize>: |range| range.start, Some(range.end);
    RangeFrom<usize>: |range| range.start, None;
    RangeTo<usize>: |range| 0, Some(range.end);
    RangeInclusive<usize>: |range| *range.start(), Some(range.end().saturating_add(1));
}
