//! A table: its separator, its header, its columns and its rows of data.

use std::collections::HashSet;

use super::{
    foreign,
    header::{Hints, is_header},
    rows::{Row, all_rows, most_common, rows},
    separator::Probe,
};
use crate::data::{
    Cause,
    cell::{self, is_number},
    source::Source,
};

pub struct Table {
    source: Source,
    pub layout: Layout,
    /// Whether a row whose cells are all empty is a row of data.
    pub keeps_empty_rows: bool,
}

#[derive(Clone)]
pub struct Layout {
    pub separator: u8,
    /// The rows above the data: titles and the header.
    skipped: usize,
    /// The empty columns before the first.
    margin: usize,
    /// One for each column. Without a header, all are empty.
    pub names: Vec<String>,
    pub has_header: bool,
}

/// A row of data.
pub struct Cells<'a> {
    row: Row,
    layout: &'a Layout,
}

impl Cells<'_> {
    pub fn get(&self, column: usize) -> &str {
        crate::data::unescape(self.row.cell(self.layout.margin + column))
    }

    pub fn line(&self) -> u64 {
        self.row.line
    }

    /// "line 3, column 2", with the column's name if it has one.
    pub fn place(&self, column: usize) -> String {
        self.layout.place(self.row.line, column)
    }

    /// The place, and the start of what it holds.
    pub fn quote(&self, column: usize) -> String {
        format!("{} holds {:?}", self.place(column), self.get(column).chars().take(40).collect::<String>())
    }
}

impl Layout {
    pub fn place(&self, line: u64, column: usize) -> String {
        let name = Some(&self.names[column]).filter(|name| !name.is_empty());
        format!(
            "line {line}, column {}{}",
            self.margin + column + 1,
            name.map_or(String::new(), |name| format!(" ({name:?})"))
        )
    }

    /// Whether the first column is one that pandas or R has added.
    pub fn has_index(&self) -> bool {
        self.has_header && self.names.len() > 1 && (self.names[0].is_empty() || self.names[0].starts_with("Unnamed: 0"))
    }
}

impl Table {
    pub fn open(mut source: Source, separator: Option<char>, hints: &Hints<'_>) -> Result<Self, Cause> {
        foreign::refuse(&source.head)?;
        let Probe { separator, rows: probe, .. } = Probe::take(&mut source, separator)?;
        let (length, _) = most_common(probe.iter().map(Row::len));
        let width = probe.iter().filter(|row| row.len() == length).map(Row::width).max().unwrap_or(0);
        let skipped = titles(&probe, width);
        let (first, rest) = probe[skipped..].split_first().ok_or("it holds no rows of data")?;
        let margin = probe[skipped..].iter().filter_map(|row| row.cells().position(|cell| !cell.is_empty())).min();
        let margin = margin.unwrap_or(0).min(width - 1);

        // NumPy writes a header as a comment.
        let comment = skipped.checked_sub(1).map(|above| &probe[above]).filter(|row| row.cell(0) == "#");
        if let Some(comment) = comment.filter(|row| row.width() == width + 1 && hints.header != Some(false))
            && first.cells().any(is_number)
        {
            let names = comment.cells().skip(1 + margin).take(width - margin).map(String::from).collect();
            let layout = Layout { separator, skipped, margin, names, has_header: true };
            return Ok(Self { source, layout, keeps_empty_rows: false });
        }
        let label_recurs = |column: usize| -> Result<bool, Cause> {
            let label = first.cell(column);
            let number = cell::number(label);
            let is_same = |other: &str| other == label || (number.is_some() && cell::number(other) == number);
            for row in rows(&mut source, separator)?.skip(skipped + 1) {
                if is_same(row?.cell(column)) {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        let has_header = hints.header.map_or_else(|| is_header(first, rest, width, hints, label_recurs), Ok)?;
        let names = if has_header { names(first, rest, width)? } else { vec![String::new(); width] };
        let skipped = skipped + usize::from(has_header);
        let layout = Layout { separator, skipped, margin, names: names[margin..].to_vec(), has_header };
        Ok(Self { source, layout, keeps_empty_rows: false })
    }

    /// Reads the file once more, and returns the number of rows of data. There is at least one.
    pub fn each_row(&mut self, mut visit: impl FnMut(usize, &Cells<'_>) -> Result<(), Cause>) -> Result<usize, Cause> {
        let layout = &self.layout;
        let end = layout.margin + layout.names.len();
        let mut count = 0;
        let mut visit = |row: Row| {
            count += 1;
            visit(count - 1, &Cells { row, layout })
        };
        let mut to_skip = layout.skipped;
        let mut next_line = None;
        for row in all_rows(&mut self.source, layout.separator)? {
            let row = row?;
            // In a table of one column, an empty line between two rows is a row with an empty cell.
            if self.keeps_empty_rows && end == 1 {
                let first_empty = next_line.replace(row.next_line()).filter(|_| to_skip == 0);
                for line in first_empty.unwrap_or(row.line)..row.line {
                    visit(Row::empty(line))?;
                }
            }
            if row.width() == 0 {
                if self.keeps_empty_rows && to_skip == 0 && (row.len() > 1 || end == 1) {
                    visit(row)?;
                }
            } else if to_skip > 0 {
                to_skip -= 1;
            } else if !is_comment(&row, layout.margin, end) {
                check_cells(&row, layout)?;
                visit(row)?;
            }
        }
        if count == 0 { Err("it holds no rows of data".into()) } else { Ok(count) }
    }
}

/// Refuses a row whose cells are not in the table's columns.
fn check_cells(row: &Row, layout: &Layout) -> Result<(), Cause> {
    let (line, end) = (row.line, layout.margin + layout.names.len());
    let is_ragged = row.width() > end || row.len() < end;
    if let Some(column) = row.multiline().find(|&at| is_ragged || holds_rows(row, at, layout.separator)) {
        return Err(format!("line {line}, column {} runs over several lines; look for a stray quote", column + 1));
    }
    if is_ragged {
        let (cells, separator) = (row.width(), char::from(layout.separator));
        return Err(format!(
            "line {line} has {cells} cells, but the table has {end} columns; mend it or, if {separator:?} does not separate the cells, name what does with `separator`"
        ));
    }
    match (0..layout.margin).find(|&at| !row.cell(at).is_empty()) {
        Some(column) => {
            Err(format!("line {line} fills column {}, which is empty in the first rows; add a header", column + 1))
        }
        None => Ok(()),
    }
}

/// Whether the row is a comment. An id may start with `#` too, but its row has as many cells as the table has columns.
fn is_comment(row: &Row, margin: usize, end: usize) -> bool {
    row.cell(margin).starts_with('#')
        && row.width() != end
        && (row.len() < end || !(margin + 2..end).contains(&row.width()))
}

/// Whether a cell is the rows between two stray quotes in its column, and not a text of several lines.
fn holds_rows(row: &Row, column: usize, separator: u8) -> bool {
    let (mark, cell) = (char::from(separator), row.cell(column));
    let counts: Vec<usize> = cell.lines().map(|line| line.matches(mark).count()).collect();
    let [first, ref between @ .., last] = counts[..] else { return false };
    (first + column + 1, last) == (row.len(), column)
        && between.iter().all(|count| count + 1 == row.len())
        && cell.split([mark, '\n']).any(|piece| is_number(piece.trim()))
}

/// The number of rows of titles and comments at the top.
fn titles(probe: &[Row], width: usize) -> usize {
    let is_title = |row: &Row| {
        let filled: Vec<&str> = row.cells().filter(|cell| !cell.is_empty()).collect();
        let short = (filled.len() == 1 && width > 1) || row.len() + 1 < width;
        (short || is_comment(row, 0, width)) && !is_number(filled[0])
    };
    let skipped = probe.iter().take_while(|row| is_title(row)).count();
    // Of several narrow rows without a number, the one after them is the header.
    let is_wordy = |row: &&Row| !row.cells().any(is_number);
    let wordy = probe[skipped..].iter().take_while(is_wordy).count();
    let are_titles = wordy > 1 && probe[skipped..][..wordy - 1].iter().all(|row| row.width() < width);
    skipped + if are_titles { wordy - 1 } else { 0 }
}

fn names(header: &Row, rest: &[Row], width: usize) -> Result<Vec<String>, Cause> {
    let mut names: Vec<String> = header.cells().take(header.width()).map(String::from).collect();
    if let Some(name) = names[0].strip_prefix("# ") {
        names[0] = name.trim().into();
    }
    // R leaves out the cell above its row names.
    if header.len() + 1 == width {
        let mut seen = HashSet::new();
        let is_row_name = |row: &Row| {
            cell::number(row.cell(0)).is_none_or(|number| number.fract() == 0.0) && seen.insert(row.cell(0).to_string())
        };
        if !rest.iter().all(is_row_name) {
            return Err(format!(
                "its rows have {width} cells, but its header in line {} has {}",
                header.line,
                width - 1
            ));
        }
        names.insert(0, String::new());
    }
    names.resize(names.len().max(width), String::new());
    Ok(names)
}
