//! Rearrangements between samples and matrices.

use burn::prelude::*;

use crate::{
    Error, Result,
    support::error::{check_positive, check_shape},
};

/// Equally long vectors as the rows of a matrix.
pub fn stack_rows<B: Backend>(rows: Vec<Tensor<B, 1>>) -> Result<Tensor<B, 2>> {
    check_positive("the number of rows", rows.len())?;
    for (index, row) in rows.iter().enumerate() {
        check_shape(format_args!("row {index}"), &rows[0].dims(), &row.dims())?;
    }
    Ok(Tensor::stack(rows, 0))
}

/// The inverse of [`stack_rows`].
pub fn split_rows<B: Backend>(matrix: Tensor<B, 2>) -> Vec<Tensor<B, 1>> {
    let [rows, columns] = matrix.dims();
    (0..rows).map(|row| matrix.clone().narrow(0, row, 1).reshape([columns])).collect()
}

/// Images `[B, C, H, W]` as one `[C, B·H·W]` matrix: each row holds one channel of every image in turn.
pub fn join_images<B: Backend>(images: Tensor<B, 4>) -> Tensor<B, 2> {
    let [count, channels, height, width] = images.dims();
    images.swap_dims(0, 1).reshape([channels, count * height * width])
}

/// The inverse of [`join_images`], for images of this height and width.
pub fn split_images<B: Backend>(matrix: Tensor<B, 2>, [height, width]: [usize; 2]) -> Result<Tensor<B, 4>> {
    let [channels, columns] = matrix.dims();
    let area = height.saturating_mul(width);
    if area == 0 || !columns.is_multiple_of(area) {
        return Err(Error::invalid("the number of columns", columns, format!("a multiple of {height} × {width}")));
    }
    Ok(matrix.reshape([channels, columns / area, height, width]).swap_dims(0, 1))
}

/// These rows of a batch. Burn's own `slice` silently shortens a range that runs past the end.
pub fn slice_rows<B: Backend, const D: usize>(
    batch: Tensor<B, D>,
    rows: std::ops::Range<usize>,
) -> Result<Tensor<B, D>> {
    match batch.dims()[0] {
        count if rows.start < rows.end && rows.end <= count => Ok(batch.narrow(0, rows.start, rows.len())),
        count => {
            Err(Error::invalid("the range of rows", format!("{rows:?}"), format!("not empty, and within 0..{count}")))
        }
    }
}
