//! Images with their channels last and a border of zeros, which is how a convolution's products read them.

use pulp::Simd;

use crate::{
    compute::cpu::{simd::out_of_line, transpose::transpose},
    support::error::size_of_shape,
};

/// The geometry of a padded image. Several lie one after another in a buffer.
#[derive(Clone, Copy)]
pub struct PaddedImage {
    /// `[channels, height, width]` of an image.
    pub image: [usize; 3],
    /// The row and the column at which the image starts within the border.
    pub corner: [usize; 2],
    /// The height and width with the border.
    pub sides: [usize; 2],
    /// The number of values for each pixel, which is at least the number of channels.
    pub depth: usize,
}

impl PaddedImage {
    /// The values that one image takes.
    pub fn size(&self) -> usize {
        size_of_shape(&[self.sides[0], self.sides[1], self.depth])
    }

    /// Where a pixel starts, counted with the border.
    #[inline(always)]
    pub fn at(&self, sample: usize, [y, x]: [usize; 2]) -> usize {
        ((sample * self.sides[0] + y) * self.sides[1] + x) * self.depth
    }

    /// Whether [`load`](Self::load) leaves part of the buffer unwritten.
    pub fn has_border(&self) -> bool {
        self.sides != self.image[1..]
    }

    /// How many runs of neighbouring pixels an image has, and their length.
    fn runs(&self) -> [usize; 2] {
        let [_, height, width] = self.image;
        if self.sides[1] == width { [1, height * width] } else { [height, width] }
    }

    /// Copies images that have their channels first into the buffer.
    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S, padded: &mut [f32], images: &[f32]) {
        let [count, length] = self.runs();
        let [top, left] = self.corner;
        out_of_line(
            simd,
            #[inline(always)]
            || {
                for (sample, image) in images.chunks_exact(self.image[0] * count * length).enumerate() {
                    for run in 0..count {
                        let line = &mut padded[self.at(sample, [top + run, left])..];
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

    /// The inverse of [`load`](Self::load).
    #[inline(always)]
    pub fn store<S: Simd>(&self, simd: S, images: &mut [f32], padded: &[f32]) {
        let [count, length] = self.runs();
        let [top, left] = self.corner;
        out_of_line(
            simd,
            #[inline(always)]
            || {
                for (sample, image) in images.chunks_exact_mut(self.image[0] * count * length).enumerate() {
                    for run in 0..count {
                        let line = &padded[self.at(sample, [top + run, left])..];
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
