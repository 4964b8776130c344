//! The equations of the learning rules. A rule only appends operations to a plan, which the trainer then runs.

mod backprop;
mod energy;
mod error_based;
mod forward_update;
mod frozen_top;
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
mod readout;
mod rule;
mod schedule;
mod states;
mod wavefront;

pub(super) use options::PlanOptions;
pub(super) use phase::Phase;
pub(super) use planner::Planner;
pub(super) use schedule::{Settling, busiest_steps, learning_phases, presentation_phases, settling_plans, whole_step};
pub(super) use wavefront::Wavefront;
