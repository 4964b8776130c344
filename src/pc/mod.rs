//! Predictive coding by local rules, above all Direct Kolen-Pollack predictive coding (DKP-PC).
//!
//! A [`KppcNetwork`] holds the parameters, and a [`Trainer`] teaches it.
//!
//! ```
//! use backburn::pc::{FitConfig, KppcNetworkConfig, Trainer};
//! type B = backburn::DefaultBackend;
//!
//! let mut digits = backburn::data::digits();
//! digits.standardize()?;
//! let network = KppcNetworkConfig::from_sizes(&[64, 32, 10]).init::<B>(&Default::default())?;
//! let mut trainer = Trainer::new(network)?;
//! trainer.fit(&digits.train, None, &FitConfig::new().with_epochs(5), |_| Ok(()))?;
//! assert!(trainer.network().evaluate(&digits.test)?.accuracy > Some(0.85));
//! # Ok::<(), backburn::Error>(())
//! ```

mod activity;
mod backprop;
mod clamp;
mod connection;
mod diagnostics;
mod divergence;
mod errors;
mod feedback;
mod fit;
mod grouping;
mod head;
mod inference;
mod interop;
mod lagrangian;
mod layer;
mod layer_config;
mod learn;
#[cfg(feature = "train")]
mod learner;
mod memory;
mod metrics;
mod network;
mod network_config;
mod nudge;
mod recall;
mod rules;
mod saving;
mod settings;
mod settle;
mod span;
mod stack;
mod state_dict;
mod step;
mod temporal;
mod trainer;
mod wrapped;

pub use diagnostics::Diagnosis;
pub use fit::{Epoch, FitConfig, Progress, Report};
pub use head::HeadStep;
pub use inference::{InferenceConfig, LagrangianConfig, Nudging, Order, WeightUpdates};
pub use layer::KppcLayer;
pub use layer_config::{KppcLayerConfig, LayerKind};
#[cfg(feature = "train")]
pub use learner::{KppcLearner, LearnerModel, LocalRules};
pub use memory::MemoryUse;
pub use metrics::Metrics;
pub use network::KppcNetwork;
pub use network_config::KppcNetworkConfig;
pub use recall::{AssociativeMemory, AssociativeMemoryConfig};
pub use rules::{DirectFeedback, Output};
pub use settings::LearningConfig;
pub use span::Span;
pub use state_dict::StateDict;
pub use temporal::{Track, Tracker, TrackerConfig};
pub use trainer::Trainer;
pub use wrapped::WrappedModule;

pub use crate::kernel::{Convolution, Pooling, Window};

use crate::{Activation, OptimizerConfig, OptimizerKind, optimizer};
