//! One thread's work on a few samples of a convolution, which never leave its cache.

use std::ops::Range;

use pulp::Simd;

use super::{
    direct,
    layout::{Layout, Side},
    winograd,
};
use crate::compute::cpu::{ahead::Ahead, area::Area};

/// Each array is indexed by [`Side`].
pub struct Bench<'a, S> {
    simd: S,
    layout: &'a Layout,
    canvases: [&'a mut [f32]; 2],
    planes: [&'a mut [f32]; 2],
}

impl<'a, S: Simd> Bench<'a, S> {
    /// The canvases of the sides that will be `loaded` get their border of zeros.
    #[inline(always)]
    pub fn new(simd: S, layout: &'a Layout, mut scratch: &'a mut [f32], loaded: &[Side]) -> Self {
        let [[input, input_planes], [output, output_planes]] = [Side::Input, Side::Output]
            .map(|side| layout.room(side).map(|size| scratch.split_off_mut(..size).expect("it was prepared")));
        let canvases = [input, output];
        for &side in loaded.iter().filter(|&&side| layout.canvases[side as usize].has_border()) {
            canvases[side as usize].fill(0.0);
        }
        Self { simd, layout, canvases, planes: [input_planes, output_planes] }
    }

    /// Takes images from one side to the other: the convolution, or its transpose. The `next` ones are fetched meanwhile.
    #[inline(always)]
    pub fn carry(&mut self, from: Side, out: &mut [f32], [images, next]: [&[f32]; 2], weights: &[f32]) {
        let (simd, layout, to, rows) = (self.simd, self.layout, from.other(), self.rows(from, images));
        let [source, target] = [from as usize, to as usize];
        let planes = if layout.is_winograd || to == Side::Input { layout.planes } else { layout.shape.groups };
        let mut ahead = fetching([out, next], rows * planes * layout.widths[target].div_ceil(S::F32_LANES));
        layout.canvases[source].load(simd, self.canvases[source], images);
        if to == Side::Input {
            self.canvases[0].fill(0.0);
        }
        for rows in self.batches(rows) {
            if layout.is_winograd {
                winograd::gather(simd, layout, from, rows.clone(), self.planes[source], self.canvases[source]);
                let planes = self.planes.get_disjoint_mut([source, target]).expect("they differ").map(|own| &mut **own);
                winograd::carry(simd, layout, from, rows.len(), planes, weights, &mut ahead);
                winograd::scatter(simd, layout, to, rows, self.canvases[target], self.planes[target]);
            } else {
                direct::carry(
                    simd,
                    layout,
                    from,
                    rows,
                    self.canvases.each_mut().map(|own| &mut **own),
                    weights,
                    &mut ahead,
                );
            }
        }
        layout.canvases[target].store(simd, out, self.canvases[target]);
    }

    /// Writes these samples' share of the weights' gradient to `sums`, or `adds` it.
    #[inline(always)]
    pub fn correlate(&mut self, sums: &mut [f32], mut adds: bool, images: [&[f32]; 2], next: [&[f32]; 2]) {
        let (simd, layout, rows) = (self.simd, self.layout, self.rows(Side::Input, images[0]));
        let vectors = layout.planes * layout.widths[0] * layout.widths[1].div_ceil(S::F32_LANES);
        let mut ahead = fetching(next, rows.div_ceil(layout.rows) * vectors);
        for ((canvas, values), images) in layout.canvases.iter().zip(&mut self.canvases).zip(images) {
            canvas.load(simd, values, images);
        }
        for rows in self.batches(rows) {
            if layout.is_winograd {
                for side in [Side::Input, Side::Output] {
                    winograd::gather(
                        simd,
                        layout,
                        side,
                        rows.clone(),
                        self.planes[side as usize],
                        self.canvases[side as usize],
                    );
                }
                winograd::correlate(simd, layout, rows.len(), [self.planes[0], self.planes[1]], sums, adds, &mut ahead);
            } else {
                direct::correlate(simd, layout, rows, [self.canvases[0], self.canvases[1]], sums, adds, &mut ahead);
            }
            adds = true;
        }
    }

    fn rows(&self, side: Side, images: &[f32]) -> usize {
        images.len() / self.layout.shape.widths()[side as usize] * self.layout.grid[0] * self.layout.grid[1]
    }

    fn batches(&self, rows: usize) -> impl Iterator<Item = Range<usize>> + use<S> {
        let step = self.layout.rows;
        (0..rows).step_by(step).map(move |first| first..rows.min(first + step))
    }
}

fn fetching(images: [&[f32]; 2], ticks: usize) -> Ahead {
    let mut ahead = Ahead::default();
    images
        .into_iter()
        .filter(|images| !images.is_empty())
        .for_each(|images| ahead.push(Area::of(images, 0), [1, images.len()]));
    ahead.pace(ticks);
    ahead
}
