//! Laying images out side by side, as coloured rectangles.

use super::panel::Sheet;
use crate::{Error, Result, support::error::size_of_shape};

const WHITE: [u8; 3] = [255; 3];

/// A rectangle of one colour. Its corners are in pixels from the sheet's top left.
pub(super) struct Patch {
    pub corners: [(usize, usize); 2],
    pub colour: [u8; 3],
}

impl Sheet {
    /// Fails unless the values make whole images. The other methods rely on that.
    pub fn check(&self) -> Result<()> {
        let (count, size) = (self.values.len(), size_of_shape(&self.shape));
        if count == 0 || !count.is_multiple_of(size) {
            let requirement = format!("that of one or more images of the shape {:?}", self.shape);
            return Err(Error::invalid("the number of values in a sheet", count, requirement));
        }
        if self.columns == 0 {
            return Err(Error::invalid("the number of columns in a sheet", 0, "at least 1"));
        }
        if self.range.is_empty() || !(self.range.end - self.range.start).is_finite() {
            return Err(Error::invalid("the range of a sheet", format!("{:?}", self.range), "finite and not empty"));
        }
        Ok(())
    }

    /// The longer side of the sheet at one pixel for each value.
    pub fn side(&self) -> usize {
        let (width, height) = self.size();
        width.max(height)
    }

    /// The sheet, enlarged or thinned out by a whole factor so that it fits a square of `side` pixels.
    pub fn patches(&self, side: usize) -> Vec<Patch> {
        let (width, height) = self.size();
        let zoom = (side / self.side()).max(1);
        let stride = self.side().div_ceil(side);
        let mut patches = Vec::new();
        for (row, y) in (0..height).step_by(stride).enumerate() {
            let colours: Vec<[u8; 3]> = (0..width).step_by(stride).map(|x| self.colour(x, y)).collect();
            let mut left = 0;
            // One rectangle for each run of equal pixels keeps an SVG small.
            for run in colours.chunk_by(|first, second| first == second) {
                let right = left + run.len() * zoom;
                if run[0] != WHITE {
                    patches.push(Patch { corners: [(left, row * zoom), (right, (row + 1) * zoom)], colour: run[0] });
                }
                left = right;
            }
        }
        patches
    }

    /// The width and height of the sheet, with a gap of one pixel between images.
    fn size(&self) -> (usize, usize) {
        let [_, height, width] = self.shape;
        let images = self.values.len() / size_of_shape(&self.shape);
        (self.columns.min(images) * (width + 1) - 1, images.div_ceil(self.columns) * (height + 1) - 1)
    }

    fn colour(&self, x: usize, y: usize) -> [u8; 3] {
        let [channels, height, width] = self.shape;
        let image = y / (height + 1) * self.columns + x / (width + 1);
        let (x, y) = (x % (width + 1), y % (height + 1));
        let first = image * channels * height * width;
        if x == width || y == height || first >= self.values.len() {
            return WHITE;
        }
        let shown_channels = if channels >= 3 { [0, 1, 2] } else { [0; 3] };
        shown_channels.map(|channel| {
            let value = self.values[first + (channel * height + y) * width + x];
            (255.0 * (value - self.range.start) / (self.range.end - self.range.start)).round() as u8
        })
    }
}
