//! Average pooling or upsampling of a unit's input.

use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    compute::{Shrinking, Transform},
    support::error::{check_positive, size_of_shape},
};

/// Brings an image to another size: down by adaptive average pooling, or up by repeating each pixel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Resize {
    /// The input's `[channels, height, width]`.
    pub image: [usize; 3],
    /// The output's height and width. `[1, 1]` is global average pooling.
    pub to: [usize; 2],
}

impl Resize {
    /// Resizes `image` to the height and width `to`. Either no side grows, or both grow by whole factors.
    pub fn new(image: [usize; 3], to: [usize; 2]) -> Self {
        Self { image, to }
    }

    /// The output's `[channels, height, width]`.
    pub fn output(&self) -> [usize; 3] {
        [self.image[0], self.to[0], self.to[1]]
    }

    fn shrinks(&self) -> bool {
        self.to[0] <= self.image[1] && self.to[1] <= self.image[2]
    }

    /// The resizing operation, and its transpose for the backward pass.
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
