//! The matrix product with its scale and its addend, in one launch and in full f32.
//!
//! Burn's own product rounds its factors to TF32 on NVIDIA's tensor cores.

use burn_cubecl::{CubeRuntime, tensor::CubeTensor};
use cubecl::prelude::*;

use super::transfer::memory;

/// A cube is this many units wide and high, and takes this much of the depth at a time.
pub const SIDE: usize = 16;
/// With fewer cubes than this, smaller tiles keep more of a large GPU busy.
pub const ENOUGH_CUBES: usize = 128;

/// How far apart a matrix's sides and levels of depth lie.
#[derive(CubeType, CubeLaunch)]
struct Steps {
    side: u32,
    depth: u32,
}

/// A factor as one cube sees it. Its sides are the rows of a left factor, or the columns of a right one.
#[derive(CubeType)]
pub struct Strip {
    pub start: usize,
    pub side_step: usize,
    pub depth_step: usize,
    /// The cube's first side, and the number that the factor has.
    pub first: usize,
    pub sides: usize,
}

/// Shared memory for `SIDE` steps along the depth of a factor. The odd row length spreads a column over the memory's banks.
#[cube]
pub fn shared_tile(#[comptime] reach: usize) -> SharedMemory<f32> {
    SharedMemory::<f32>::new(comptime!(SIDE * (SIDE * reach + 1)))
}

/// Copies `SIDE` levels of a factor to `tile`, so that neighbouring units read neighbouring values.
#[cube]
fn load(
    tile: &mut SharedMemory<f32>,
    values: &Array<f32>,
    strip: &Strip,
    level: usize,
    depth: usize,
    #[comptime] reach: usize,
) {
    let (width, along_depth) = (comptime!(SIDE * reach), strip.depth_step == 1);
    #[unroll]
    for part in 0..reach {
        let at = part * SIDE * SIDE + UNIT_POS as usize;
        let (down, side) = (select(along_depth, at % SIDE, at / width), select(along_depth, at / SIDE, at % width));
        let mut value = 0.0f32;
        if strip.first + side < strip.sides && level + down < depth {
            value = values[strip.start + (strip.first + side) * strip.side_step + (level + down) * strip.depth_step];
        }
        tile[down * (width + 1) + side] = value;
    }
}

/// One tile of a product. Each unit sums `down × across` of its values, which lie `SIDE` apart.
#[cube]
#[allow(clippy::too_many_arguments)]
pub fn tile(
    left_tile: &mut SharedMemory<f32>,
    right_tile: &mut SharedMemory<f32>,
    left_values: &Array<f32>,
    right_values: &Array<f32>,
    left: &Strip,
    right: &Strip,
    depth: usize,
    #[comptime] down: usize,
    #[comptime] across: usize,
) -> Array<f32> {
    let (y, x) = (UNIT_POS_Y as usize, UNIT_POS_X as usize);
    let mut sums = Array::<f32>::new(comptime!(down * across));
    #[unroll]
    for at in 0..comptime!(down * across) {
        sums[at] = 0.0;
    }
    for block in 0..depth.div_ceil(SIDE) {
        load(left_tile, left_values, left, block * SIDE, depth, down);
        load(right_tile, right_values, right, block * SIDE, depth, across);
        sync_cube();
        // This is unrolled because software drivers end a shader after 65,535 loop iterations in all.
        #[unroll]
        for level in 0..SIDE {
            #[unroll]
            for row in 0..down {
                let factor = left_tile[level * comptime!(SIDE * down + 1) + row * SIDE + y];
                #[unroll]
                for column in 0..across {
                    sums[row * across + column] +=
                        factor * right_tile[level * comptime!(SIDE * across + 1) + column * SIDE + x];
                }
            }
        }
        sync_cube();
    }
    sums
}

#[cube]
fn strip(steps: &Steps, first: usize, sides: usize) -> Strip {
    Strip { start: 0, side_step: steps.side as usize, depth_step: steps.depth as usize, first, sides }
}

/// `out ← addend + scale · left × right`. In the addend's steps, `side` is for its rows and `depth` for its columns.
#[cube(launch)]
#[allow(clippy::too_many_arguments)]
fn multiply(
    left: &Array<f32>,
    right: &Array<f32>,
    addend: &Array<f32>,
    out: &mut Array<f32>,
    left_steps: &Steps,
    right_steps: &Steps,
    addend_steps: &Steps,
    out_rows: u32,
    out_columns: u32,
    depth: u32,
    scale: f32,
    #[comptime] reach: usize,
    #[comptime] adds: bool,
) {
    let (rows, columns) = (out_rows as usize, out_columns as usize);
    let width = comptime!(SIDE * reach);
    let (top, first) = (CUBE_POS_Y as usize * width, CUBE_POS_X as usize * width);
    let (y, x) = (UNIT_POS_Y as usize, UNIT_POS_X as usize);
    let mut left_tile = shared_tile(reach);
    let mut right_tile = shared_tile(reach);
    let (left_strip, right_strip) = (strip(left_steps, top, rows), strip(right_steps, first, columns));
    let sums =
        tile(&mut left_tile, &mut right_tile, left, right, &left_strip, &right_strip, depth as usize, reach, reach);

    #[unroll]
    for at in 0..comptime!(reach * reach) {
        let (row, column) = (top + at / reach * SIDE + y, first + at % reach * SIDE + x);
        if row < rows && column < columns {
            let mut value = scale * sums[at];
            if adds {
                value += addend[row * addend_steps.side as usize + column * addend_steps.depth as usize];
            }
            out[row * columns + column] = value;
        }
    }
}

/// `inputs` holds the two factors, in any layout, and perhaps an addend.
pub fn launch<R: CubeRuntime>(inputs: &[CubeTensor<R>], out: &CubeTensor<R>, transposed: [bool; 2], scale: f32) {
    let [rows, columns] = out.meta.shape().dims();
    let (left, right, addend) = (&inputs[0], &inputs[1], &inputs[inputs.len() - 1]);
    let [left_depth, right_depth] = [usize::from(!transposed[0]), usize::from(transposed[1])];
    let steps = |tensor: &CubeTensor<R>, depth: usize| {
        // An axis of length 1 is broadcast.
        let step = |axis: usize| if tensor.meta.shape()[axis] == 1 { 0 } else { tensor.meta.strides()[axis] as u32 };
        StepsLaunch::new(step(1 - depth), step(depth))
    };
    let cubes = |reach: usize| [columns.div_ceil(SIDE * reach), rows.div_ceil(SIDE * reach)];
    let reach = if cubes(4).iter().product::<usize>() >= ENOUGH_CUBES { 4 } else { 2 };
    let [across, down] = cubes(reach).map(|count| count as u32);
    multiply::launch::<R>(
        &out.client,
        CubeCount::Static(across, down, 1),
        CubeDim::new_2d(SIDE as u32, SIDE as u32),
        memory(left),
        memory(right),
        memory(addend),
        memory(out),
        steps(left, left_depth),
        steps(right, right_depth),
        steps(addend, 1),
        rows as u32,
        columns as u32,
        left.meta.shape()[left_depth] as u32,
        scale,
        reach,
        inputs.len() > 2,
    );
}
