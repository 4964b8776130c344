//! How well predictions match the truth. Each score prints as a short report.

mod confusion;
mod exits;
mod outcomes;
mod residuals;
mod scores;

pub use confusion::Confusion;
pub use exits::Exit;
pub(super) use outcomes::{Outcomes, largest};
pub use residuals::Residuals;
pub use scores::Scores;
