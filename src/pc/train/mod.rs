//! Running plans: the trainer, fits, checkpoints, pipelines and Burn's `Learner`.

mod advice;
mod checks;
mod diagnostics;
mod divergence;
mod engine;
mod fit;
mod fit_config;
mod gradient;
mod gradient_check;
mod head;
#[cfg(feature = "train")]
mod learner;
mod memory;
mod parameters;
mod phases;
mod pipeline;
mod readings;
mod report;
mod request;
mod saving;
mod settings;
mod stage;
mod step;
mod trainer;
mod upper;
mod values;
mod warning;
mod wavefront;

pub use diagnostics::Diagnosis;
pub use fit::Progress;
pub use fit_config::FitConfig;
pub use gradient::LayerGradient;
pub use gradient_check::Mismatch;
pub use head::HeadStep;
#[cfg(feature = "train")]
pub use learner::{KppcLearner, LearnerModel, LocalRules};
pub use memory::MemoryUse;
pub use pipeline::Pipeline;
pub use report::{Epoch, Report};
pub use trainer::Trainer;
pub use warning::Warning;
