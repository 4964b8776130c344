//! The definition of convolution and pooling, in Burn's own operations. Images come and go with a row for each sample.

use burn::{
    prelude::*,
    tensor::{
        IndexingUpdateOp, TensorPrimitive,
        module::{avg_pool2d, conv2d, max_pool2d_with_indices},
        ops::{ConvOptions, FloatTensor},
    },
};

use crate::compute::{Convolution, ConvolutionPass, Matrix, PoolShape, Pooling, Window};

/// `[samples, channels, pixels]`
pub(super) type Images<B> = Tensor<B, 3>;

/// Adds a row with one value for each channel to images.
pub(in crate::compute) fn add_bias<B: Backend>(images: Images<B>, bias: Option<Matrix<B>>) -> Images<B> {
    match bias {
        Some(bias) => images + bias.unsqueeze_dim(2),
        None => images,
    }
}

fn primitive<B: Backend>(tensor: Tensor<B, 4>) -> FloatTensor<B> {
    tensor.into_primitive().tensor()
}

/// One pass of a convolution. It gives images, or the weights' gradient as `[1, patch, channels]`.
pub(in crate::compute) fn convolve<B: Backend>(
    pass: ConvolutionPass,
    shape: &Convolution,
    [first, second]: [Matrix<B>; 2],
) -> Images<B> {
    if shape.is_grouped_product() {
        return grouped_product(pass, shape.groups, [first, second]);
    }
    let (rows, device, dtype) = (first.dims()[0], first.device(), first.dtype());
    let [channels, height, width] = shape.input;
    let [down, across] = shape.unpooled();
    let Window { size, stride, padding } = shape.window;
    let inputs = [rows, channels, height, width];
    let outputs = [rows, shape.channels, down, across];
    let weights = [shape.channels, channels / shape.groups, size[0], size[1]];
    let options = ConvOptions::new(stride, padding, shape.dilation, shape.groups);
    // Burn takes a whole tensor where it needs only the shape.
    let like = |dims: [usize; 4]| primitive(Tensor::<B, 4>::empty(dims, (&device, dtype)));
    let tensor = |gradient: FloatTensor<B>| Tensor::<B, 4>::from_primitive(TensorPrimitive::Float(gradient));
    // On a GPU, Burn 0.21 misreads a transposed row as filters. It has the order of a column anyway.
    let by_filter = |values: Matrix<B>| if shape.patch() == 1 { values } else { values.transpose() }.reshape(weights);
    match pass {
        ConvolutionPass::Forward => conv2d(first.reshape(inputs), by_filter(second), None, options).flatten(2, 3),
        ConvolutionPass::InputGradient => {
            // Burn 0.21's GPU kernel skips a window that is shorter than its stride, so zeros lengthen it.
            let dilation = shape.dilation;
            let long = [0, 1].map(|axis| size[axis].max(stride[axis].div_ceil(dilation[axis])));
            let reach = |axis: usize| (outputs[2 + axis] - 1) * stride[axis] + (long[axis] - 1) * dilation[axis] + 1;
            let sides = [0, 1].map(|axis| inputs[2 + axis].max(reach(axis).saturating_sub(2 * padding[axis])));
            let mut weight = by_filter(second);
            if long != size {
                let zeros = Tensor::zeros([weights[0], weights[1], long[0], long[1]], (&device, dtype));
                weight = zeros.slice_assign(s![.., .., ..size[0], ..size[1]], weight);
            }
            let error = primitive(first.reshape(outputs));
            let image = like([rows, channels, sides[0], sides[1]]);
            let gradient = tensor(B::conv2d_x_backward(image, primitive(weight), error, options));
            if sides == [height, width] { gradient } else { gradient.slice(s![.., .., ..height, ..width]) }
                .flatten(2, 3)
        }
        ConvolutionPass::WeightGradient => {
            let (input, error) = (primitive(first.reshape(inputs)), primitive(second.reshape(outputs)));
            let gradient = tensor(B::conv2d_weight_backward(input, like(weights), error, options));
            gradient.reshape([1, shape.channels, shape.patch()]).transpose()
        }
    }
}

/// [`convolve`] as one batched product, which Burn runs far faster than a convolution of single pixels.
fn grouped_product<B: Backend>(pass: ConvolutionPass, groups: usize, operands: [Matrix<B>; 2]) -> Images<B> {
    let [first, second] = operands.map(|operand| {
        let [rows, columns] = operand.dims();
        operand.reshape([rows, groups, columns / groups]).swap_dims(0, 1)
    });
    let joined = |products: Tensor<B, 3>| products.swap_dims(0, 1).flatten::<2>(1, 2);
    match pass {
        ConvolutionPass::Forward => joined(first.matmul(second)).unsqueeze_dim(2),
        ConvolutionPass::InputGradient => joined(first.matmul(second.transpose())).unsqueeze_dim(2),
        ConvolutionPass::WeightGradient => joined(first.transpose().matmul(second)).unsqueeze(),
    }
}

/// The row and the column of the image at which each window starts, both as `[1, 1, places]`.
fn corners<B: Backend>(shape: &PoolShape, device: &B::Device) -> [Tensor<B, 3, Int>; 2] {
    let Window { stride, padding, .. } = *shape.pooling.window();
    let [down, across] = shape.places();
    let places = Tensor::<B, 1, Int>::arange(0..(down * across) as i64, device).unsqueeze::<3>();
    let [line, column] = divide(places, across);
    [line * stride[0] as i64 - padding[0] as i64, column * stride[1] as i64 - padding[1] as i64]
}

/// The quotient and the remainder.
fn divide<B: Backend>(values: Tensor<B, 3, Int>, by: usize) -> [Tensor<B, 3, Int>; 2] {
    let quotient = values.clone().div_scalar(by as i64);
    [quotient.clone(), values - quotient * by as i64]
}

/// The pooled images, and the switches of max pooling.
pub(super) fn pool<B: Backend>(shape: &PoolShape, images: Matrix<B>) -> (Images<B>, Option<Images<B>>) {
    let Window { size, stride, padding } = *shape.pooling.window();
    let [height, width] = shape.image;
    let (rows, dtype) = (images.dims()[0], images.dtype());
    let images = images.reshape([rows, shape.channels, height, width]);
    match shape.pooling {
        Pooling::Average(_) => (avg_pool2d(images, size, stride, padding, true, false).flatten(2, 3), None),
        Pooling::Max(_) => {
            let (pooled, winners) = max_pool2d_with_indices(images, size, stride, padding, [1; 2], false);
            let [top, left] = corners::<B>(shape, &pooled.device());
            // Flex gives these indices as i64, whatever its default integer type is.
            let [line, column] = divide(winners.cast(top.dtype()).flatten(2, 3), width);
            (pooled.flatten(2, 3), Some(((line - top) * size[1] as i64 + column - left).float().cast(dtype)))
        }
    }
}

/// The error before pooling. Burn's own gradients of pooling would panic on an autodiff backend.
pub(super) fn unpool<B: Backend>(shape: &PoolShape, error: Matrix<B>, switches: Option<&Matrix<B>>) -> Images<B> {
    let window = *shape.pooling.window();
    let [height, width] = shape.image;
    let [down, across] = shape.places();
    let (rows, device, dtype) = (error.dims()[0], error.device(), error.dtype());
    let Some(switches) = switches else {
        let mean = Convolution { window, ..Convolution::new([1, height, width], 1, 1) };
        let shares = Tensor::full([window.area(), 1], 1.0 / window.area() as f64, (&device, dtype));
        return convolve(
            ConvolutionPass::InputGradient,
            &mean,
            [error.reshape([rows * shape.channels, down * across]), shares],
        );
    };
    let dims = [rows, shape.channels, down * across];
    let [line, column] = divide(switches.clone().reshape(dims).int(), window.size[1]);
    let [top, left] = corners(shape, &device);
    // A window of NaN has no largest cell, so its switch may point outside the image.
    let winners = ((line + top) * width as i64 + column + left).clamp(0, (height * width - 1) as i64);
    let zeros = Tensor::zeros([rows, shape.channels, height * width], (&device, dtype));
    zeros.scatter(2, winners, error.reshape(dims), IndexingUpdateOp::Add)
}
