//! The matrix product with its scale and its addend, in one launch and in full f32.
//!
//! Burn's own product rounds its factors to TF32 on NVIDIA's tensor cores.

use burn_cubecl::{CubeRuntime, tensor::CubeTensor};
use cubecl::prelude::*;

use super::{
    tile::{ENOUGH_CUBES, SIDE, Strip, shared_tile, tile},
    transfer::memory,
};

/// How far apart a matrix's sides and levels of depth lie.
#[derive(CubeType, CubeLaunch)]
struct Steps {
    side: u32,
    depth: u32,
}

#[cube]
fn strip(steps: &Steps, first: usize, sides: usize) -> Strip {
    Strip { start: 0, side_step: steps.side as usize, depth_step: steps.depth as usize, first, sides }
}

/// `out ← addend + scale · left × right`. In the addend's steps, `side` is for its rows and `depth` for its columns.
#[cube(launch)]
#[allow(clippy::too_many_arguments)]
fn multiply<N: Size>(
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
    #[comptime] adds: bool,
) {
    let (rows, columns) = (out_rows as usize, out_columns as usize);
    let reach = N::value();
    let width = SIDE * reach;
    let (top, first) = (CUBE_POS_Y as usize * width, CUBE_POS_X as usize * width);
    let mut left_tile = shared_tile::<N>();
    let mut right_tile = shared_tile::<N>();
    let (left_strip, right_strip) = (strip(left_steps, top, rows), strip(right_steps, first, columns));
    let sums = tile::<N, N>(&mut left_tile, &mut right_tile, left, right, &left_strip, &right_strip, depth as usize);

    #[unroll]
    for down in 0..N::value() {
        let line = sums[down];
        #[unroll]
        for across in 0..N::value() {
            let (row, column) = (top + down * SIDE + UNIT_POS_Y as usize, first + across * SIDE + UNIT_POS_X as usize);
            if row < rows && column < columns {
                let mut value = scale * line[across];
                if adds {
                    value += addend[row * addend_steps.side as usize + column * addend_steps.depth as usize];
                }
                out[row * columns + column] = value;
            }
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
        reach,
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
        inputs.len() > 2,
    );
}
