//! Predictive coding by local rules, above all Direct Kolen-Pollack predictive coding (DKP-PC).
//!
//! A [`KppcNetwork`] holds the parameters, and a [`Trainer`] teaches it.
//!
//! ```
//! use backburn::pc::{FitConfig, KppcNetworkConfig, Trainer};
//! # type B = backburn::DefaultBackend;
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
mod clamp;
mod connection;
mod divergence;
mod errors;
mod feedback;
mod fit;
mod grouping;
mod interop;
mod layer;
mod learn;
mod memory;
mod metrics;
mod network;
mod network_config;
mod rules;
mod saving;
mod settings;
mod settle;
mod span;
mod stack;
mod state_dict;
mod step;
mod trainer;

pub use fit::{Epoch, FitConfig, Progress, Report};
pub use interop::HeadStep;
pub use layer::{KppcLayer, KppcLayerConfig, KppcLayerRecord};
pub use memory::Memory;
pub use metrics::Metrics;
pub use network::{KppcNetwork, KppcNetworkRecord};
pub use network_config::KppcNetworkConfig;
pub use rules::{DirectFeedback, Output};
pub use settings::{InferenceConfig, LearningConfig};
pub use span::Span;
pub use state_dict::StateDict;
pub use trainer::Trainer;

use crate::{Activation, OptimizerConfig, OptimizerKind, optimizer};
