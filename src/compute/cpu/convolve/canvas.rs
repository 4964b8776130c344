//! A few images with their channels last and a border, as the products' rows are cut from them.

use pulp::Simd;

use crate::{
    compute::cpu::{transpose::transpose, wide::apart},
    support::error::size_of_shape,
};

#[derive(Clone, Copy)]
pub struct Canvas {
    /// `[channels, height, width]` of an image.
    pub image: [usize; 3],
    /// Where the image starts.
    pub corner: [usize; 2],
    /// The height and width with the border.
    pub sides: [usize; 2],
    /// The values that a pixel takes.
    pub depth: usize,
}

impl Canvas {
    /// The values that one image takes.
    pub fn size(&self) -> usize {
        size_of_shape(&[self.sides[0], self.sides[1], self.depth])
    }

    /// Where a pixel starts, counted with the border.
    #[inline(always)]
    pub fn at(&self, sample: usize, [y, x]: [usize; 2]) -> usize {
        ((sample * self.sides[0] + y) * self.sides[1] + x) * self.depth
    }

    /// Whether [`load`](Self::load) leaves part of it as it was.
    pub fn has_border(&self) -> bool {
        self.sides != self.image[1..]
    }

    /// How many runs of neighbouring pixels an image has, and their length.
    fn runs(&self) -> [usize; 2] {
        let [_, height, width] = self.image;
        if self.sides[1] == width { [1, height * width] } else { [height, width] }
    }

    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S, canvas: &mut [f32], images: &[f32]) {
        let ([count, length], [top, left]) = (self.runs(), self.corner);
        apart(
            simd,
            #[inline(always)]
            || {
                for (sample, image) in images.chunks_exact(self.image[0] * count * length).enumerate() {
                    for run in 0..count {
                        let line = &mut canvas[self.at(sample, [top + run, left])..];
                        transpose::<S>(
                            line,
                            self.depth,
                            &image[run * length..],
                            count * length,
                            [self.image[0], length],
                        );
                    }
                }
            },
        )
    }

    #[inline(always)]
    pub fn store<S: Simd>(&self, simd: S, images: &mut [f32], canvas: &[f32]) {
        let ([count, length], [top, left]) = (self.runs(), self.corner);
        apart(
            simd,
            #[inline(always)]
            || {
                for (sample, image) in images.chunks_exact_mut(self.image[0] * count * length).enumerate() {
                    for run in 0..count {
                        let line = &canvas[self.at(sample, [top + run, left])..];
                        transpose::<S>(
                            &mut image[run * length..],
                            count * length,
                            line,
                            self.depth,
                            [length, self.image[0]],
                        );
                    }
                }
            },
        )
    }
}
