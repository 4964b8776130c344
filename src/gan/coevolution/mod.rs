//! Coevolution: generators that each specialise on a part of the data, with selection over the whole population.

mod config;
mod generation;
mod loss;
mod passes;
mod ring;
mod scheme;
mod spread;

pub use config::CoevolutionConfig;
pub use generation::Round;
pub use loss::AdversarialLoss;
pub use scheme::{Coevolution, Coevolving};
