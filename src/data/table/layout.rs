//! Finds a table's header, its first row of data and its columns.

use std::collections::HashSet;

use super::{
    number,
    rows::{PROBE, Row, rows, usual},
};
use crate::data::{Cause, Label, Loader};

pub struct Layout {
    /// The rows above the data: titles and the header.
    pub skipped: usize,
    /// The columns that hold data. Those before them are empty or an unnamed index.
    pub columns: std::ops::Range<usize>,
    /// One for each column from 0, or none without a header.
    pub names: Vec<String>,
}

fn is_number(cell: &str) -> bool {
    number::parse(cell).is_some()
}

impl Layout {
    pub fn find(text: &str, delimiter: u8, loader: &Loader) -> Result<Self, Cause> {
        let probe: Vec<Row> = rows(text, delimiter).take(PROBE).collect();
        let (width, _) = usual(probe.iter().map(Row::width));
        let is_title = |row: &Row| {
            let filled: Vec<&str> = row.cells.iter().filter(|cell| !cell.is_empty()).collect();
            let short = (filled.len() == 1 && width > 1) || row.width() + 1 < width;
            (short || (row.cell(0).starts_with('#') && row.width() != width)) && !is_number(filled[0])
        };
        let mut skipped = probe.iter().take_while(|row| is_title(row)).count();
        // Of several rows without a number, the last is the header.
        let wordy = |row: &&Row| !row.cells.iter().any(is_number);
        let above_data = probe[skipped..].iter().take_while(wordy).count();
        if above_data > 1 && probe[skipped..][..above_data - 1].iter().all(|row| row.width() < width) {
            skipped += above_data - 1;
        }
        let first = probe.get(skipped).ok_or("it holds no rows of data")?;
        let start = probe[skipped..]
            .iter()
            .filter_map(|row| row.cells.iter().position(|cell| !cell.is_empty()))
            .min()
            .unwrap_or(0);

        let header = match loader.header {
            Some(header) => header,
            None => is_header(first, rows(text, delimiter).skip(skipped + 1), width, &loader.label)?,
        };
        if !header {
            return Ok(Self { skipped, columns: start..width, names: Vec::new() });
        }
        let mut names: Vec<String> = first.cells.iter().take(first.width()).map(String::from).collect();
        // R leaves out the cell above its row names.
        if first.cells.len() + 1 == width {
            let mut seen = HashSet::new();
            let is_row_name = |row: &Row| {
                number::parse(row.cell(0)).is_none_or(|number| number.fract() == 0.0)
                    && seen.insert(row.cell(0).to_string())
            };
            if !probe[skipped + 1..].iter().all(is_row_name) {
                return Err(format!(
                    "its rows have {width} cells, but its header in line {} has {}",
                    first.line,
                    width - 1
                ));
            }
            names.insert(0, String::new());
        }
        names.resize(names.len().max(width), String::new());
        let index = names[start].is_empty() || names[start].starts_with("Unnamed: 0");
        Ok(Self { skipped: skipped + 1, columns: start + usize::from(index)..names.len(), names })
    }

    /// "line 3, column 2", with the column's name if it has one.
    pub fn place(&self, row: &Row, column: usize) -> String {
        let name =
            self.names.get(column).filter(|name| !name.is_empty()).map_or(String::new(), |name| format!(" ({name:?})"));
        format!("line {}, column {}{name}", row.line, column + 1)
    }
}

/// A header may hold numbers too, as years, wavelengths or pandas' default names. Its label then
/// gives it away, by being unlike every other.
fn is_header(first: &Row, rest: impl Iterator<Item = Row>, width: usize, label: &Label) -> Result<bool, Cause> {
    let numbers: Vec<f64> = first.cells.iter().filter_map(number::parse).collect();
    let named = matches!(label, Label::Column(name) if !is_number(name) && first.cells.iter().any(|cell| cell.eq_ignore_ascii_case(name.trim())));
    if numbers.is_empty() || named {
        return Ok(true);
    }
    let counting = numbers.len() > 2 && numbers.iter().zip(0..).all(|(&number, count)| number == f64::from(count));
    let Some(column) = label.position(&[], width)? else { return Ok(counting) };
    let (own, mut others, mut all_numbers) = (first.cell(column), 0, true);
    for row in rest {
        let other = row.cell(column);
        if other == own || (is_number(own) && number::parse(other) == number::parse(own)) {
            let unclear =
                format!("line {} counts from 0, so it may be a header or data; say which with `header`", first.line);
            return if counting { Err(unclear) } else { Ok(false) };
        }
        (others, all_numbers) = (others + 1, all_numbers && is_number(other));
    }
    let is_text = !is_number(own) && !own.is_empty();
    if counting || (is_text && all_numbers && others > 0) {
        Ok(true)
    } else if is_text && others >= 10 {
        Err(format!(
            "line {} may be a header or data, since its label {own:?} is in no other line; say which with `header`",
            first.line
        ))
    } else {
        Ok(false)
    }
}
