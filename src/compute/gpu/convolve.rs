//! Each pass of an ungrouped convolution as one matrix product, whose patches are gathered as its tiles are loaded.
//!
//! Without `autotune`, Burn computes each value of a convolution by itself. Its own products need tensor cores, and round to
//! TF32.

use burn_cubecl::{CubeRuntime, kernel::into_contiguous, tensor::CubeTensor};
use cubecl::prelude::*;

use super::{
    tile::{SIDE, Strip, accumulate, grid, load, no_sums, place, share, shared_tile},
    transfer::memory,
};
use crate::compute::{Convolution, ConvolutionPass};

/// Each unit takes this many columns of a tile.
const ACROSS: usize = 4;
type Across = Const<ACROSS>;
/// The weights' gradient is summed in parts, since it has few tiles and a great depth. This many cubes are enough.
const ENOUGH_CUBES: usize = 1024;
/// A part has at least this depth, which pays for writing and reading it.
const SHORTEST_PART: usize = 256;

/// One pass of a bare convolution. A kernel is compiled for each, so that it divides by constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Geometry {
    pass: ConvolutionPass,
    /// `[channels, height, width]`
    input: [usize; 3],
    output: [usize; 3],
    size: [usize; 2],
    stride: [usize; 2],
    padding: [usize; 2],
    dilation: [usize; 2],
}

impl Geometry {
    pub fn new(pass: ConvolutionPass, shape: &Convolution) -> Self {
        let (input, output, window, dilation) = (shape.input, shape.output(), shape.window, shape.dilation);
        Self { pass, input, output, size: window.size, stride: window.stride, padding: window.padding, dilation }
    }

    fn taps(&self) -> usize {
        self.size[0] * self.size[1]
    }

    /// The shape of the images that the pass gives, or for the weights' gradient that of the error.
    fn target(&self) -> [usize; 3] {
        if self.pass == ConvolutionPass::InputGradient { self.input } else { self.output }
    }

    fn pixels(&self) -> usize {
        self.target()[1] * self.target()[2]
    }

    /// The product's rows, columns and depth. Its rows are the target's channels, and a position is a pixel of a sample.
    fn product(&self, batch: usize) -> [usize; 3] {
        let (channels, positions, patch) = (self.target()[0], batch * self.pixels(), self.input[0] * self.taps());
        match self.pass {
            ConvolutionPass::Forward => [channels, positions, patch],
            ConvolutionPass::InputGradient => [channels, positions, self.taps() * self.output[0]],
            ConvolutionPass::WeightGradient => [channels, patch, positions],
        }
    }

    /// The rows that each unit takes, the tiles of the product, and the parts of its depth.
    fn cubes(&self, batch: usize) -> [usize; 3] {
        let [rows, columns, depth] = self.product(batch);
        let down = rows.div_ceil(SIDE).next_power_of_two().min(4);
        let tiles = rows.div_ceil(SIDE * down) * columns.div_ceil(SIDE * ACROSS);
        let is_split = self.pass == ConvolutionPass::WeightGradient;
        [down, tiles, if is_split { (ENOUGH_CUBES / tiles).min(depth / SHORTEST_PART).max(1) } else { 1 }]
    }

    /// The shape of the kernel's output: a row for each sample, or for each part of the weights' gradient.
    pub fn dims(&self, batch: usize) -> [usize; 2] {
        let [rows, columns, _] = self.product(batch);
        match self.pass {
            ConvolutionPass::WeightGradient => [self.cubes(batch)[2], rows * columns],
            _ => [batch, rows * self.pixels()],
        }
    }
}

/// Value number `cell` of the input's patch at a position of the output.
#[cube]
fn patch_value(images: &Array<f32>, position: usize, cell: usize, #[comptime] g: Geometry) -> f32 {
    let (sample, pixel) = (position / comptime!(g.pixels()), position % comptime!(g.pixels()));
    let (channel, tap) = (cell / comptime!(g.taps()), cell % comptime!(g.taps()));
    let (across, taps_across) = (comptime!(g.output[2]), comptime!(g.size[1]));
    let y = pixel / across * comptime!(g.stride[0]) + tap / taps_across * comptime!(g.dilation[0]);
    let x = pixel % across * comptime!(g.stride[1]) + tap % taps_across * comptime!(g.dilation[1]);
    let (top, left) = (comptime!(g.padding[0]), comptime!(g.padding[1]));
    let (height, width) = (comptime!(g.input[1]), comptime!(g.input[2]));
    let mut value = 0.0f32;
    if y >= top && y < top + height && x >= left && x < left + width {
        value = images[((sample * comptime!(g.input[0]) + channel) * height + y - top) * width + x - left];
    }
    value
}

/// The error that reaches a position of the input through one tap and one output channel, which `level` numbers.
#[cube]
fn error_value(errors: &Array<f32>, position: usize, level: usize, #[comptime] g: Geometry) -> f32 {
    let (sample, pixel) = (position / comptime!(g.pixels()), position % comptime!(g.pixels()));
    let (channels, down, across) = (comptime!(g.output[0]), comptime!(g.output[1]), comptime!(g.output[2]));
    let (tap, channel) = (level / channels, level % channels);
    let (width, taps_across) = (comptime!(g.input[2]), comptime!(g.size[1]));
    let (y, x) = (pixel / width + comptime!(g.padding[0]), pixel % width + comptime!(g.padding[1]));
    let (top, left) = (tap / taps_across * comptime!(g.dilation[0]), tap % taps_across * comptime!(g.dilation[1]));
    let mut value = 0.0f32;
    if y >= top && x >= left {
        let (step_down, step_across) = (comptime!(g.stride[0]), comptime!(g.stride[1]));
        let (row, column) = ((y - top) / step_down, (x - left) / step_across);
        if row * step_down + top == y && column * step_across + left == x && row < down && column < across {
            value = errors[((sample * channels + channel) * down + row) * across + column];
        }
    }
    value
}

/// Where the images of the target's shape have this channel of a position.
#[cube]
fn locate(position: usize, channel: usize, #[comptime] g: Geometry) -> usize {
    let pixels = comptime!(g.pixels());
    (position / pixels * comptime!(g.target()[0]) + channel) * pixels + position % pixels
}

/// Loads `SIDE` levels of the right factor, from the column `first` on.
#[cube]
fn gather(
    tile: &mut SharedMemory<Vector<f32, Across>>,
    images: &Array<f32>,
    first: usize,
    columns: usize,
    level: usize,
    end: usize,
    #[comptime] g: Geometry,
) {
    let (down, across) = share(comptime!(g.pass == ConvolutionPass::WeightGradient).runtime());
    let mut loaded = Vector::<f32, Across>::new(0.0f32);
    #[unroll]
    for part in 0..ACROSS {
        let column = first + part * SIDE + across;
        if column < columns && level + down < end {
            loaded[part] = match comptime!(g.pass) {
                ConvolutionPass::Forward => patch_value(images, column, level + down, g),
                ConvolutionPass::InputGradient => error_value(images, column, level + down, g),
                ConvolutionPass::WeightGradient => patch_value(images, level + down, column, g),
            };
        }
    }
    tile[place(down, across)] = loaded;
}

/// Loads `SIDE` levels of the left factor, from the row `top` on. That is the weights, or for their gradient the error.
#[cube]
fn load_left<D: Size>(
    tile: &mut SharedMemory<Vector<f32, D>>,
    values: &Array<f32>,
    top: usize,
    level: usize,
    end: usize,
    #[comptime] g: Geometry,
) {
    let rows = comptime!(g.target()[0]);
    if comptime!(g.pass == ConvolutionPass::WeightGradient) {
        let (down, across) = share(true);
        let mut loaded = Vector::<f32, D>::new(0.0f32);
        #[unroll]
        for part in 0..D::value() {
            let row = top + part * SIDE + across;
            if row < rows && level + down < end {
                loaded[part] = values[locate(level + down, row, g)];
            }
        }
        tile[place(down, across)] = loaded;
    } else {
        let is_forward = comptime!(g.pass == ConvolutionPass::Forward);
        let side_step = comptime!(if is_forward { 1 } else { g.taps() * g.output[0] });
        let depth_step = comptime!(if is_forward { g.output[0] } else { 1 });
        let strip = Strip {
            start: 0,
            side_step: side_step.runtime(),
            depth_step: depth_step.runtime(),
            first: top,
            sides: rows.runtime(),
        };
        load::<D>(tile, values, &strip, level, end);
    }
}

/// The product's sizes that depend on the batch.
#[derive(CubeType, CubeLaunch)]
struct Sizes {
    columns: u32,
    depth: u32,
    tiles: u32,
    parts: u32,
}

#[cube(launch)]
#[allow(clippy::too_many_arguments)]
fn convolve<D: Size>(
    images: &Array<f32>,
    left: &Array<f32>,
    bias: &Array<f32>,
    out: &mut Array<f32>,
    sizes: &Sizes,
    scale: f32,
    #[comptime] has_bias: bool,
    #[comptime] g: Geometry,
) {
    let mut left_tile = shared_tile::<D>();
    let mut right_tile = shared_tile::<Across>();
    let (rows, columns, depth) = (comptime!(g.target()[0]), sizes.columns as usize, sizes.depth as usize);
    let (part, tile) = (CUBE_POS / sizes.tiles as usize, CUBE_POS % sizes.tiles as usize);
    if part < sizes.parts as usize {
        let tiles_across = columns.div_ceil(comptime!(SIDE * ACROSS));
        let (top, first) = (tile / tiles_across * SIDE * D::value(), tile % tiles_across * comptime!(SIDE * ACROSS));
        let length = depth.div_ceil(sizes.parts as usize);
        let end = select((part + 1) * length < depth, (part + 1) * length, depth);
        let mut sums = no_sums::<D, Across>();
        for level in range_stepped(part * length, end, SIDE) {
            load_left::<D>(&mut left_tile, left, top, level, end, g);
            gather(&mut right_tile, images, first, columns, level, end, g);
            accumulate::<D, Across>(&mut sums, &left_tile, &right_tile);
        }
        #[unroll]
        for down in 0..D::value() {
            let line = sums[down];
            #[unroll]
            for across in 0..ACROSS {
                let (row, column) =
                    (top + down * SIDE + UNIT_POS_Y as usize, first + across * SIDE + UNIT_POS_X as usize);
                if row < rows && column < columns {
                    let mut value = scale * line[across];
                    if has_bias {
                        value += bias[row];
                    }
                    if comptime!(g.pass == ConvolutionPass::WeightGradient) {
                        out[(part * columns + column) * rows + row] = value;
                    } else {
                        out[locate(column, row, g)] = value;
                    }
                }
            }
        }
    }
}

/// `inputs` holds the pass's two operands, and perhaps a bias.
pub fn launch<R: CubeRuntime>(geometry: Geometry, scale: f32, inputs: Vec<CubeTensor<R>>, out: &CubeTensor<R>) {
    let inputs: Vec<CubeTensor<R>> = inputs.into_iter().map(into_contiguous).collect();
    let batch = inputs[0].meta.shape()[0];
    let ([_, columns, depth], [down, tiles, parts]) = (geometry.product(batch), geometry.cubes(batch));
    convolve::launch::<R>(
        &out.client,
        grid(tiles * parts),
        CubeDim::new_2d(SIDE as u32, SIDE as u32),
        down,
        memory(&inputs[0]),
        memory(&inputs[1]),
        memory(&inputs[inputs.len() - 1]),
        memory(out),
        SizesLaunch::new(columns as u32, depth as u32, tiles as u32, parts as u32),
        scale,
        inputs.len() > 2,
        geometry,
    );
}
