//! [`Kernels`] for f32 on the GPU backends.
//!
//! The product saves a launch. Burn's fusion makes one launch of each other kernel's definition too, but
//! from a dozen or more queued operations, which cost the host more than the launch.

use burn::prelude::*;

use super::{
    convolve::Geometry,
    elementwise::ElementwiseKernel,
    fusion::{self, Kernel, launch},
    tile::{GRID, SIDE},
};
use crate::compute::{
    Activated, Buffer, ConvolutionPass, Descent, Draw, Kernels, Matrix, Moments, Nonlinearity, Onto, Portable, Product,
    ScaledConvolution,
};

/// A data set may take this many bytes of the device's memory.
const RESIDENT_BYTES: u64 = 2 << 30;
const LONGEST_SIDE: usize = GRID * SIDE;

pub(in crate::compute) struct GpuKernels;

/// Launches a kernel whose outputs all have the shape `dims`.
fn run<B: Backend>(kernel: Kernel, inputs: Vec<Matrix<B>>, dims: [usize; 2], outputs: Vec<&mut Buffer<B>>) {
    let results = launch(kernel, inputs, dims, outputs.len());
    outputs.into_iter().zip(results).for_each(|(output, result)| output.set(result));
}

/// Takes the tensor out of a buffer, so that the device can free it as soon as the kernel has run.
fn take_input<B: Backend>(buffer: &mut Buffer<B>) -> Matrix<B> {
    buffer.take().expect("a buffer is written before it is updated")
}

impl<B: Backend> Kernels<B> for GpuKernels {
    fn resident_bytes(&self, device: &B::Device) -> u64 {
        // CUDA pads rows, to at most twice their length.
        (fusion::largest_buffer::<B>(device) / 2).min(RESIDENT_BYTES)
    }

    fn largest_buffer(&self, device: &B::Device) -> u64 {
        fusion::largest_buffer::<B>(device)
    }

    fn product(&self, out: &mut Buffer<B>, product: Product<'_, B>) {
        let ([rows, depth], [right_depth, columns]) = (product.left.dims(), product.right.dims());
        assert_eq!(depth, right_depth, "the factors of a product must agree");
        if rows.max(columns) > LONGEST_SIDE {
            return Portable.product(out, product);
        }
        let onto = match product.onto {
            Onto::Zero => None,
            Onto::Itself => Some(take_input(out)),
            Onto::Row(row) => Some(row.clone()),
        };
        let inputs = [product.left.tensor.clone(), product.right.tensor.clone()].into_iter().chain(onto).collect();
        let transposed = [product.left.transposed, product.right.transposed];
        run(Kernel::Product { transposed, scale: product.scale as f32 }, inputs, [rows, columns], vec![out]);
    }

    fn convolve(
        &self,
        how: &ScaledConvolution,
        scale: f64,
        operands: &[Matrix<B>; 2],
        bias: Option<&Matrix<B>>,
    ) -> Option<Matrix<B>> {
        (how.shape.groups == 1).then(|| {
            let geometry = Geometry::new(how.pass, &how.shape);
            let (inputs, dims) = (operands.iter().chain(bias).cloned().collect(), geometry.dims(operands[0].dims()[0]));
            let result = launch(Kernel::Convolve { geometry, scale: scale as f32 }, inputs, dims, 1).remove(0);
            match how.pass {
                ConvolutionPass::WeightGradient => result.sum_dim(0).reshape([how.shape.patch(), how.shape.channels]),
                _ => result,
            }
        })
    }

    fn draw(&self, draw: Draw, bits: Vec<u64>, like: &Matrix<B>) -> Matrix<B> {
        launch(Kernel::Draw(draw, bits), vec![like.clone()], like.dims(), 1).remove(0)
    }

    fn activate(&self, out: &mut Activated<B>, f: Nonlinearity, z: &Matrix<B>) {
        run(
            Kernel::Elementwise(ElementwiseKernel::Activate(f)),
            vec![z.clone()],
            z.dims(),
            vec![&mut out.value, &mut out.slope],
        );
    }

    fn descend(&self, parameter: &mut Buffer<B>, moments: &mut Moments<B>, gradient: &Matrix<B>, descent: &Descent) {
        let mut outputs = vec![parameter];
        if descent.adam.is_some() {
            outputs.extend([&mut moments.first, &mut moments.second]);
        }
        let inputs =
            [gradient.clone()].into_iter().chain(outputs.iter_mut().map(|buffer| take_input(buffer))).collect();
        run(Kernel::Elementwise(ElementwiseKernel::Descend(*descent)), inputs, gradient.dims(), outputs);
    }
}
