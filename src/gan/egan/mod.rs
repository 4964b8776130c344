//! E-GAN: each parent makes a child by each of several losses, and the fittest children go on.

mod config;
mod evolution;
mod generation;
mod logits;
mod mutation;
mod noise;
mod report;
mod saving;
mod scheme;
mod score;
mod selection;
mod spread;
mod vary;
mod weights;

pub use config::{Diversity, EvolutionConfig, Selection};
pub use evolution::Evolution;
pub use generation::Egan;
pub use mutation::Mutation;
pub use report::{Child, Generation, Lineage, Score};
pub use score::Candidate;
