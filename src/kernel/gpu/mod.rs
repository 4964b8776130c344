//! CubeCL kernels for f32 on the GPU backends, under Burn's fusion wrapper.
//!
//! The product saves a launch. Burn's fusion makes one launch of each other kernel's definition too, but
//! from a dozen or more queued operations, which cost the host more than the launch. Short chains, such as
//! the errors and the state's step, are left to it. The kernels take one number for all
//! layers of a stack, and leave layers with rates of their own to the portable forms.

mod elementwise;
mod fusion;
mod product;

use burn::prelude::*;

pub(super) use self::fusion::holds;
use self::fusion::launch;
use super::{Activated, Adam, Buffer, Descent, Kernels, Matrices, Moments, Nonlinearity, Onto, Portable, Product};

/// A data set may take this much of the device's memory.
const RESIDENT_BYTES: u64 = 2 << 30;
/// A grid of cubes has at most 65,535 along each side.
const LONGEST_SIDE: usize = 65_535 * product::SIDE;

pub(super) struct Gpu;

/// A kernel with its numbers.
#[derive(Clone, Copy, Debug)]
enum Kernel {
    Product {
        transposed: [bool; 2],
        scale: f32,
    },
    Activate(Nonlinearity),
    Advance(Nonlinearity),
    /// The rate, the penalty and the share to keep.
    Descend([f32; 3], Option<Adam>),
}

fn uniform(numbers: &[f64]) -> Option<f32> {
    numbers.iter().all(|&number| number == numbers[0]).then(|| numbers[0] as f32)
}

/// Launches a kernel whose outputs all have the shape `dims`.
fn run<B: Backend>(kernel: Kernel, inputs: Vec<Matrices<B>>, dims: [usize; 3], outputs: Vec<&mut Buffer<B>>) {
    let results = launch(kernel, inputs, dims, outputs.len());
    outputs.into_iter().zip(results).for_each(|(output, result)| output.set(result));
}

/// Giving a tensor up lets the device free it as soon as the kernel has run.
fn spend<B: Backend>(buffer: &mut Buffer<B>) -> Matrices<B> {
    buffer.take().expect("a buffer is written before it is updated")
}

impl<B: Backend> Kernels<B> for Gpu {
    fn prefers_stacks(&self) -> bool {
        true
    }

    fn resident_bytes(&self, device: &B::Device) -> u64 {
        // CUDA pads rows, to at most twice their length.
        (fusion::largest_buffer::<B>(device) / 2).min(RESIDENT_BYTES)
    }

    fn product(&self, out: &mut Buffer<B>, product: Product<'_, B>) {
        let ([left_layers, rows, depth], [right_layers, right_depth, columns]) =
            (product.left.dims(), product.right.dims());
        assert_eq!(depth, right_depth, "the factors of a product must agree");
        let dims = [left_layers.max(right_layers), rows, columns];
        let fits = rows.max(columns) <= LONGEST_SIDE && dims[0] <= 65_535;
        if let (None, Onto::Itself) = (uniform(product.scale), &product.onto) {
            let (mut term, scale) = (Buffer::default(), product.scale);
            self.product(&mut term, Product::new(product.left, product.right));
            return self.blend(out, 1.0, scale, term.get());
        }
        let Some(scale) = uniform(product.scale).filter(|_| fits) else { return Portable.product(out, product) };
        let onto = match product.onto {
            Onto::Zero => None,
            Onto::Itself => Some(spend(out)),
            Onto::Row(row) => Some(row.clone()),
        };
        let inputs = [product.left.tensor.clone(), product.right.tensor.clone()].into_iter().chain(onto).collect();
        run(
            Kernel::Product { transposed: [product.left.transposed, product.right.transposed], scale },
            inputs,
            dims,
            vec![out],
        );
    }

    fn activate(&self, out: &mut Activated<B>, f: Nonlinearity, z: &Matrices<B>) {
        run(Kernel::Activate(f), vec![z.clone()], z.dims(), vec![&mut out.value, &mut out.slope]);
    }

    fn advance(
        &self,
        z: &mut Buffer<B>,
        step: &Matrices<B>,
        f: Nonlinearity,
        activated: &mut Activated<B>,
        change: &mut Buffer<B>,
    ) {
        let inputs = vec![spend(z), step.clone(), spend(&mut activated.value)];
        run(Kernel::Advance(f), inputs, step.dims(), vec![z, &mut activated.value, &mut activated.slope, change]);
    }

    fn descend(&self, parameter: &mut Buffer<B>, moments: &mut Moments<B>, gradient: &Matrices<B>, descent: &Descent) {
        let [Some(rate), Some(penalty), Some(keep)] =
            [&descent.rate, &descent.penalty, &descent.keep].map(|all| uniform(all))
        else {
            return Portable.descend(parameter, moments, gradient, descent);
        };
        let mut outputs = vec![parameter];
        if descent.adam.is_some() {
            outputs.extend([&mut moments.first, &mut moments.second]);
        }
        let inputs = [gradient.clone()].into_iter().chain(outputs.iter_mut().map(|buffer| spend(buffer))).collect();
        run(Kernel::Descend([rate, penalty, keep], descent.adam), inputs, gradient.dims(), outputs);
    }
}
