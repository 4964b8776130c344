//! From samples on the host to batches of Burn tensors.
//!
//! ```
//! use backburn::batch::{DenseBreeder, Examples, Samples};
//! type B = backburn::DefaultBackend;
//!
//! let samples = Samples::from_rows(&[[0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])?;
//! let examples = Examples::labeled(samples, vec![0, 0, 1], ["one", "both"])?;
//! let batches = DenseBreeder::new(2)?.with_shuffle(7).breed::<B, _>(&examples, &Default::default())?;
//! assert_eq!([batches[0].size(), batches[1].size()], [2, 1]);
//! # Ok::<(), backburn::Error>(())
//! ```

mod augmentation;
mod breeder;
mod checks;
mod division;
mod epoch;
mod examples;
mod feed;
mod fill;
mod item;
mod layout;
mod minibatch;
mod number;
mod pair;
mod prefetch;
mod samples;
mod sequence;
mod series;
mod standardizer;
mod statistics;

pub use augmentation::{Augmentation, Draw};
pub use breeder::{Breeder, DenseBreeder, ImageBreeder};
pub(crate) use division::Division;
pub(crate) use epoch::fetch;
pub use examples::{Example, Examples};
pub(crate) use feed::{Batches, Feed, check_same_length, first_samples};
pub use fill::Fill;
pub use item::{Entry, Item};
pub use layout::{join_images, slice_rows, split_images, split_rows, stack_rows};
pub use minibatch::Minibatch;
pub use number::Number;
pub use pair::Batch;
pub use samples::Samples;
pub use sequence::Sequence;
pub use series::{Padded, Series, SeriesBreeder};
pub(crate) use standardizer::Embedding;
pub use standardizer::Standardizer;
