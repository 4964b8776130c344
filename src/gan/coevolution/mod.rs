//! Coevolution: generators that each specialise on a part of the data, with selection over the whole population.

mod config;
mod discriminators;
mod loss;
mod members;
mod mixture;
mod passes;
mod run;
mod saving;
mod state;

pub use config::CoevolutionConfig;
pub use loss::AdversarialLoss;
pub use mixture::Replacement;
pub use run::{Coevolution, CoevolutionProgress};
pub(crate) use saving::KINDS as COEVOLUTION_KINDS;
pub use state::Round;
