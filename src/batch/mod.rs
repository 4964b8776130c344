//! From samples on the host to batches of Burn tensors.
//!
//! ```
//! use backburn::batch::{DenseBreeder, Examples, Samples};
//! # type B = backburn::DefaultBackend;
//!
//! let samples = Samples::from_rows(&[[0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])?;
//! let examples = Examples::labelled(samples, vec![0, 0, 1], ["one", "both"])?;
//! let batches = DenseBreeder::new(2)?.with_shuffle(7).breed::<B, _>(&examples, &Default::default())?;
//! assert_eq!([batches[0].size(), batches[1].size()], [2, 1]);
//! # Ok::<(), backburn::Error>(())
//! ```

mod breeder;
mod examples;
mod item;
mod minibatch;
mod prefetch;
mod samples;
mod standardizer;

pub(crate) use breeder::fetch;
pub use breeder::{Breeder, DenseBreeder, ImageBreeder};
pub use examples::{Example, Examples};
pub use item::{Entry, Item, Number};
pub use minibatch::Minibatch;
pub use samples::Samples;
pub use standardizer::Standardizer;
