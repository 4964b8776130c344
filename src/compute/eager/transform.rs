//! The definition of every [`Transform`], in Burn tensor operations.

use burn::prelude::*;

use super::images::{self, Images};
use crate::compute::{
    Buffer, Draw, Kernels, Matrix, NormPass, NormShape, Operand, Product, RandomKey, Shrinking, Transform,
};

/// The transform's outputs. They have a row for each sample, or one row.
pub(super) fn run<B: Backend>(
    kernels: &dyn Kernels<B>,
    transform: &Transform,
    inputs: &[Matrix<B>],
    key: &RandomKey,
) -> Vec<Matrix<B>> {
    let source = inputs[0].clone();
    let [rows, columns] = source.dims();
    let draw = |draw: Draw, bits: &dyn Fn(usize) -> u64| kernels.draw(draw, (0..rows).map(bits).collect(), &inputs[0]);
    match transform {
        Transform::Shrink(shape) => vec![resize(kernels, shape, source, false)],
        Transform::Spread(shape) => vec![resize(kernels, shape, source, true)],
        Transform::Pool(shape) => {
            let (pooled, switches) = images::pool(shape, source);
            [images::add_bias(pooled, inputs.get(1).cloned())].into_iter().chain(switches).map(as_rows).collect()
        }
        Transform::Unpool(shape) => vec![images::unpool(shape, source, inputs.get(1)).reshape([rows as isize, -1])],
        Transform::Drop(dropout) => vec![draw(dropout.mask(), &|row| key.bits(dropout.stream, row)) * source],
        Transform::Normal(number) if !key.hashes_noise => {
            let values = (0..rows).flat_map(|row| key.noise_sequence(*number, row).take(columns)).collect();
            vec![Tensor::from_data(TensorData::new(values, [rows, columns]), (&source.device(), source.dtype()))]
        }
        Transform::Normal(number) => vec![draw(Draw::Normal, &|row| key.noise_bits(*number, row))],
        Transform::Precise => vec![source * inputs[1].clone().exp()],
        Transform::Slack => vec![source.square() * inputs[1].clone().exp() * -0.5 + 0.5],
        Transform::Norm(shape, pass) => norm(shape, *pass, inputs).into_iter().map(as_rows).collect(),
        Transform::Weigh(weighing) => {
            let smooth = weighing.smooth(source);
            let weighed = inputs[2..].iter().cloned().fold(smooth.clone(), Tensor::mul);
            let mass = if weighing.is_exclusive { weighed.clone().sum_dim(1) } else { weighed.clone() - smooth + 1.0 };
            vec![weighed - inputs[1].clone() * mass]
        }
    }
}

fn as_rows<B: Backend>(images: Images<B>) -> Matrix<B> {
    images.flatten(1, 2)
}

/// Shrinks images, or with `back` spreads grids, by one matrix product along each axis.
fn resize<B: Backend>(kernels: &dyn Kernels<B>, shape: &Shrinking, source: Matrix<B>, back: bool) -> Matrix<B> {
    let rows = source.dims()[0];
    let (from, to) = if back { (shape.grid, shape.image) } else { (shape.image, shape.grid) };
    // Resizes each plane's lines along this axis, and transposes the plane. After both axes it is upright again.
    let along = |planes: Matrix<B>, axis: usize, lines: usize| -> Matrix<B> {
        let shares = TensorData::new(shape.shares(axis), [shape.image[axis], shape.grid[axis]]);
        let shares = Tensor::from_data(shares, (&planes.device(), planes.dtype()));
        let planes = planes.reshape([rows * shape.channels * lines, from[axis]]);
        let mut out = Buffer::default();
        let [left, right] =
            [(&planes, false), (&shares, back)].map(|(tensor, transposed)| Operand { tensor, transposed });
        kernels.product(&mut out, Product::new(left, right));
        out.into_tensor().reshape([rows * shape.channels, lines, to[axis]]).transpose().reshape([rows as isize, -1])
    };
    along(along(source, 1, from[0]), 0, to[1])
}

fn norm<B: Backend>(shape: &NormShape, pass: NormPass, inputs: &[Matrix<B>]) -> Vec<Images<B>> {
    // Reshapes to `[samples or 1, parts, values in a part]`.
    let cut = |values: Matrix<B>, parts: usize| {
        let [rows, columns] = values.dims();
        values.reshape([rows, parts, columns / parts])
    };
    let rows = inputs[0].dims()[0];
    let per_group = shape.channels / shape.groups;
    let by_group = |index: usize| cut(inputs[index].clone(), shape.groups);
    let by_channel = |index: usize| cut(inputs[index].clone(), shape.channels);
    let as_channels = |values: Images<B>| values.reshape([rows, shape.channels, shape.pixels]);
    let deviation = || (by_group(2) + shape.epsilon).sqrt();
    let normal = || (by_group(0) - by_group(1)) / deviation();
    match pass {
        NormPass::Measure => {
            let mean = by_group(0).mean_dim(2);
            vec![mean.clone(), (by_group(0) - mean).square().mean_dim(2)]
        }
        NormPass::Recentre => vec![by_group(1) + (by_group(0) - by_group(2)).square()],
        NormPass::Apply => vec![images::add_bias(as_channels(normal()) * by_channel(3), inputs.get(4).cloned())],
        NormPass::Project => vec![by_channel(3).sum_dim(2), (by_channel(3) * as_channels(normal())).sum_dim(2)],
        NormPass::Back => {
            let mut gained = (by_channel(3) * by_channel(4)).reshape([rows, shape.groups, per_group * shape.pixels]);
            if inputs.len() > 5 {
                let mean = |sums: usize| {
                    cut(inputs[sums].clone() * inputs[4].clone(), shape.groups).mean_dim(2) / shape.pixels as f64
                };
                gained = gained - mean(5) - normal() * mean(6);
            }
            vec![gained / deviation()]
        }
    }
}
