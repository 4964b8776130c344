//! Local rules in the user's own Burn model. A mark cuts the autodiff graph, so that one `backward` gives
//! every block its local gradient.

mod analysis;
mod callbacks;
mod config;
mod cuts;
mod flat;
mod forward_pass;
mod geometry;
mod masks;
mod readouts;
mod record;
mod rule;
mod states;
mod step;

pub use config::MarkedRuleConfig;
pub use flat::Outputs;
pub use record::MarkedRuleRecord;
pub use rule::{MarkedRule, MarkedStep};
pub use states::{MarkConfig, States};
