//! A network as slots of a plan, with the passes that need no learning rule: the forward pass and the chain rule.

mod backward;
mod bidirectional;
mod forward;
mod layer;
mod net;
mod precision;
mod states;

pub(crate) use backward::{BackpropPlans, send_down};
pub(crate) use forward::{Forward, Predictions};
use layer::Layer;
pub(crate) use net::{Net, Parameter};
pub(crate) use precision::Weighed;
