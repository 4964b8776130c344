//! The equations. A rule appends operations to a plan, and knows nothing else.

mod backprop;
mod energy;
mod error_based;
mod forward_update;
mod gated;
mod lagrangian;
mod learning;
mod monte_carlo;
mod nudge;
mod options;
mod phase;
mod plain;
mod planner;
mod primed;
mod rule;
mod schedule;
mod states;

pub(super) use options::PlanOptions;
pub(super) use phase::Phase;
pub(super) use planner::Planner;
pub(super) use schedule::{Settling, learning, presenting};
