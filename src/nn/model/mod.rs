//! Layers and networks as Burn modules, and all that needs no trainer: initialising, predicting, scoring and saving.

mod backprop;
mod differentiable;
mod evaluation;
mod exit;
mod forward;
mod init;
mod interop;
mod layer;
mod metrics;
mod module;
mod network;
mod pretrained;
mod signature;
mod size;
mod state_dict;
mod stored;
mod targets;

pub(crate) use backprop::{Backprop, Trace};
pub(crate) use evaluation::{BatchPredictor, OnPrediction, evaluate, measure};
pub(crate) use forward::ForwardPlan;
pub use interop::BurnModule;
pub use layer::KppcLayer;
pub(crate) use layer::ParameterMeta;
pub use metrics::Metrics;
pub(crate) use metrics::{Sums, Tally};
pub use network::KppcNetwork;
pub(crate) use network::first_feedback;
pub(crate) use pretrained::ResNetFile;
pub(crate) use size::bytes;
pub use state_dict::StateDict;
pub(crate) use stored::{Description, RUN, export};
pub(crate) use targets::{baseline_metrics, check_targets};
