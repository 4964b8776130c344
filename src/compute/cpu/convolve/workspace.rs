//! One thread's work on a few samples of a convolution, which never leave its cache.

use std::ops::Range;

use pulp::Simd;

use super::{
    direct,
    layout::{Layout, Side},
    winograd,
};
use crate::compute::cpu::{pointer::MatrixPtr, prefetcher::Prefetcher};

/// A thread's scratch, split up for a convolution. Each array is indexed by [`Side`].
pub struct ImageWorkspace<'a, S> {
    simd: S,
    layout: &'a Layout,
    /// The padded images.
    padded: [&'a mut [f32]; 2],
    /// The transformed tiles of Winograd's method.
    planes: [&'a mut [f32]; 2],
}

impl<'a, S: Simd> ImageWorkspace<'a, S> {
    /// The padded images of the sides that will be `loaded` get their border of zeros.
    #[inline(always)]
    pub fn new(simd: S, layout: &'a Layout, mut scratch: &'a mut [f32], loaded: &[Side]) -> Self {
        let [[input, input_planes], [output, output_planes]] = [Side::Input, Side::Output].map(|side| {
            layout.scratch_sizes(side).map(|size| scratch.split_off_mut(..size).expect("the scratch was allocated"))
        });
        let padded = [input, output];
        for &side in loaded.iter().filter(|&&side| layout.padded[side as usize].has_border()) {
            padded[side as usize].fill(0.0);
        }
        Self { simd, layout, padded, planes: [input_planes, output_planes] }
    }

    /// Convolves `images` if they are `from` the input side, and else applies the transposed convolution. The `next`
    /// images are prefetched meanwhile.
    #[inline(always)]
    pub fn convolve(&mut self, from: Side, out: &mut [f32], [images, next]: [&[f32]; 2], weights: &[f32]) {
        let Self { simd, layout, .. } = *self;
        let to = from.other();
        let rows = self.rows(from, images);
        let [source, target] = [from as usize, to as usize];
        let planes = if layout.is_winograd || to == Side::Input { layout.planes } else { layout.shape.groups };
        let prefetcher = &mut prefetcher([out, next], rows * planes * layout.widths[target].div_ceil(S::F32_LANES));
        layout.padded[source].load(simd, self.padded[source], images);
        // Patches overlap on the input side, so their results are added up.
        if to == Side::Input {
            self.padded[target].fill(0.0);
        }
        for rows in self.batches(rows) {
            if layout.is_winograd {
                winograd::gather(simd, layout, from, rows.clone(), self.planes[source], self.padded[source]);
                let planes = self.planes.get_disjoint_mut([source, target]).expect("the two sides differ");
                winograd::convolve(simd, layout, from, rows.len(), planes.map(|side| &mut **side), weights, prefetcher);
                winograd::scatter(simd, layout, to, rows, self.padded[target], self.planes[target]);
            } else {
                let padded = self.padded.each_mut().map(|side| &mut **side);
                direct::convolve(simd, layout, from, rows, padded, weights, prefetcher);
            }
        }
        layout.padded[target].store(simd, out, self.padded[target]);
    }

    /// Writes these samples' share of the weights' gradient to `sums`, or `adds` it. `images` are those of the two
    /// sides, and the `next` ones are prefetched meanwhile.
    #[inline(always)]
    pub fn correlate(&mut self, sums: &mut [f32], mut adds: bool, images: [&[f32]; 2], next: [&[f32]; 2]) {
        let Self { simd, layout, .. } = *self;
        let rows = self.rows(Side::Input, images[0]);
        let vectors = layout.planes * layout.widths[0] * layout.widths[1].div_ceil(S::F32_LANES);
        let prefetcher = &mut prefetcher(next, rows.div_ceil(layout.rows) * vectors);
        for ((geometry, padded), images) in layout.padded.iter().zip(&mut self.padded).zip(images) {
            geometry.load(simd, padded, images);
        }
        for rows in self.batches(rows) {
            if layout.is_winograd {
                for side in [Side::Input, Side::Output] {
                    let index = side as usize;
                    winograd::gather(simd, layout, side, rows.clone(), self.planes[index], self.padded[index]);
                }
                winograd::correlate(simd, layout, rows.len(), [self.planes[0], self.planes[1]], sums, adds, prefetcher);
            } else {
                direct::correlate(simd, layout, rows, [self.padded[0], self.padded[1]], sums, adds, prefetcher);
            }
            adds = true;
        }
    }

    /// The number of rows that these images of one side give the products.
    fn rows(&self, side: Side, images: &[f32]) -> usize {
        images.len() / self.layout.shape.widths()[side as usize] * self.layout.grid[0] * self.layout.grid[1]
    }

    /// Splits rows into the ranges that are multiplied at once.
    fn batches(&self, rows: usize) -> impl Iterator<Item = Range<usize>> + use<S> {
        let step = self.layout.rows;
        (0..rows).step_by(step).map(move |first| first..rows.min(first + step))
    }
}

/// A prefetcher that fetches these images over this many ticks.
fn prefetcher(images: [&[f32]; 2], ticks: usize) -> Prefetcher {
    let mut prefetcher = Prefetcher::default();
    for images in images {
        prefetcher.push(MatrixPtr::new(images, 0), [1, images.len()]);
    }
    prefetcher.spread_over(ticks);
    prefetcher
}
