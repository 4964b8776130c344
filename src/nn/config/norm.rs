//! Batch, group and layer norm.

use serde::{Deserialize, Serialize};

use crate::{Error, Result, support::config::config};

/// Which values share a mean and a variance. A dense layer's outputs count as channels of one pixel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NormKind {
    /// Batch norm: the values of one channel in the whole batch. Inference uses the running mean and variance.
    Batch,
    /// Group norm with this many groups: the values of one sample in one group of channels.
    Group(usize),
    /// Layer norm: all values of one sample.
    Layer,
}

config! {
    /// Configuration of a norm. It learns a gain γ for each channel, and the unit's bias serves as its shift β.
    #[derive(Copy, Debug, PartialEq)]
    pub struct NormConfig {
        /// Which values are normalised together.
        pub kind: NormKind,
    } defaults {
        /// Added to the variance.
        pub epsilon: f64 = 1e-5,
        /// The weight of each new batch in batch norm's running statistics.
        pub momentum: f64 = 0.1,
    }
}

impl NormConfig {
    /// The number of channel groups that have a mean and a variance of their own.
    pub(crate) fn groups(&self, channels: usize) -> usize {
        match self.kind {
            NormKind::Batch => channels,
            NormKind::Group(groups) => groups,
            NormKind::Layer => 1,
        }
    }

    pub(super) fn check(&self, owner: &str, channels: usize) -> Result<()> {
        let groups = self.groups(channels);
        if groups == 0 || !channels.is_multiple_of(groups) {
            let requirement = format!("a divisor of its {channels} channels");
            return Err(Error::invalid(format!("the number of groups in the norm of {owner}"), groups, requirement));
        }
        if !(self.epsilon > 0.0 && (self.epsilon as f32).is_normal()) {
            return Err(Error::invalid(format!("the ε of the norm of {owner}"), self.epsilon, "positive and finite"));
        }
        if !(0.0..=1.0).contains(&self.momentum) {
            return Err(Error::invalid(format!("the momentum of the norm of {owner}"), self.momentum, "from 0 to 1"));
        }
        Ok(())
    }
}
