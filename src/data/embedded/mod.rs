//! Small public data sets that are compiled into the crate.

use burn::data::dataset::InMemDataset;

use super::{Cause, Label, Options, Split, part::Part, source::Source, table};
use crate::batch::{Examples, Series};

fn read(packed: &'static [u8], label: Label, has_header: bool) -> Result<Part, Cause> {
    // With a test set of its own, none of a table is held out.
    let options = Options { label, header: Some(has_header), test: Some("".into()), ..Options::default() };
    table::learn(Source::new(std::io::Cursor::new(packed), options.max_bytes)?, &options).map(|table| table.first)
}

/// Handwritten digits: 3,823 to train on and 1,797 to test on, each `[1, 8, 8]` with values from 0 to 16.
///
/// E. Alpaydin and C. Kaynak, *Optical Recognition of Handwritten Digits*, UCI Machine Learning
/// Repository, CC BY 4.0.
pub fn digits() -> Split {
    let examples = |packed: &'static [u8]| -> Result<Examples, Cause> {
        let mut part = read(packed, Label::Last, false)?;
        part.samples = part.samples.with_shape(&[1, 8, 8]).map_err(|error| error.to_string())?;
        let names = part.class_names(&Options::default())?;
        part.into_examples(&names)
    };
    let files: [&[u8]; 2] = [include_bytes!("optdigits-train.csv.gz"), include_bytes!("optdigits-test.csv.gz")];
    let [train, test] = files.map(|packed| examples(packed).expect("the embedded digits are valid"));
    Split::new(train, test)
}

/// Utterances by 9 speakers: 270 to train on and 370 to test on, each 7 to 29 frames of 12 values.
///
/// M. Kudo, J. Toyama and M. Shimbo, *Japanese Vowels*, UCI Machine Learning Repository, CC BY 4.0.
pub fn japanese_vowels() -> (InMemDataset<Series>, InMemDataset<Series>) {
    let utterances = |packed: &'static [u8]| {
        let table = read(packed, Label::None, true).expect("the embedded vowels are valid").samples;
        // Each row holds the utterance's number, its speaker from 1 to 9, and one frame.
        let rows: Vec<Vec<f64>> = table.iter().map(|row| row.to_vec()).collect();
        let series = |rows: &[Vec<f64>]| {
            let frames = rows.iter().flat_map(|row| &row[2..]).copied().collect();
            Series::new(frames, 12).expect("the frames are whole").with_class(rows[0][1] as usize - 1, 9)
        };
        InMemDataset::new(rows.chunk_by(|left, right| left[0] == right[0]).map(series).collect())
    };
    (
        utterances(include_bytes!("japanese-vowels-train.csv.gz")),
        utterances(include_bytes!("japanese-vowels-test.csv.gz")),
    )
}
