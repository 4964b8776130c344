//! The flags that choose a data set.

use std::path::{Path, PathBuf};

use backburn::{
    Result,
    data::{DateOrder, Label, Loader, Split},
};

/// A larger table is kept in f32, in which the examples compute anyway.
const EXACT_VALUES: usize = 1 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Data")]
pub struct FileFlags {
    /// Whether a table's first row is a header [default: inferred]
    #[arg(long, value_name = "yes|no", value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    header: Option<bool>,
    /// What separates a table's cells: one character, or `tab` [default: inferred]
    #[arg(long, value_name = "CHARACTER", value_parser = separator)]
    separator: Option<char>,
    /// Which comes first in a date such as 01/02/2024 [default: as its column shows]
    #[arg(long, value_name = "day-first|month-first")]
    dates: Option<DateOrder>,
    /// Refuse a file, or a folder of images, that holds, or expands to, more bytes than this
    #[arg(long, value_name = "N", default_value_t = Loader::DEFAULT_MAX_BYTES)]
    max_bytes: u64,
}

fn separator(text: &str) -> Result<char, std::char::ParseCharError> {
    if ["tab", "\\t"].contains(&text) { Ok('\t') } else { text.parse() }
}

impl FileFlags {
    pub fn loader(&self) -> Loader {
        let loader = Loader::new().with_max_bytes(self.max_bytes).with_exact_values(EXACT_VALUES);
        let loader = self.separator.into_iter().fold(loader, Loader::with_separator);
        let loader = self.dates.into_iter().fold(loader, Loader::with_date_order);
        self.header.into_iter().fold(loader, Loader::with_header)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Data")]
pub struct DataFlags {
    /// A table (CSV, TSV), an NPY or NPZ file, or a folder of IDX files, of CIFAR's binary files, or with a
    /// subfolder of image files for each class [default: the embedded digits]
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
    /// The test set, if PATH has none [default: a fifth of every class]
    #[arg(long, value_name = "FILE", requires = "data")]
    test: Option<PathBuf>,
    /// A table's label column: its name, or its index from 0 (negative: from the end). For `regress`, there may be
    /// several, with commas between [default: one named label, target, class or y, or else the last]
    #[arg(long, value_name = "NAME|INDEX", requires = "data", allow_hyphen_values = true, alias = "target")]
    pub label: Option<String>,
    /// Columns to leave out, each given as for --label [default: ids, row numbers and free text]
    #[arg(long, value_name = "COLUMN,…", requires = "data", value_delimiter = ',', allow_hyphen_values = true)]
    ignore: Vec<String>,
    /// Columns that hold categories, even if they are numbers
    #[arg(long, value_name = "COLUMN,…", requires = "data", value_delimiter = ',', allow_hyphen_values = true)]
    categorical: Vec<String>,
    /// Columns of numbers to learn from, even if they look like ids
    #[arg(long, value_name = "COLUMN,…", requires = "data", value_delimiter = ',', allow_hyphen_values = true)]
    numeric: Vec<String>,
    /// Resize and crop image files to this size [default: their own if they agree and are small]
    #[arg(long, value_name = "N|WIDTHxHEIGHT", requires = "data", value_parser = parse_size)]
    size: Option<[usize; 2]>,
    #[command(flatten)]
    file: FileFlags,
}

impl DataFlags {
    pub fn loader(&self, seed: u64) -> Loader {
        let loader = self.test.iter().fold(self.file.loader().with_seed(seed), Loader::with_test);
        let loader = loader.with_ignored(&self.ignore).with_categorical(&self.categorical).with_numeric(&self.numeric);
        let loader = self.size.into_iter().fold(loader, Loader::with_size);
        self.label.iter().map(|column| Label::Column(column.clone())).fold(loader, Loader::with_label)
    }

    /// The files that are read.
    pub fn paths(&self) -> Vec<&Path> {
        self.data.iter().chain(&self.test).map(PathBuf::as_path).collect()
    }

    /// The data of --data, or else the embedded digits.
    pub fn load(&self, seed: u64) -> Result<Split> {
        Ok(self.load_by(&self.loader(seed))?.unwrap_or_else(backburn::data::digits))
    }

    /// Reads --data, if it is given, and prints what its columns were taken for.
    pub fn load_by(&self, loader: &Loader) -> Result<Option<Split>> {
        let data = self.data.as_ref().map(|path| loader.load(path)).transpose()?;
        data.iter().flat_map(|data| &data.schema).for_each(super::note);
        data.iter().flat_map(|data| &data.notes).for_each(super::note);
        Ok(data)
    }
}

/// `[height, width]`
fn parse_size(text: &str) -> Result<[usize; 2], std::num::ParseIntError> {
    let (width, height) = text.split_once('x').unwrap_or((text, text));
    Ok([height.parse()?, width.parse()?])
}
