//! Formats that hold tables too, but are not read.

use crate::data::Cause;

/// Names the format of a file that starts with these bytes, if it is one of them.
pub fn refuse(head: &[u8]) -> Result<(), Cause> {
    let text = String::from_utf8_lossy(head);
    let start: String =
        text.chars().filter(|&character| !character.is_whitespace() && character != '\u{feff}').collect();
    // A header may start with a bracket too, as `[mm],[kg]` does.
    let is_json = ["{\"", "[{", "[[", "[\"", "[]", "{}"].iter().any(|opening| start.starts_with(opening));
    let format = match head {
        [b'P', b'A', b'R', b'1', 0x15, ..] => "a Parquet file",
        [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] => "an Arrow or Feather file",
        [0xd0, 0xcf, 0x11, 0xe0, ..] => "an Excel workbook (xls) or another Office file",
        _ if head.starts_with(b"SQLite format 3\0") => "an SQLite database",
        _ if is_json => "JSON",
        _ => return Ok(()),
    };
    Err(format!("it is {format}, which cannot be read; export the table as CSV"))
}
