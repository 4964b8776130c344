//! Writing CSV whose text stays text in a spreadsheet.

use std::io::{self, BufWriter, Write};

use crate::{Error, Result};

/// The characters at which a spreadsheet may start a new cell, whatever the quotes say, if it does not split at commas.
const BREAKS: [char; 4] = [';', '\t', '\n', '\r'];
/// The characters that make a spreadsheet run a cell as a formula.
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// Writes CSV row by row, so that no spreadsheet runs a cell as a formula.
///
/// Text that starts like a formula gets an apostrophe in front. So does such text after a semicolon, a tab or a line
/// break, where some spreadsheets start a new cell. Numbers are written as they are.
///
/// ```
/// let mut csv = Vec::new();
/// let mut writer = backburn::data::SheetWriter::new(&mut csv);
/// writer.write_row(["=1+1", "-2.5", "oak, old"])?;
/// writer.finish()?;
/// assert_eq!(csv, b"'=1+1,-2.5,\"oak, old\"\n");
/// # Ok::<(), backburn::Error>(())
/// ```
#[derive(Debug)]
pub struct SheetWriter<W: Write> {
    output: BufWriter<W>,
}

impl<W: Write> SheetWriter<W> {
    /// A writer that buffers its rows for `output`.
    pub fn new(output: W) -> Self {
        Self { output: BufWriter::new(output) }
    }

    /// Writes a header or a row.
    pub fn write_row(&mut self, cells: impl IntoIterator<Item: AsRef<str>>) -> Result<()> {
        let cells: Vec<String> = cells.into_iter().map(|cell| escape(cell.as_ref())).collect();
        let row = cells.join(",");
        // Readers skip a blank line, so a row of one empty cell needs quotes.
        writeln!(self.output, "{}", if row.is_empty() { "\"\"" } else { &row }).map_err(not_written)
    }

    /// Writes what is still buffered. Dropping the writer does that too, but hides an error.
    pub fn finish(mut self) -> Result<()> {
        self.output.flush().map_err(not_written)
    }
}

fn not_written(error: io::Error) -> Error {
    Error::from_source(io::Error::new(error.kind(), format!("the CSV output cannot be written: {error}")))
}

/// A cell as it stands in the file. The `csv` crate cannot quote one cell for a semicolon or a tab, only all cells.
fn escape(cell: &str) -> String {
    let is_number = cell.parse::<f64>().is_ok_and(f64::is_finite);
    if is_number {
        return cell.into();
    }
    let mut text = String::with_capacity(cell.len());
    for part in cell.split_inclusive(BREAKS) {
        if part.trim_start_matches([' ', '"']).starts_with(FORMULA_STARTS) {
            text.push('\'');
        }
        text.push_str(part);
    }
    if text.contains(BREAKS) || text.contains([',', '"']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}

/// A cell without the `'` that keeps a spreadsheet from running it, so that what this crate writes reads as it was.
pub(crate) fn unescape(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| rest.starts_with(FORMULA_STARTS)).unwrap_or(cell)
}
