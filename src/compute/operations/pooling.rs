//! The geometry of sliding windows and of pooling.

use serde::{Deserialize, Serialize};

use crate::{Error, Result, support::error::check_positive};

/// A window that slides over an image. Each pair is `[down, across]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Window {
    /// The window's height and width.
    pub size: [usize; 2],
    /// How far the window moves from one position to the next.
    pub stride: [usize; 2],
    /// The border on each side of the image. It counts as zeros, except in max pooling, which ignores it.
    pub padding: [usize; 2],
}

impl Window {
    /// A window of any shape.
    pub fn new(size: [usize; 2], stride: [usize; 2], padding: [usize; 2]) -> Self {
        Self { size, stride, padding }
    }

    /// How many positions the window takes along each side of an image. It is 0 if the window does not fit.
    pub(crate) fn places(&self, image: [usize; 2]) -> [usize; 2] {
        [0, 1].map(|axis| {
            let slack = image[axis].saturating_add(self.padding[axis].saturating_mul(2)).checked_sub(self.size[axis]);
            slack.and_then(|slack| slack.checked_div(self.stride[axis])).map_or(0, |moves| moves.saturating_add(1))
        })
    }

    pub(crate) fn area(&self) -> usize {
        self.size[0].saturating_mul(self.size[1])
    }

    /// Checks that the window is valid and fits this image. `what` names the window in the error.
    pub(crate) fn check(&self, what: &str, image: [usize; 2]) -> Result<()> {
        check_positive(format_args!("the size of {what}"), self.area())?;
        check_positive(format_args!("the stride of {what}"), self.stride[0].min(self.stride[1]))?;
        if (0..2).any(|axis| self.padding[axis] >= self.size[axis]) {
            let requirement = format!("less than its size, {:?}", self.size);
            return Err(Error::invalid(format!("the padding of {what}"), format!("{:?}", self.padding), requirement));
        }
        if self.places(image).contains(&0) {
            let requirement = format!("within its image, which is {image:?} with a padding of {:?}", self.padding);
            return Err(Error::invalid(format!("the size of {what}"), format!("{:?}", self.size), requirement));
        }
        Ok(())
    }
}

/// How a convolution's output is shrunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Pooling {
    /// The largest value in each window.
    Max(Window),
    /// The mean of each window.
    Average(Window),
}

impl Pooling {
    pub(crate) fn window(&self) -> &Window {
        let (Self::Max(window) | Self::Average(window)) = self;
        window
    }
}

/// A pooling with the image that it applies to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct PoolShape {
    pub channels: usize,
    /// The height and width before pooling.
    pub image: [usize; 2],
    pub pooling: Pooling,
}

impl PoolShape {
    /// The height and width after pooling.
    pub fn places(&self) -> [usize; 2] {
        self.pooling.window().places(self.image)
    }

    /// Whether the pooling records which cell of each window was the largest.
    pub fn has_switches(&self) -> bool {
        matches!(self.pooling, Pooling::Max(_))
    }
}
