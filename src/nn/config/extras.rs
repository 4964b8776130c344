//! What a layer can do around its map.

use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    compute::{Shrinking, Transform},
    support::{
        config::config,
        error::{check_positive, size_of_shape},
    },
};

/// Which values share a mean and a variance. A dense layer's outputs count as channels of one pixel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NormKind {
    /// Those of one channel in the whole batch. Inference uses running averages of them.
    Batch,
    /// Those of one sample in each of so many groups of channels.
    Group(usize),
    /// All of one sample.
    Layer,
}

config! {
    /// A norm, which has a gain for each channel. The layer's bias is its shift.
    #[derive(Copy, Debug, PartialEq)]
    pub struct NormConfig {
        /// What it normalises.
        pub kind: NormKind,
    } defaults {
        /// Added to the variance.
        pub epsilon: f64 = 1e-5,
        /// The share of each batch in batch norm's running statistics.
        pub momentum: f64 = 0.1,
    }
}

impl NormConfig {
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

/// Brings an image to another size: down by adaptive average pooling, or up by repeating each pixel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Resize {
    /// `[channels, height, width]` before.
    pub image: [usize; 3],
    /// The height and width after. `[1, 1]` is global average pooling.
    pub to: [usize; 2],
}

impl Resize {
    /// Both sides must shrink or stay, or both must grow by whole factors.
    pub fn new(image: [usize; 3], to: [usize; 2]) -> Self {
        Self { image, to }
    }

    /// `[channels, height, width]` after.
    pub fn output(&self) -> [usize; 3] {
        [self.image[0], self.to[0], self.to[1]]
    }

    fn shrinks(&self) -> bool {
        self.to[0] <= self.image[1] && self.to[1] <= self.image[2]
    }

    /// The operation, and its transpose.
    pub(crate) fn transforms(&self) -> [Transform; 2] {
        let [channels, height, width] = self.image;
        if self.shrinks() {
            let shape = Shrinking { channels, image: [height, width], grid: self.to, sums: false };
            return [Transform::Shrink(shape), Transform::Spread(shape)];
        }
        let shape = Shrinking { channels, image: self.to, grid: [height, width], sums: true };
        [Transform::Spread(shape), Transform::Shrink(shape)]
    }

    pub(super) fn check(&self, owner: &str) -> Result<()> {
        check_positive(format_args!("the size of the resized image of {owner}"), size_of_shape(&self.output()))?;
        if self.shrinks() || (0..2).all(|axis| self.to[axis].is_multiple_of(self.image[axis + 1])) {
            return Ok(());
        }
        let requirement = format!("no larger than its image, {:?}, or whole multiples of that", &self.image[1..]);
        Err(Error::invalid(format!("the size that {owner} resizes to"), format!("{:?}", self.to), requirement))
    }
}
