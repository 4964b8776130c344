//! Each kind of layer's map from activations to a prediction, and that map's local derivatives.

mod convolution;
mod dense;
mod map;
mod module;

pub(super) use map::{Map, Wiring};

use super::config::LayerKind;

/// The map of a kind of layer.
pub(super) fn of(kind: &LayerKind) -> &dyn Map {
    match kind {
        LayerKind::Dense => &dense::Dense,
        LayerKind::Convolution(convolution) => convolution,
        LayerKind::Module(module) => module,
    }
}
