//! How far a fit has come.

use serde::{Deserialize, Serialize};

/// All that it takes to go on with a fit. The order of the samples follows from the seed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Position {
    pub done: usize,
    pub total: usize,
    pub samples: usize,
    pub first_epoch: usize,
    /// The generations since a child was last valid.
    pub barren: usize,
}
