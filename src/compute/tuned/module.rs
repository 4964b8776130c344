//! The tuned backend's dense layers, convolutions and max pooling.

use burn_backend::{
    DType,
    ops::{
        AttentionModuleOptions, ConvOptions, ConvTransposeOptions, DeformConv2dBackward, DeformConvOptions,
        FloatTensorOps, IntTensorOps, InterpolateOptions, MaxPool2dBackward, MaxPool2dWithIndices, ModuleOps,
    },
};
use burn_flex::{Flex, FlexTensor as T, Layout};

use super::{
    Tuned,
    delegate::delegate,
    tensor::{Dense, new, reshape, shape, suit, view},
};
use crate::compute::{
    Convolution, ConvolutionPass, PoolShape, Pooling, Window,
    cpu::arrays::{self, Strided},
};

/// With fewer output channels in each group, most lanes of our vectors would be idle, and Flex's forward pass is faster.
const FEWEST_CHANNELS_IN_A_GROUP: usize = 4;

/// The tensor as a matrix, with a row for each position of all axes but the last.
fn rows(tensor: T) -> T {
    let (&columns, others) = shape(&tensor).split_last().expect("a tensor has an axis");
    let dims = [others.iter().product(), columns];
    if shape(&tensor) == dims { tensor } else { reshape(tensor, &dims) }
}

/// `x × weight + bias` along the last axis of `x`.
fn linear(x: T, weight: Strided<'_>, bias: Option<&[f32]>) -> T {
    let dims = [&shape(&x)[..shape(&x).len() - 1], &weight.shape[1..]].concat();
    new(arrays::matmul(view(&rows(x)), weight, bias).0, &dims)
}

/// The convolution with these weights on images of this shape, if our kernels have it and take the tensors.
fn convolution(images: &[usize], weight: &T, options: &ConvOptions<2>, others: &[&T]) -> Option<Convolution> {
    let (&[_, channels, height, width], &[outputs, members, down, across]) = (images, shape(weight)) else {
        return None;
    };
    let convolution = Convolution {
        window: Window::new([down, across], options.stride, options.padding),
        dilation: options.dilation,
        groups: options.groups,
        ..Convolution::new([channels, height, width], outputs, 1)
    };
    let is_valid = members * options.groups == channels && convolution.check("").is_ok();
    (is_valid && suit(others.iter().copied().chain([weight]))).then_some(convolution)
}

/// Runs one pass. `weight` has the shape of the weights, which are the second operand unless it is their gradient's pass.
fn convolve(convolution: Convolution, pass: ConvolutionPass, operands: [&T; 2], weight: &T, bias: Option<&T>) -> T {
    let batch = shape(operands[0])[0];
    let ([first, second], bias) = (operands.map(Dense::new), bias.map(Dense::new));
    let values = arrays::convolve(convolution, pass, batch, [&first, &second], bias.as_deref().unwrap_or_default());
    match pass {
        ConvolutionPass::Forward => new(values, &[&[batch], &convolution.output()[..]].concat()),
        ConvolutionPass::InputGradient => new(values, &[&[batch], &convolution.input[..]].concat()),
        ConvolutionPass::WeightGradient => new(values, shape(weight)),
    }
}

/// The options of the convolution that a transposed one is the transpose of, if that has the same sizes.
fn untransposed(options: &ConvTransposeOptions<2>) -> Option<ConvOptions<2>> {
    let fits = (0..2).all(|axis| options.padding_out[axis] < options.stride[axis]);
    fits.then(|| ConvOptions::new(options.stride, options.padding, options.dilation, options.groups))
}

/// The gradient of a bias on each channel of some images.
fn sum_channels(gradient: &T) -> T {
    let dims = shape(gradient);
    new(arrays::sum_channels(&Dense::new(gradient), [dims[0], dims[1], dims[2..].iter().product()]), &dims[1..2])
}

/// Max pooling with its indices, which are valid only if they are `needed`. It is `None` if our kernel does not have it.
fn max_pool(x: &T, window: Window, dilation: [usize; 2], rounds_up: bool, needed: bool) -> Option<(T, T)> {
    let &[batch, channels, height, width] = shape(x) else { return None };
    if !suit([x]) || dilation != [1; 2] || rounds_up || window.check("", [height, width]).is_err() {
        return None;
    }
    let pool = PoolShape { channels, image: [height, width], pooling: Pooling::Max(window) };
    let dims = [[batch, channels], pool.places()].concat();
    let [values, indices] = arrays::max_pool(&pool, batch, &Dense::new(x), needed);
    Some((new(values, &dims), T::new(indices.0, Layout::contiguous(dims.into()), DType::I32)))
}

impl ModuleOps<Self> for Tuned {
    fn linear(x: T, weight: T, bias: Option<T>) -> T {
        let fits = |bias: &T| shape(bias) == &shape(&weight)[1..];
        if !suit([&x, &weight].into_iter().chain(&bias)) || !bias.iter().all(fits) {
            return Flex::linear(x, weight, bias);
        }
        linear(x, view(&weight), bias.as_ref().map(Dense::new).as_deref())
    }

    fn linear_x_backward(weight: T, gradient: T) -> T {
        if !suit([&weight, &gradient]) {
            return Flex::linear_x_backward(weight, gradient);
        }
        linear(gradient, view(&weight.transpose(0, 1)), None)
    }

    fn linear_weight_backward(x: T, gradient: T) -> T {
        if !suit([&x, &gradient]) {
            return Flex::linear_weight_backward(x, gradient);
        }
        Self::float_matmul(rows(x).transpose(0, 1), rows(gradient))
    }

    fn linear_bias_backward(gradient: T) -> T {
        if !suit([&gradient]) {
            return Flex::linear_bias_backward(gradient);
        }
        let sums = Self::float_sum_dim(rows(gradient), 0);
        reshape(sums.clone(), &shape(&sums)[1..])
    }

    fn conv2d(x: T, weight: T, bias: Option<T>, options: ConvOptions<2>) -> T {
        let others: Vec<&T> = [&x].into_iter().chain(&bias).collect();
        let is_wide = |found: &Convolution| {
            found.groups == 1 || found.is_depthwise() || found.channels >= FEWEST_CHANNELS_IN_A_GROUP * found.groups
        };
        match convolution(shape(&x), &weight, &options, &others).filter(is_wide) {
            Some(found) => convolve(found, ConvolutionPass::Forward, [&x, &weight], &weight, bias.as_ref()),
            None => Flex::conv2d(x, weight, bias, options),
        }
    }

    fn conv2d_x_backward(x: T, weight: T, gradient: T, options: ConvOptions<2>) -> T {
        match convolution(shape(&x), &weight, &options, &[&gradient]) {
            Some(found) => convolve(found, ConvolutionPass::InputGradient, [&gradient, &weight], &weight, None),
            None => Flex::conv2d_x_backward(x, weight, gradient, options),
        }
    }

    fn conv2d_weight_backward(x: T, weight: T, gradient: T, options: ConvOptions<2>) -> T {
        match convolution(shape(&x), &weight, &options, &[&x, &gradient]) {
            Some(found) => convolve(found, ConvolutionPass::WeightGradient, [&x, &gradient], &weight, None),
            None => Flex::conv2d_weight_backward(x, weight, gradient, options),
        }
    }

    fn conv2d_bias_backward(x: T, bias: T, gradient: T) -> T {
        if suit([&gradient]) { sum_channels(&gradient) } else { Flex::conv2d_bias_backward(x, bias, gradient) }
    }

    fn conv_transpose2d(x: T, weight: T, bias: Option<T>, options: ConvTransposeOptions<2>) -> T {
        let others: Vec<&T> = [&x].into_iter().chain(&bias).collect();
        let side = |axis: usize| {
            let span = (shape(&weight)[axis + 2].checked_sub(1)? * options.dilation[axis]) + 1;
            let spread = shape(&x)[axis + 2].checked_sub(1)? * options.stride[axis] + span + options.padding_out[axis];
            spread.checked_sub(2 * options.padding[axis])
        };
        let found = || {
            let output = [1, shape(&weight)[1] * options.groups, side(0)?, side(1)?];
            convolution(&output, &weight, &untransposed(&options)?, &others)
        };
        match found() {
            Some(found) => convolve(found, ConvolutionPass::InputGradient, [&x, &weight], &weight, bias.as_ref()),
            None => Flex::conv_transpose2d(x, weight, bias, options),
        }
    }

    fn conv_transpose2d_weight_backward(x: T, weight: T, gradient: T, options: ConvTransposeOptions<2>) -> T {
        let plain = untransposed(&options);
        match plain.and_then(|plain| convolution(shape(&gradient), &weight, &plain, &[&x, &gradient])) {
            Some(found) => convolve(found, ConvolutionPass::WeightGradient, [&gradient, &x], &weight, None),
            None => Flex::conv_transpose2d_weight_backward(x, weight, gradient, options),
        }
    }

    fn conv_transpose2d_bias_backward(x: T, bias: T, gradient: T) -> T {
        Self::conv2d_bias_backward(x, bias, gradient)
    }

    fn max_pool2d(
        x: T,
        size: [usize; 2],
        stride: [usize; 2],
        padding: [usize; 2],
        dilation: [usize; 2],
        rounds_up: bool,
    ) -> T {
        match max_pool(&x, Window::new(size, stride, padding), dilation, rounds_up, false) {
            Some((output, _)) => output,
            None => Flex::max_pool2d(x, size, stride, padding, dilation, rounds_up),
        }
    }

    fn max_pool2d_with_indices(
        x: T,
        size: [usize; 2],
        stride: [usize; 2],
        padding: [usize; 2],
        dilation: [usize; 2],
        rounds_up: bool,
    ) -> MaxPool2dWithIndices<Self> {
        let ours = max_pool(&x, Window::new(size, stride, padding), dilation, rounds_up, true);
        let (output, indices) = ours.unwrap_or_else(|| {
            let pooled = Flex::max_pool2d_with_indices(x, size, stride, padding, dilation, rounds_up);
            (pooled.output, pooled.indices)
        });
        MaxPool2dWithIndices::new(output, indices)
    }

    fn max_pool2d_with_indices_backward(
        x: T,
        size: [usize; 2],
        stride: [usize; 2],
        padding: [usize; 2],
        dilation: [usize; 2],
        rounds_up: bool,
        gradient: T,
        indices: T,
    ) -> MaxPool2dBackward<Self> {
        if !suit([&gradient]) {
            let indices = Flex::int_cast(indices, DType::I64.into());
            let found = Flex::max_pool2d_with_indices_backward(
                x, size, stride, padding, dilation, rounds_up, gradient, indices,
            );
            return MaxPool2dBackward::new(found.x_grad);
        }
        let (dims, indices) = (shape(&x), Flex::int_cast(indices, DType::I32.into()).to_contiguous());
        let values = arrays::unpool(dims[0] * dims[1], dims[2] * dims[3], &Dense::new(&gradient), indices.storage());
        MaxPool2dBackward::new(new(values, dims))
    }

    fn deform_conv2d_backward(
        x: T,
        offset: T,
        weight: T,
        mask: Option<T>,
        bias: Option<T>,
        gradient: T,
        options: DeformConvOptions<2>,
    ) -> DeformConv2dBackward<Self> {
        let found = Flex::deform_conv2d_backward(x, offset, weight, mask, bias, gradient, options);
        DeformConv2dBackward::new(found.x_grad, found.offset_grad, found.weight_grad, found.mask_grad, found.bias_grad)
    }

    delegate! {
        [conv1d] (T, T, Option<T>, ConvOptions<1>) -> T;
        [deform_conv2d] (T, T, T, Option<T>, Option<T>, DeformConvOptions<2>) -> T;
        [conv3d] (T, T, Option<T>, ConvOptions<3>) -> T;
        [conv_transpose1d] (T, T, Option<T>, ConvTransposeOptions<1>) -> T;
        [conv_transpose3d] (T, T, Option<T>, ConvTransposeOptions<3>) -> T;
        [avg_pool2d] (T, [usize; 2], [usize; 2], [usize; 2], bool, bool) -> T;
        [avg_pool2d_backward] (T, T, [usize; 2], [usize; 2], [usize; 2], bool, bool) -> T;
        [adaptive_avg_pool2d] (T, [usize; 2]) -> T;
        [adaptive_avg_pool2d_backward embedding] (T, T) -> T;
        [interpolate] (T, [usize; 2], InterpolateOptions) -> T;
        [interpolate_backward] (T, T, [usize; 2], InterpolateOptions) -> T;
        [attention] (T, T, T, Option<T>, Option<T>, AttentionModuleOptions) -> T;
        [rfft] (T, usize, Option<usize>) -> (T, T);
        [irfft] (T, T, usize, Option<usize>) -> T;
        [layer_norm] (T, T, Option<T>, f64) -> T;
        [embedding_backward] (T, T, T) -> T;
    }
}
