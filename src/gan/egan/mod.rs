//! E-GAN: each parent makes a child by each of several losses, and the fittest children go on.

mod config;
mod discriminator;
mod evolution;
mod fit;
mod generation;
mod mixture;
mod mutation;
mod noise;
mod parents;
mod report;
mod saving;
mod score;
mod spread;
mod vary;

pub use config::{Diversity, EvolutionConfig, Selection};
pub use evolution::Evolution;
pub use fit::Progress;
pub use mutation::Mutation;
pub use report::{Child, Generation, Lineage, Score};
pub(crate) use saving::KINDS as EVOLUTION_KINDS;
pub use score::Candidate;
