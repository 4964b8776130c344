//! What users describe: layers, networks, rules and rates. Nothing here holds a parameter.

mod choices;
mod inference;
mod layer;
mod learning;
mod network;
mod span;
mod wrapped;

pub use choices::{DirectFeedback, Output};
pub use inference::{InferenceConfig, LagrangianConfig, Nudging, Order, WeightUpdates};
pub use layer::{KppcLayerConfig, LayerKind};
pub use learning::LearningConfig;
pub use network::KppcNetworkConfig;
pub use span::Span;
pub use wrapped::WrappedModule;
pub(super) use wrapped::{Code, Outline, Passes};
