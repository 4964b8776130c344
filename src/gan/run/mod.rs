//! The one trainer of both schemes: its networks, its fit, its samples and its files.

mod batches;
mod discriminator;
mod fit;
mod gan;
mod members;
mod position;
mod sampling;
mod saving;
mod scheme;
mod state;

pub(super) use batches::Batch;
pub(super) use discriminator::DiscriminatorState;
pub use fit::Progress;
pub use gan::Gan;
pub(super) use members::Group;
pub(super) use position::{Position, instance_noise};
pub use scheme::Scheme;
pub(super) use scheme::Settings;
pub(crate) use scheme::Steps;
pub(super) use state::{Setup, State, check_count};
