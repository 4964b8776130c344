//! The configurations of layers, networks and losses. Nothing here holds a parameter.

mod builder;
mod checks;
mod choices;
mod cuts;
mod imagenet;
mod layer;
mod network;
mod norm;
mod objective;
mod parts;
mod precision;
mod presets;
mod readout;
mod resize;
mod span;
mod stored;
mod table;
mod unit;
mod wrapped;

pub use builder::NetworkBuilder;
pub use choices::{DirectFeedback, Output};
pub use cuts::Cuts;
pub(crate) use imagenet::imagenet_stages;
pub(crate) use layer::Role;
pub use layer::{KppcLayerConfig, ReverseConfig, Shortcut};
pub use network::KppcNetworkConfig;
pub(crate) use network::LAYER_BYTES;
pub use norm::{NormConfig, NormKind};
pub(crate) use objective::Objective;
pub use objective::OwnLoss;
pub(crate) use parts::{Entry, Part, entries, layer_entries};
pub use precision::PrecisionConfig;
#[allow(unused_imports)]
pub(crate) use readout::tower;
pub use resize::Resize;
pub use span::Span;
pub(crate) use table::describe_layer;
pub use unit::{LayerKind, UnitConfig};
pub use wrapped::WrappedModule;
pub(crate) use wrapped::{ModuleCode, ModuleFunctions, ModuleSizes};
