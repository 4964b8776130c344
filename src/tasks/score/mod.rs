//! How well predictions match the truth. Each score prints as a short report.

mod confusion;
mod outcomes;
mod residuals;
mod scores;

pub use confusion::Confusion;
pub(super) use outcomes::{Outcomes, largest};
pub use residuals::Residuals;
pub use scores::Scores;
