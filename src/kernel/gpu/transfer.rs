//! Copying a matrix of any layout into an arena, and out of it.

use burn_cubecl::{CubeRuntime, tensor::CubeTensor};
use cubecl::{calculate_cube_count_elemwise, prelude::*};

#[cube(launch)]
fn copy_in(arena: &mut Tensor<f32>, matrix: &Tensor<f32>, offset: u32) {
    let columns = matrix.shape(2);
    if ABSOLUTE_POS < matrix.shape(1) * columns {
        let source = ABSOLUTE_POS / columns * matrix.stride(1) + ABSOLUTE_POS % columns * matrix.stride(2);
        arena[offset as usize + ABSOLUTE_POS] = matrix[source];
    }
}

#[cube(launch)]
fn copy_out(arena: &Tensor<f32>, matrix: &mut Tensor<f32>, offset: u32) {
    if ABSOLUTE_POS < matrix.shape(1) * matrix.shape(2) {
        matrix[ABSOLUTE_POS] = arena[offset as usize + ABSOLUTE_POS];
    }
}

fn grid<R: CubeRuntime>(matrix: &CubeTensor<R>) -> (CubeCount, CubeDim) {
    let cube = CubeDim::new_1d(256);
    (calculate_cube_count_elemwise(&matrix.client, matrix.meta.num_elements(), cube), cube)
}

pub fn put<R: CubeRuntime>(arena: &CubeTensor<R>, offset: usize, matrix: &CubeTensor<R>) {
    let ((count, cube), [own, other]) = (grid(matrix), [arena, matrix].map(|tensor| tensor.clone().into_tensor_arg()));
    copy_in::launch::<R>(&arena.client, count, cube, own, other, offset as u32);
}

/// `matrix` is contiguous.
pub fn get<R: CubeRuntime>(arena: &CubeTensor<R>, offset: usize, matrix: &CubeTensor<R>) {
    let ((count, cube), [own, other]) = (grid(matrix), [arena, matrix].map(|tensor| tensor.clone().into_tensor_arg()));
    copy_out::launch::<R>(&arena.client, count, cube, own, other, offset as u32);
}
