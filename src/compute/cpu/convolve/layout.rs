//! How a convolution becomes matrix products.

use std::ops::Range;

use super::{canvas::Canvas, direct, winograd};
use crate::{compute::Convolution, support::error::size_of_shape};

/// The widest vector. A buffer has so many values to spare at its end.
pub const LINE: usize = 16;
/// The planes of a batch of rows hold about so many values, to stay in the L2 cache.
const PLANE_VALUES: usize = 96 * 1024;
/// Directly, the output of a batch of rows holds about so many, to stay in the L1 cache.
const DIRECT_VALUES: usize = 4 * 1024;
/// With fewer rows, reading the weights would take longer than multiplying by them.
const FEWEST_ROWS: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Input,
    Output,
}

/// The work is matrix products, `output = input × weights`, whose rows are the places of a grid.
///
/// Directly, a place is a pixel, and the weights have a plane for each run of a patch. By Winograd's method, a
/// place is a tile, and all three have a plane for each point of a transformed tile. Each array is indexed by [`Side`].
#[derive(Clone, Copy)]
pub struct Layout {
    pub shape: Convolution,
    pub is_winograd: bool,
    pub canvases: [Canvas; 2],
    pub grid: [usize; 2],
    pub planes: usize,
    /// The columns of a plane.
    pub widths: [usize; 2],
    /// The samples that are on the canvases together.
    pub samples: usize,
    /// The most rows that are multiplied at once. Directly, they are whole lines.
    pub rows: usize,
}

impl Layout {
    pub fn new(shape: Convolution, batch: usize) -> Self {
        let (channels, padding, is_winograd) =
            ([shape.input[0], shape.channels], shape.window.padding, winograd::pays(&shape));
        let (grid, sides, depths, planes, widths, rows, unit);
        if is_winograd {
            grid = shape.unpooled().map(|side| side.div_ceil(winograd::TILE));
            sides = [2, 0].map(|overlap| grid.map(|tiles| tiles * winograd::TILE + overlap));
            (depths, planes, widths) = (channels.map(|count| count.next_multiple_of(LINE)), winograd::POINTS, channels);
            (rows, unit) = ((PLANE_VALUES / planes / (depths[0] + depths[1])).max(FEWEST_ROWS), 1);
        } else {
            let ([across, run], members) = (direct::runs_in_line(&shape), shape.channels / shape.groups);
            grid = shape.unpooled();
            sides = [[0, 1].map(|axis| shape.image()[axis] + 2 * padding[axis]), grid];
            depths = [channels[0], channels[1] - members + members.next_multiple_of(LINE)];
            (planes, widths) = (size_of_shape(&[shape.groups, shape.window.size[0], across]), [run, members]);
            (rows, unit) = ((DIRECT_VALUES / depths[1]).max(FEWEST_ROWS), grid[1]);
        }
        let canvas = |side: usize, image: [usize; 3], corner: [usize; 2]| Canvas {
            image,
            corner,
            sides: sides[side],
            depth: depths[side],
        };
        let canvases = [canvas(0, shape.input, padding), canvas(1, shape.output(), [0; 2])];
        let samples = (rows / size_of_shape(&grid)).clamp(1, batch);
        let all = size_of_shape(&[samples, grid[0], grid[1]]);
        let rows = all.div_ceil((all / rows).max(1)).next_multiple_of(unit);
        Self { shape, is_winograd, canvases, grid, planes, widths, samples, rows }
    }

    /// The values from one row of a plane to the next.
    pub fn stride(&self, side: Side) -> usize {
        self.widths[side as usize].next_multiple_of(LINE)
    }

    /// The values from one plane to the next. The spare line keeps them off the same sets of the cache.
    pub fn plane_size(&self, side: Side) -> usize {
        size_of_shape(&[self.rows, self.stride(side)]).saturating_add(LINE)
    }

    /// The same for weights with a row for each column of this side.
    pub fn weight_plane_size(&self, from: Side) -> usize {
        size_of_shape(&[self.widths[from as usize], self.stride(from.other())]).saturating_add(LINE)
    }

    /// The values that a side's canvas and its planes take.
    pub fn room(&self, side: Side) -> [usize; 2] {
        let canvas = self.canvases[side as usize].size().saturating_mul(self.samples).saturating_add(2 * LINE);
        [canvas / LINE * LINE, if self.is_winograd { self.planes.saturating_mul(self.plane_size(side)) } else { 0 }]
    }
}

/// The sample and the place of each of some rows.
#[derive(Clone)]
pub struct Places {
    grid: [usize; 2],
    next: (usize, [usize; 2]),
    left: usize,
}

impl Places {
    #[inline(always)]
    pub fn new(grid @ [height, width]: [usize; 2], rows: Range<usize>) -> Self {
        Self {
            grid,
            next: (rows.start / (height * width), [rows.start / width % height, rows.start % width]),
            left: rows.len(),
        }
    }
}

impl Iterator for Places {
    type Item = (usize, [usize; 2]);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        let (sample, [y, x]) = self.next;
        self.next = match (y + 1 == self.grid[0], x + 1 == self.grid[1]) {
            (_, false) => (sample, [y, x + 1]),
            (false, true) => (sample, [y + 1, 0]),
            (true, true) => (sample + 1, [0; 2]),
        };
        Some((sample, [y, x]))
    }
}

impl Side {
    pub fn other(self) -> Self {
        if self == Self::Input { Self::Output } else { Self::Input }
    }
}
