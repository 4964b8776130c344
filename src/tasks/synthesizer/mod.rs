//! From data to a saved generator of more such data.

mod config;
mod data;
mod fit;
mod given;
mod model;
#[cfg(feature = "plot")]
mod picture;
mod progress;
mod recipe;
mod run;
mod sampler;
mod scores;
mod settings;
mod table_scores;
mod twin;

pub use config::SynthesizerConfig;
pub use data::SynthesizerData;
pub use model::Synthesizer;
pub use progress::{SynthesizerHistory, SynthesizerProgress};
pub use scores::SampleScores;
pub use settings::{GeneratorKind, Scheme};
pub use table_scores::{RowScores, TableScores};
