//! Finding the labels among a table's columns.

use super::Cause;

/// Which column of a table holds the labels.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Label {
    /// The last one.
    #[default]
    Last,
    /// The one of this name or, failing that, of this index: from 0, or from the end if negative.
    Column(String),
    /// The last one if it holds text or a few whole numbers, and otherwise none.
    Optional,
    /// None: every column is a feature, and label files are not read.
    None,
}

impl Label {
    pub(super) fn is_required(&self) -> bool {
        matches!(self, Self::Last | Self::Column(_))
    }

    pub(super) fn check_no_column(&self) -> Result<(), Cause> {
        match self {
            Self::Column(column) => {
                Err(format!("its labels are an array of their own, so the label column {column:?} means nothing"))
            }
            _ => Ok(()),
        }
    }

    /// The label's position among `width` columns.
    pub(super) fn position(&self, names: &[String], width: usize) -> Result<Option<usize>, Cause> {
        let Self::Column(column) = self else { return Ok((*self != Self::None).then(|| width - 1)) };
        let named: Vec<usize> =
            (0..names.len()).filter(|&at| names[at].to_lowercase() == column.trim().to_lowercase()).collect();
        let indexed = column
            .trim()
            .parse::<isize>()
            .ok()
            .and_then(|index| if index < 0 { width.checked_add_signed(index) } else { Some(index as usize) });
        match (&named[..], indexed.filter(|&index| index < width)) {
            ([at], _) => Ok(Some(*at)),
            ([], Some(at)) => Ok(Some(at)),
            ([], None) if names.is_empty() => {
                Err(format!("it has no label column {column:?}: it has no header, and {width} columns, counted from 0"))
            }
            ([], None) => Err(format!("it has no label column {column:?} among {:?}", &names[..names.len().min(20)])),
            _ => Err(format!("its columns {named:?} are all named {column:?}; give the label's index")),
        }
    }
}
