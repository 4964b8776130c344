//! Each kind of layer's map from activations to a prediction, and that map's local derivatives.

mod convolution;
mod dense;
mod map;
mod module;
mod norm;
mod unit;

use map::{Map, Wiring};
pub(crate) use unit::{Mode, Unit, Wanted};
