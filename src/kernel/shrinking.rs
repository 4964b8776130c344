//! The geometry of averaging images down to a coarse grid.

use std::ops::Range;

/// Adaptive average pooling, with PyTorch's windows, which overlap where the sides do not divide.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Shrinking {
    pub channels: usize,
    pub image: [usize; 2],
    pub grid: [usize; 2],
}

impl Shrinking {
    /// Down to at most `side` cells along each side.
    pub fn new([channels, height, width]: [usize; 3], side: usize) -> Self {
        Self { channels, image: [height, width], grid: [height.min(side), width.min(side)] }
    }

    pub fn pixels(&self) -> usize {
        self.image[0].saturating_mul(self.image[1])
    }

    pub fn cells(&self) -> usize {
        self.grid[0] * self.grid[1]
    }

    /// The values of a sample once it is shrunk.
    pub fn width(&self) -> usize {
        self.channels.saturating_mul(self.cells())
    }

    /// The lines of the image that line `at` of the grid covers.
    pub fn lines(&self, axis: usize, at: usize) -> Range<usize> {
        at * self.image[axis] / self.grid[axis]..((at + 1) * self.image[axis]).div_ceil(self.grid[axis])
    }

    /// Each pixel's share in each cell, `[pixels, cells]`.
    pub fn matrix(&self) -> Vec<f64> {
        let share = |axis: usize, line: usize, at: usize| {
            let lines = self.lines(axis, at);
            f64::from(lines.contains(&line)) / lines.len() as f64
        };
        let entry = |pixel: usize, cell: usize| {
            share(0, pixel / self.image[1], cell / self.grid[1]) * share(1, pixel % self.image[1], cell % self.grid[1])
        };
        (0..self.pixels() * self.cells()).map(|at| entry(at / self.cells(), at % self.cells())).collect()
    }
}
