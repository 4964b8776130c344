//! How far a fit has come.

use serde::{Deserialize, Serialize};

use crate::{Error, Result, batch, support::error::check_positive};

/// The share of a fit after which the instance noise has fallen to its last value.
const FADING_SHARE: f64 = 0.5;

/// How far a fit has come, which is all that it takes to go on with it. The order of the samples follows from the seed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(in crate::gan) struct Position {
    /// The number of generations that the fit has run.
    pub done: usize,
    pub total: usize,
    /// The size of the data set, which must be the same when the fit goes on.
    pub(super) samples: usize,
    /// The number of the first shuffle, so that a second fit does not repeat the order of the first.
    pub(super) first_epoch: usize,
    /// The number of generations since an E-GAN last had a valid child.
    #[serde(rename = "barren")]
    pub without_valid_child: usize,
}

impl Position {
    /// The start of a fit of `total` generations, in a run that has had `earlier` generations before.
    pub fn start(total: usize, samples: usize, earlier: u64) -> Result<Self> {
        check_positive("the number of generations", total)?;
        Ok(Self { done: 0, total, samples, first_epoch: earlier as usize, without_valid_child: 0 })
    }

    pub fn resume(last: Option<Self>, samples: usize) -> Result<Self> {
        let position = last.ok_or(Error::NotReady { what: "the fit".into(), remedy: "call `fit`" })?;
        batch::check_same_length(position.samples, samples).map(|()| position)
    }
}

/// The deviation of the instance noise in generation `step` of `total`. It falls from `first` to `last` along a parabola.
pub(in crate::gan) fn instance_noise(first: f64, last: f64, step: usize, total: usize) -> f64 {
    let left = (1.0 - step as f64 / (FADING_SHARE * total as f64)).max(0.0);
    last + (first - last) * left * left
}
