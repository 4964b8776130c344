//! The operations of each kind of unit: its prediction, and that prediction's derivatives.

mod convolution;
mod dense;
mod map;
mod module;
mod norm;
mod unit;

use map::{Map, MapSlots};
pub(crate) use unit::{GradientRequest, Mode, Unit};
