//! The definition of every [`Transform`], in Burn tensor operations.

use burn::prelude::*;

use super::images;
use crate::compute::{
    Buffer, Kernels, Matrices, NormPass, NormShape, Operand, Product, RandomKey, Shrinking, Transform,
};

/// The transform's outputs. Their values are in row-major order, but the caller must reshape them to their slots.
pub(super) fn run<B: Backend>(
    kernels: &dyn Kernels<B>,
    transform: &Transform,
    inputs: &[Matrices<B>],
    key: &RandomKey,
) -> Vec<Matrices<B>> {
    let source = inputs[0].clone();
    let [_, rows, columns] = source.dims();
    let upload = |values: Vec<f32>| -> Matrices<B> {
        Tensor::from_data(TensorData::new(values, [1, rows, columns]), (&inputs[0].device(), inputs[0].dtype()))
    };
    match transform {
        Transform::Shrink(shape) => vec![resize(kernels, shape, source, false)],
        Transform::Spread(shape) => vec![resize(kernels, shape, source, true)],
        Transform::Pool(shape) => {
            let (pooled, switches) = images::pool(shape, source);
            [images::add_bias(pooled, inputs.get(1).cloned())].into_iter().chain(switches).collect()
        }
        Transform::Unpool(shape) => vec![images::unpool(shape, source, inputs.get(1))],
        Transform::Drop(dropout) => {
            vec![upload((0..rows).flat_map(|row| (0..columns).map(dropout.mask(key, row))).collect()) * source]
        }
        Transform::Normal(number) => {
            vec![upload((0..rows).flat_map(|row| key.normal(*number, row).take(columns)).collect())]
        }
        Transform::Precise => vec![source * inputs[1].clone().exp()],
        Transform::Slack => vec![source.square() * inputs[1].clone().exp() * -0.5 + 0.5],
        Transform::Norm(shape, pass) => norm(shape, *pass, inputs),
        Transform::Weigh(weighing) => {
            let smooth = weighing.smooth(source);
            let weighed = inputs[2..].iter().cloned().fold(smooth.clone(), Tensor::mul);
            let mass = if weighing.is_exclusive { weighed.clone().sum_dim(2) } else { weighed.clone() - smooth + 1.0 };
            vec![weighed - inputs[1].clone() * mass]
        }
    }
}

/// Shrinks images, or with `back` spreads grids, by one matrix product along each axis.
fn resize<B: Backend>(kernels: &dyn Kernels<B>, shape: &Shrinking, source: Matrices<B>, back: bool) -> Matrices<B> {
    let [down, across] = [0, 1].map(|axis| {
        let shares = TensorData::new(shape.shares(axis), [1, shape.image[axis], shape.grid[axis]]);
        Tensor::from_data(shares, (&source.device(), source.dtype()))
    });
    let [height, width] = if back { shape.grid } else { shape.image };
    let planes = source.dims()[1] * shape.channels;
    let times = |left: Operand<'_, B>, right: Operand<'_, B>| {
        let mut out = Buffer::default();
        kernels.product(&mut out, Product::new(left, right));
        out.into_tensor()
    };
    let lines = source.reshape([1, planes * height, width]);
    let lines = times(Operand::of(&lines), Operand { tensor: &across, transposed: back });
    let planes = lines.reshape([planes as isize, height as isize, -1]);
    times(Operand { tensor: &down, transposed: !back }, Operand::of(&planes))
}

fn norm<B: Backend>(shape: &NormShape, pass: NormPass, inputs: &[Matrices<B>]) -> Vec<Matrices<B>> {
    // Reshapes to `[samples or 1, parts, values in a part]`.
    let cut = |values: Matrices<B>, parts: usize| {
        let [_, rows, columns] = values.dims();
        values.reshape([rows, parts, columns / parts])
    };
    let rows = inputs[0].dims()[1];
    let per_group = shape.channels / shape.groups;
    let by_group = |index: usize| cut(inputs[index].clone(), shape.groups);
    let by_channel = |index: usize| cut(inputs[index].clone(), shape.channels);
    let as_channels = |values: Matrices<B>| values.reshape([rows, shape.channels, shape.pixels]);
    let deviation = || (by_group(2) + shape.epsilon).sqrt();
    let normal = || (by_group(0) - by_group(1)) / deviation();
    match pass {
        NormPass::Measure => {
            let mean = by_group(0).mean_dim(2);
            vec![mean.clone(), (by_group(0) - mean).square().mean_dim(2)]
        }
        NormPass::Recentre => vec![inputs[1].clone() + (inputs[0].clone() - inputs[2].clone()).square()],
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
