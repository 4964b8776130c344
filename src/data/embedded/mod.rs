//! Small public data sets that are compiled into the crate.

use super::{Cause, Loader, Split, bytes, part::Part, table};
use crate::batch::Examples;

fn read(packed: &[u8], loader: &Loader) -> Result<Part, Cause> {
    table::parse(&bytes::unpack(packed.to_vec(), Loader::DEFAULT_MAX_BYTES)?, loader, &[])
}

/// Handwritten digits: 3,823 to train on and 1,797 to test on, each `[1, 8, 8]` with values from 0 to 16.
///
/// E. Alpaydin and C. Kaynak, *Optical Recognition of Handwritten Digits*, UCI Machine Learning
/// Repository, CC BY 4.0.
pub fn digits() -> Split {
    let examples = |packed: &[u8]| -> Result<Examples, Cause> {
        let mut part = read(packed, &Loader::new())?;
        part.samples = part.samples.with_shape(&[1, 8, 8]).map_err(|error| error.to_string())?;
        let names = part.class_names()?;
        part.into_examples(&names)
    };
    let files: [&[u8]; 2] = [include_bytes!("optdigits-train.csv.gz"), include_bytes!("optdigits-test.csv.gz")];
    let [train, test] = files.map(|packed| examples(packed).expect("the embedded digits are valid"));
    Split { train, test, feature_names: Vec::new() }
}
