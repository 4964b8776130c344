//! The geometry of averaging images down to a coarse grid.

use std::ops::Range;

/// Adaptive average pooling, with PyTorch's windows, which overlap where the sides do not divide.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Shrinking {
    pub channels: usize,
    pub image: [usize; 2],
    pub grid: [usize; 2],
    /// Whether a cell is the sum of its window. The transpose then repeats each cell over it.
    pub sums: bool,
}

impl Shrinking {
    /// Averages an image down to at most `side` cells along each side.
    pub fn new([channels, height, width]: [usize; 3], side: usize) -> Self {
        Self { channels, image: [height, width], grid: [height.min(side), width.min(side)], sums: false }
    }

    pub fn pixels(&self) -> usize {
        self.image[0].saturating_mul(self.image[1])
    }

    pub fn cells(&self) -> usize {
        self.grid[0] * self.grid[1]
    }

    /// The number of values in a shrunk sample.
    pub fn width(&self) -> usize {
        self.channels.saturating_mul(self.cells())
    }

    /// The rows (axis 0) or columns (axis 1) of the image that row or column `at` of the grid covers.
    #[inline(always)]
    pub fn lines(&self, axis: usize, at: usize) -> Range<usize> {
        at * self.image[axis] / self.grid[axis]..((at + 1) * self.image[axis]).div_ceil(self.grid[axis])
    }

    /// The weight of each line in a cell that covers this many lines.
    #[inline(always)]
    pub fn share(&self, lines: usize) -> f64 {
        if self.sums { 1.0 } else { 1.0 / lines as f64 }
    }

    /// The matrix `[image lines, grid lines]` that shrinks along one axis, in row-major order.
    pub fn shares(&self, axis: usize) -> Vec<f64> {
        let share = |line: usize, at: usize| {
            let lines = self.lines(axis, at);
            f64::from(lines.contains(&line)) * self.share(lines.len())
        };
        (0..self.image[axis]).flat_map(|line| (0..self.grid[axis]).map(move |at| share(line, at))).collect()
    }
}
