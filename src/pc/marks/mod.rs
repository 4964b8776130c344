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
mod pipeline;
mod readouts;
mod record;
mod rule;
mod run;
mod segments;
mod stage;
mod states;
mod step;
mod stored;
mod tower;

pub use config::MarkedRuleConfig;
pub use flat::Outputs;
pub use pipeline::MarkedPipeline;
pub use record::MarkedRuleRecord;
pub use rule::{MarkedRule, MarkedStep};
pub use run::MarkedRun;
pub use stage::Segment;
pub use states::{MarkConfig, States};
