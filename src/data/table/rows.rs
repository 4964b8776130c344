//! From a table's bytes to its rows of cells, one at a time.

use std::io::{self, Read};

use csv::{ErrorKind, ReaderBuilder, StringRecord};

use crate::data::{
    Cause,
    source::{Source, no_text},
};

/// A row may take one part in so many of the memory. Each of its bytes may be a cell, and many rows are held at once
/// to infer the layout.
const ROW_SHARE: u64 = 1024;

pub struct Row {
    pub line: u64,
    cells: StringRecord,
}

impl Row {
    pub fn empty(line: u64) -> Self {
        Self { line, cells: StringRecord::new() }
    }

    /// The length of all its cells together.
    pub fn bytes(&self) -> usize {
        self.cells.as_slice().len()
    }

    /// The line after its last one.
    pub fn next_line(&self) -> u64 {
        self.line + 1 + self.cells.as_slice().matches('\n').count() as u64
    }

    pub fn cell(&self, column: usize) -> &str {
        let cell = self.cells.get(column).unwrap_or("").trim();
        // The CSV reader leaves the quotes of a cell in place if a space stands before them.
        cell.strip_prefix('"').and_then(|inner| inner.strip_suffix('"')).unwrap_or(cell)
    }

    pub fn cells(&self) -> impl DoubleEndedIterator<Item = &str> {
        (0..self.len()).map(|column| self.cell(column))
    }

    pub fn len(&self) -> usize {
        self.cells.len()
    }

    /// The columns whose cells run over several lines.
    pub fn multiline(&self) -> impl Iterator<Item = usize> {
        let columns = if self.cells.as_slice().contains('\n') { self.len() } else { 0 };
        (0..columns).filter(|&column| self.cell(column).contains('\n'))
    }

    /// Whether it was cut inside a quoted text, as the wrong separator does.
    pub fn is_torn(&self) -> bool {
        self.cells.iter().filter(|cell| cell.matches('"').count() % 2 == 1).count() > 1
    }

    /// The number of cells, without the empty ones at the end.
    pub fn width(&self) -> usize {
        self.len() - self.cells().rev().take_while(|cell| cell.is_empty()).count()
    }
}

/// Fails once a row has taken more than its share of the memory, before the CSV reader has gathered all of it.
struct RowLimit<R> {
    text: R,
    /// The bytes that have been read since the last row ended.
    bytes: u64,
}

impl<R: Read> Read for RowLimit<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let memory = crate::memory_limit();
        let limit = memory / ROW_SHARE;
        if self.bytes > limit {
            return Err(io::Error::other(format!(
                "one of its rows is longer than the limit of {limit} bytes, which follows from the {memory} bytes of memory that this process may use; look for missing line breaks or a stray quote"
            )));
        }
        let count = self.text.read(out)?;
        self.bytes += count as u64;
        Ok(count)
    }
}

/// All rows, even those whose cells are all empty. An empty line is no row.
pub fn all_rows(source: &mut Source, separator: u8) -> Result<impl Iterator<Item = Result<Row, Cause>>, Cause> {
    let text = RowLimit { text: source.text()?.chain(&b"\n"[..]), bytes: 0 };
    let mut reader = ReaderBuilder::new().has_headers(false).flexible(true).delimiter(separator).from_reader(text);
    let mut record = StringRecord::new();
    Ok(std::iter::from_fn(move || {
        let start = reader.position().line();
        let outcome = reader.read_record(&mut record);
        reader.get_mut().bytes = 0;
        // The reader's start of a record lies before the empty lines that lead up to it, so count back from the end.
        let line = match reader.position().line() - 1 {
            last if last <= start => start,
            last => start.max(last - record.as_slice().matches('\n').count() as u64),
        };
        let no_text = || Some(Err(no_text(line) + ", and the file is not IDX, NPY or NPZ; save it as CSV in UTF-8"));
        match outcome {
            Ok(false) => None,
            Ok(true) if record.as_slice().contains('\0') => no_text(),
            Ok(true) if separator == b' ' => {
                Some(Ok(Row { line, cells: record.iter().filter(|cell| !cell.trim().is_empty()).collect() }))
            }
            Ok(true) => Some(Ok(Row { line, cells: record.clone() })),
            Err(error) if matches!(error.kind(), ErrorKind::Utf8 { .. }) => no_text(),
            Err(error) => Some(Err(error.to_string())),
        }
    }))
}

/// The rows that have a cell which is not empty.
pub fn rows(source: &mut Source, separator: u8) -> Result<impl Iterator<Item = Result<Row, Cause>>, Cause> {
    Ok(all_rows(source, separator)?.filter(|row| !row.as_ref().is_ok_and(|row| row.width() == 0)))
}

/// The most common of these widths, the greater on a tie, and how many rows have it.
pub fn most_common(widths: impl Iterator<Item = usize>) -> (usize, usize) {
    let mut widths: Vec<usize> = widths.collect();
    widths.sort_unstable();
    widths.chunk_by(PartialEq::eq).map(|run| (run[0], run.len())).max_by_key(|&(_, count)| count).unwrap_or((0, 0))
}
