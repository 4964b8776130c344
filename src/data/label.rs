//! Finding columns by what users call them, and the labels among them.

use super::{
    Cause,
    cell::{fold, listing},
};

/// A column of one of these names is the label, wherever it stands.
const LABEL_NAMES: [&str; 6] = ["label", "labels", "target", "targets", "class", "y"];

/// Which column of a table holds the labels.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Label {
    /// The last one.
    Last,
    /// The one of this name or, failing that, of this index: from 0, or from the end if negative.
    Column(String),
    /// The last one if it holds text or a few whole numbers, and otherwise none.
    Optional,
    /// None: every column is a feature, and label files are not read.
    None,
    /// The one named `label`, `target`, `class` or `y`, and otherwise the last.
    #[default]
    Inferred,
    /// Several, for regression. Each is found as by `Column`.
    Columns(Vec<String>),
    /// None in a table, whose columns are all features. Labels that lie apart from the samples, in an array of their own
    /// or in folders' names, are read if there are any.
    Apart,
}

impl Label {
    pub(super) fn is_required(&self) -> bool {
        !matches!(self, Self::Optional | Self::None | Self::Apart)
    }

    /// The columns that the user has named.
    pub(super) fn given(&self) -> &[String] {
        match self {
            Self::Column(column) => std::slice::from_ref(column),
            Self::Columns(columns) => columns,
            _ => &[],
        }
    }

    pub(super) fn check_no_column(&self) -> Result<(), Cause> {
        self.given().first().map_or(Ok(()), |column| {
            Err(format!("its labels are an array of their own, so the label column {column:?} means nothing"))
        })
    }

    /// The labels' positions among these columns, in ascending order. Without a header, all names are empty.
    pub(super) fn positions(&self, names: &[String]) -> Result<Vec<usize>, Cause> {
        let last = names.len() - 1;
        match self {
            Self::None | Self::Apart => Ok(Vec::new()),
            Self::Last | Self::Optional => Ok(vec![last]),
            Self::Inferred => {
                // Beside an x, a y is a coordinate.
                let has_x = names.iter().any(|name| fold(name) == "x");
                let is_label = |name: String| LABEL_NAMES.contains(&&*name) && !(has_x && name == "y");
                match Vec::from_iter((0..=last).filter(|&at| is_label(fold(&names[at]))))[..] {
                    [only] => Ok(vec![only]),
                    [first, .., other] if other != last => Err(format!(
                        "both {:?} and {:?} may be its label; say which with `label`",
                        names[first], names[other]
                    )),
                    _ => Ok(vec![last]),
                }
            }
            Self::Columns(columns) if columns.is_empty() => Err("the list of label columns is empty".into()),
            Self::Column(_) | Self::Columns(_) => find_all("label column", self.given(), names),
        }
    }
}

pub(super) fn is_label_name(cell: &str) -> bool {
    LABEL_NAMES.contains(&&*fold(cell))
}

/// The positions of columns that are given by name or by index, in ascending order.
pub(super) fn find_all(what: &str, columns: &[String], names: &[String]) -> Result<Vec<usize>, Cause> {
    let mut found = columns.iter().map(|column| find(what, column, names)).collect::<Result<Vec<_>, _>>()?;
    found.sort_unstable();
    found.dedup();
    Ok(found)
}

fn find(what: &str, column: &str, names: &[String]) -> Result<usize, Cause> {
    let (width, folded) = (names.len(), fold(column));
    let mut named = Vec::from_iter((0..width).filter(|&at| !names[at].is_empty() && fold(&names[at]) == folded));
    if named.iter().any(|&at| names[at] == column) {
        named.retain(|&at| names[at] == column);
    }
    let index = column.trim().parse::<isize>().ok();
    let indexed =
        index.and_then(|index| if index < 0 { width.checked_add_signed(index) } else { Some(index as usize) });
    match (&named[..], indexed.filter(|&index| index < width)) {
        (&[at], _) | (&[], Some(at)) => Ok(at),
        ([], None) if names.iter().all(String::is_empty) => {
            Err(format!("it has no {what} {column:?}: it has no header, and {width} columns, counted from 0"))
        }
        ([], None) => {
            Err(format!("it has no {what} {column:?} among {}", listing(names.iter().map(|name| format!("{name:?}")))))
        }
        _ => Err(format!("its columns {named:?} are all named {column:?}; give the index of one")),
    }
}
