//! How a convolution becomes matrix products.

use std::ops::Range;

use super::padded::PaddedImage;
use crate::{compute::Convolution, support::error::size_of_shape};

/// The number of values in the widest vector. Each buffer has this many to spare at its end.
pub const LINE: usize = 16;
/// The side of a tile of the output in Winograd's method.
pub const TILE: usize = 4;
/// The side of a tile of the input, and of a transformed tile.
pub const SIDE: usize = 6;
/// The number of points in a transformed tile.
pub const POINTS: usize = SIDE * SIDE;
/// In Winograd's method, the planes of a batch of rows hold about this many values, to stay in the L2 cache.
const PLANE_VALUES: usize = 96 * 1024;
/// In the direct method, the output of a batch of rows holds about this many values, to stay in the L1 cache.
const DIRECT_VALUES: usize = 4 * 1024;
/// With fewer rows, reading the weights would take longer than multiplying by them.
const FEWEST_ROWS: usize = 32;

/// The input or the output of the forward convolution, whichever way a pass goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Input,
    Output,
}

/// A convolution as matrix products, `output = input × weights`, whose rows are the positions of a grid.
///
/// In the direct method a position is a pixel, and the weights have a plane (a matrix) for each run of a patch. In
/// Winograd's method a position is a tile, and all three have a plane for each point of a transformed tile. `padded` and
/// `widths` are indexed by [`Side`].
#[derive(Clone, Copy)]
pub struct Layout {
    pub shape: Convolution,
    pub is_winograd: bool,
    pub padded: [PaddedImage; 2],
    pub grid: [usize; 2],
    pub planes: usize,
    /// The columns of a plane.
    pub widths: [usize; 2],
    /// The number of samples that a thread pads and convolves together.
    pub samples: usize,
    /// The most rows that are multiplied at once. In the direct method they are whole lines of the grid.
    pub rows: usize,
}

/// Whether to use Winograd's method. With few channels or a tiny image, the transforms cost more than they save.
pub fn winograd_pays(shape: &Convolution) -> bool {
    (shape.window.size, shape.window.stride, shape.dilation, shape.groups) == ([3; 2], [1; 2], [1; 2], 1)
        && shape.input[0].min(shape.channels) >= LINE / 2
        && shape.unpooled().iter().all(|&side| side > TILE / 2)
}

/// For the direct method, the number of runs of neighbouring values in a line of a patch, and their length.
pub fn runs_in_line(shape: &Convolution) -> [usize; 2] {
    let (width, members) = (shape.window.size[1], shape.input[0] / shape.groups);
    if shape.groups == 1 && shape.dilation[1] == 1 { [1, width * members] } else { [width, members] }
}

/// The padded input and output, with these sides and this many values for each pixel.
fn padded_images(shape: &Convolution, sides: [[usize; 2]; 2], depths: [usize; 2]) -> [PaddedImage; 2] {
    [
        PaddedImage { image: shape.input, corner: shape.window.padding, sides: sides[0], depth: depths[0] },
        PaddedImage { image: shape.output(), corner: [0; 2], sides: sides[1], depth: depths[1] },
    ]
}

impl Layout {
    /// The layout of a [bare](Convolution::bare) convolution on a batch of this size.
    pub fn new(shape: Convolution, batch: usize) -> Self {
        let mut layout = if winograd_pays(&shape) { Self::winograd(shape) } else { Self::direct(shape) };
        // Take as many samples as give about the preferred number of rows, and split their rows evenly.
        let [down, across] = layout.grid;
        layout.samples = (layout.rows / size_of_shape(&layout.grid)).clamp(1, batch);
        let all_rows = size_of_shape(&[layout.samples, down, across]);
        let unit = if layout.is_winograd { 1 } else { across };
        layout.rows = all_rows.div_ceil((all_rows / layout.rows).max(1)).next_multiple_of(unit);
        layout
    }

    /// The layout for Winograd's method, with the preferred number of rows.
    fn winograd(shape: Convolution) -> Self {
        let widths = [shape.input[0], shape.channels];
        let grid = shape.unpooled().map(|side| side.div_ceil(TILE));
        let sides = [SIDE - TILE, 0].map(|overlap| grid.map(|tiles| tiles * TILE + overlap));
        let depths = widths.map(|channels| channels.next_multiple_of(LINE));
        let rows = (PLANE_VALUES / POINTS / (depths[0] + depths[1])).max(FEWEST_ROWS);
        let padded = padded_images(&shape, sides, depths);
        Self { shape, is_winograd: true, padded, grid, planes: POINTS, widths, samples: 1, rows }
    }

    /// The layout for the direct method, with the preferred number of rows.
    fn direct(shape: Convolution) -> Self {
        let [runs, run_length] = runs_in_line(&shape);
        let group_channels = shape.channels / shape.groups;
        let grid = shape.unpooled();
        let sides = [[0, 1].map(|axis| shape.image()[axis] + 2 * shape.window.padding[axis]), grid];
        let depths = [shape.input[0], shape.channels - group_channels + group_channels.next_multiple_of(LINE)];
        let planes = size_of_shape(&[shape.groups, shape.window.size[0], runs]);
        let rows = (DIRECT_VALUES / depths[1]).max(FEWEST_ROWS);
        let padded = padded_images(&shape, sides, depths);
        Self { shape, is_winograd: false, padded, grid, planes, widths: [run_length, group_channels], samples: 1, rows }
    }

    /// The values from one row of a plane to the next.
    pub fn stride(&self, side: Side) -> usize {
        self.widths[side as usize].next_multiple_of(LINE)
    }

    /// The values from one plane to the next. The spare line keeps them off the same sets of the cache.
    pub fn plane_size(&self, side: Side) -> usize {
        size_of_shape(&[self.rows, self.stride(side)]).saturating_add(LINE)
    }

    /// The values from one plane of the weights to the next, if they have a row for each column of this side.
    pub fn weight_plane_size(&self, from: Side) -> usize {
        size_of_shape(&[self.widths[from as usize], self.stride(from.other())]).saturating_add(LINE)
    }

    /// The number of values that a side's padded images take, and the number that its planes take.
    pub fn scratch_sizes(&self, side: Side) -> [usize; 2] {
        let padded = self.padded[side as usize].size().saturating_mul(self.samples).saturating_add(2 * LINE);
        [padded / LINE * LINE, if self.is_winograd { self.planes.saturating_mul(self.plane_size(side)) } else { 0 }]
    }
}

/// Iterates over the sample and the `[y, x]` in the grid of each of a range of rows.
#[derive(Clone)]
pub struct Positions {
    grid: [usize; 2],
    next: (usize, [usize; 2]),
    remaining: usize,
}

impl Positions {
    #[inline(always)]
    pub fn new(grid @ [height, width]: [usize; 2], rows: Range<usize>) -> Self {
        Self {
            grid,
            next: (rows.start / (height * width), [rows.start / width % height, rows.start % width]),
            remaining: rows.len(),
        }
    }
}

impl Iterator for Positions {
    type Item = (usize, [usize; 2]);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.remaining = self.remaining.checked_sub(1)?;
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
