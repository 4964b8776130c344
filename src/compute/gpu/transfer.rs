//! Copying a matrix of any layout into an arena, and out of it.

use burn_cubecl::{CubeRuntime, tensor::CubeTensor};
use cubecl::{calculate_cube_count_elemwise, prelude::*};

/// All the memory that a tensor spans. Unlike a tensor argument, it costs no upload of a shape and strides.
pub fn memory<R: CubeRuntime>(tensor: &CubeTensor<R>) -> ArrayArg<R> {
    let length = tensor.handle.size_in_used() as usize / size_of::<f32>();
    // SAFETY: the handle has `length` values in use, as computed from its own size above.
    unsafe { ArrayArg::from_raw_parts(tensor.handle.clone(), length) }
}

/// Where a matrix starts in its memory, and how far apart its rows and its columns are.
#[derive(CubeType, CubeLaunch)]
struct Strides {
    start: u32,
    row_step: u32,
    column_step: u32,
}

#[cube]
fn locate(strides: &Strides, row: usize, column: usize) -> usize {
    strides.start as usize + row * strides.row_step as usize + column * strides.column_step as usize
}

#[cube(launch)]
fn copy(source: &Array<f32>, target: &mut Array<f32>, from: &Strides, to: &Strides, rows: u32, columns: u32) {
    let (row, column) = (ABSOLUTE_POS / columns as usize, ABSOLUTE_POS % columns as usize);
    if row < rows as usize {
        target[locate(to, row, column)] = source[locate(from, row, column)];
    }
}

pub enum Direction {
    IntoArena,
    OutOfArena,
}

pub fn launch<R: CubeRuntime>(direction: Direction, arena: &CubeTensor<R>, offset: usize, matrix: &CubeTensor<R>) {
    let [rows, columns] = matrix.meta.shape().dims();
    let strides = matrix.meta.strides();
    let inside = (memory(arena), StridesLaunch::new(offset as u32, columns as u32, 1));
    let outside = (memory(matrix), StridesLaunch::new(0, strides[0] as u32, strides[1] as u32));
    let ((source, from), (target, to)) = match direction {
        Direction::IntoArena => (outside, inside),
        Direction::OutOfArena => (inside, outside),
    };
    let cube = CubeDim::new_1d(256);
    let count = calculate_cube_count_elemwise(&arena.client, rows * columns, cube);
    copy::launch::<R>(&arena.client, count, cube, source, target, from, to, rows as u32, columns as u32);
}
