//! Embedded data sets, and readers for users' own files.
//!
//! ```
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("fruit.csv");
//! # std::fs::write(&path, format!("weight;kind\n{}", "1,5;pear\n0,2;plum\n".repeat(5))).unwrap();
//! let mut fruit = backburn::data::Loader::new().load(&path)?;
//! fruit.standardize()?;
//! assert_eq!(fruit.train.class_names(), ["pear", "plum"]);
//! assert_eq!(fruit.test.samples().count(), 2);
//! # Ok::<(), backburn::Error>(())
//! ```

mod array;
mod arrays;
mod cell;
mod cifar;
mod codec;
mod column_name;
mod embedded;
mod format;
mod idx;
mod images;
mod label;
mod levels;
mod loader;
mod matching;
mod mixtures;
mod naming;
mod npy;
mod options;
mod part;
mod privacy;
mod rows;
mod scaling;
mod schema;
mod sheet;
mod source;
mod split;
mod spread;
mod table;
mod text;

pub(crate) use cell::listing;
pub use codec::TableCodec;
pub use embedded::{digits, japanese_vowels};
pub use label::Label;
pub(crate) use levels::LevelCodec;
pub use loader::Loader;
pub(crate) use matching::Expected;
pub use mixtures::GaussianMixture;
use options::Options;
pub(crate) use privacy::FEW_VALUES;
pub(crate) use rows::Rows;
pub use schema::{Column, ColumnKind, DateOrder, Role, Schema};
pub use sheet::SheetWriter;
pub(crate) use sheet::unescape;
pub use split::Split;
pub use text::{Text, TextBatch};

/// What is wrong with a file. The loader adds the file's name.
type Cause = String;
