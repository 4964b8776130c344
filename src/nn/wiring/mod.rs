//! A network as slots of a plan, and the passes that need no learning rule: the forward pass and backprop.

mod backward;
mod bidirectional;
mod forward;
mod layer;
mod net;
mod precision;
mod states;

pub(crate) use backward::{BackpropPlans, backpropagate_error, backpropagate_through};
pub(crate) use forward::{Forward, Predictions};
use layer::Layer;
pub(crate) use net::{Net, Parameter};
pub(crate) use precision::WeightedError;
