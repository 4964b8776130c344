//! Convolutions with Burn's layout of the weights, and max pooling with Burn's indices.

use super::{map::copy, strided::Strided};
use crate::compute::{
    Convolution, ConvolutionPass, Floats, PoolShape,
    cpu::{
        blocks::Workspace,
        convolve::{Call, Workers},
        crew::{self, CHEAP},
        pool,
    },
};

struct Crew;

impl Workers for Crew {
    fn count(&self) -> usize {
        rayon::current_num_threads()
    }

    fn run(&mut self, pieces: usize, work: &(dyn Fn(usize, &mut Workspace) + Sync)) {
        crew::run(pieces, work);
    }
}

fn transpose(values: &[f32], [rows, columns]: [usize; 2]) -> Floats {
    copy(&Strided { values, shape: vec![columns, rows], strides: vec![1, columns] })
}

/// One pass of a bare convolution whose weights, and their gradient, are `[channels, patch]`.
pub fn convolve(
    shape: Convolution,
    pass: ConvolutionPass,
    batch: usize,
    [first, second]: [&[f32]; 2],
    bias: &[f32],
) -> Floats {
    let weights = (pass != ConvolutionPass::WeightGradient).then(|| transpose(second, [shape.channels, shape.patch()]));
    let call = Call { shape, pass, batch, operands: [first, weights.as_deref().unwrap_or(second)], scale: 1.0, bias };
    let mut out = Floats::new(call.sizes()[2]);
    call.run(&mut Crew, &mut out, &mut Floats::new(call.shared_size()));
    if weights.is_some() { out } else { transpose(&out, [shape.patch(), shape.channels]) }
}

/// The pooled images, and for each of their values its index in its plane, as the bits of an i32.
pub fn max_pool(shape: &PoolShape, batch: usize, images: &[f32], needs_indices: bool) -> [Floats; 2] {
    let ([height, width], [down, across]) = (shape.image, shape.places());
    let [mut out, mut indices] = [(); 2].map(|()| Floats::new(batch * shape.channels * down * across));
    let size = shape.channels * height * width;
    crew::chunks(batch, images.len() / CHEAP, (&mut out, &mut indices), &|sample, out, switches| {
        pool::pool(shape, out, switches, &images[sample * size..][..size]);
        if needs_indices {
            pool::switches_to_indices(shape, switches);
        }
    });
    [out, indices]
}

/// Adds each value of `error` to the pixel of its plane that its index names.
pub fn unpool(planes: usize, pixels: usize, error: &[f32], indices: &[i32]) -> Floats {
    let mut out = Floats::new(planes * pixels);
    let places = error.len() / planes;
    crew::chunks::<()>(planes, out.len() / CHEAP, (&mut out, &mut []), &|plane, out, _| {
        out.fill(0.0);
        for (error, &index) in error[plane * places..][..places].iter().zip(&indices[plane * places..]) {
            // Flex gives −1 to a window that lies in the padding.
            if let Some(pixel) = out.get_mut(index as usize) {
                *pixel += error;
            }
        }
    });
    out
}
