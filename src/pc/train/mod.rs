//! Running plans: the trainer, fits, checkpoints and Burn's `Learner`.

mod admission;
mod check;
mod diagnostics;
mod divergence;
mod engine;
mod fit;
mod gradient;
mod head;
#[cfg(feature = "train")]
mod learner;
mod memory;
mod phases;
mod readings;
mod report;
mod saving;
mod settings;
mod sizing;
mod step;
mod trainer;
mod values;

pub use check::Mismatch;
pub use diagnostics::Diagnosis;
pub use fit::Progress;
pub use gradient::LayerGradient;
pub use head::HeadStep;
#[cfg(feature = "train")]
pub use learner::{KppcLearner, LearnerModel, LocalRules};
pub use memory::MemoryUse;
pub use report::{Epoch, FitConfig, Report, Warning};
pub use trainer::Trainer;
