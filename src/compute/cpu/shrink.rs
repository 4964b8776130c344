//! Averaging one sample down to a grid, and the transpose of that.
//!
//! Images are taken in strips of one vector's width, whose lines are added or filled whole.

use std::ops::Range;

use super::simd::widest;
use crate::compute::Shrinking;

const STRIP: usize = 16;

/// A cell of the grid, the columns of a strip that it covers, and their share in it.
type Cover = (usize, Range<usize>, f32);

/// Calls `visit` for each strip of each row of cells, with the index at which each of the strip's lines starts in an
/// image, and with the cells that the strip overlaps.
#[inline(always)]
fn strips(shape: &Shrinking, mut visit: impl FnMut(std::iter::StepBy<Range<usize>>, &[Cover])) {
    let width = shape.image[1];
    let mut covers = [const { (0, 0..0, 0.0) }; STRIP + 2];
    for left in (0..width).step_by(STRIP) {
        let right = width.min(left + STRIP);
        for y in 0..shape.grid[0] {
            let lines = shape.lines(0, y);
            let cells = left * shape.grid[1] / width..(right * shape.grid[1]).div_ceil(width);
            for (cover, x) in covers.iter_mut().zip(cells.clone()) {
                let columns = shape.lines(1, x);
                let covered = columns.start.clamp(left, right) - left..columns.end.clamp(left, right) - left;
                *cover = (y * shape.grid[1] + x, covered, shape.share(lines.len() * columns.len()) as f32);
            }
            visit((lines.start * width + left..lines.end * width).step_by(width), &covers[..cells.len()]);
        }
    }
}

#[inline(always)]
fn add(sums: &mut [f32], values: &[f32]) {
    match (sums.first_chunk_mut::<STRIP>(), values.first_chunk::<STRIP>()) {
        (Some(sums), Some(values)) => *sums = std::array::from_fn(|lane| sums[lane] + values[lane]),
        _ => sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value),
    }
}

pub fn shrink(shape: &Shrinking, grids: &mut [f32], images: &[f32]) {
    grids.fill(0.0);
    widest(
        #[inline(always)]
        || {
            strips(
                shape,
                #[inline(always)]
                |lines, covers| {
                    for (plane, grid) in grids.chunks_exact_mut(shape.cells()).enumerate() {
                        // What lies beyond the strip's end is added too, and never read.
                        let image = &images[plane * shape.pixels()..];
                        let mut sums = [0.0; STRIP];
                        lines.clone().for_each(|start| add(&mut sums, &image[start..]));
                        for (cell, columns, share) in covers {
                            grid[*cell] += share * sums[columns.clone()].iter().sum::<f32>();
                        }
                    }
                },
            )
        },
    );
}

pub fn spread(shape: &Shrinking, images: &mut [f32], grids: &[f32]) {
    images.fill(0.0);
    widest(
        #[inline(always)]
        || {
            strips(
                shape,
                #[inline(always)]
                |lines, covers| {
                    let mut masks = [[0.0; STRIP]; STRIP + 2];
                    masks
                        .iter_mut()
                        .zip(covers)
                        .for_each(|(mask, (_, columns, share))| mask[columns.clone()].fill(*share));
                    for (plane, grid) in grids.chunks_exact(shape.cells()).enumerate() {
                        // Beyond the strip's end, zeros are added.
                        let image = &mut images[plane * shape.pixels()..];
                        let mut line = [0.0f32; STRIP];
                        for (mask, (cell, ..)) in masks.iter().zip(covers) {
                            line = std::array::from_fn(|lane| line[lane] + mask[lane] * grid[*cell]);
                        }
                        lines.clone().for_each(|start| add(&mut image[start..], &line));
                    }
                },
            )
        },
    );
}
