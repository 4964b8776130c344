//! The definition of convolution and pooling, in Burn tensor operations.
//!
//! Burn's own pooling gradients panic on an autodiff backend, so all is built on one pair: laying
//! out what a window sees at each of its places, and the transpose of that.

use burn::{prelude::*, tensor::Slice};

use super::{Buffer, Convolution, Kernels, Matrices, Operand, Pooling, Product, Window};

/// A GPU's own product keeps a convolution in full f32.
fn times<B: Backend>(kernels: &dyn Kernels<B>, left: Operand<'_, B>, right: Operand<'_, B>) -> Matrices<B> {
    let mut out = Buffer::default();
    kernels.product(&mut out, Product::new(left, right));
    out.get().clone()
}

/// The part of the padded image that one cell of the window visits.
fn visits(window: &Window, image: [usize; 2], cell: usize) -> [Slice; 3] {
    let (places, start) = (window.places(image), [cell / window.size[1], cell % window.size[1]]);
    let [down, across] = [0, 1].map(|axis| {
        let end = start[axis] + (places[axis] - 1) * window.stride[axis] + 1;
        Slice::new(start[axis] as isize, Some(end as isize), window.stride[axis] as isize)
    });
    [Slice::full(), down, across]
}

/// The shape of so many padded images, and where the images lie in it.
fn frame(window: &Window, planes: usize, image: [usize; 2]) -> ([usize; 3], [std::ops::Range<usize>; 3]) {
    let [top, left] = window.padding;
    ([planes, image[0] + 2 * top, image[1] + 2 * left], [0..planes, top..top + image[0], left..left + image[1]])
}

/// From any tensor of images to `[images, cells of the window, places]`.
fn unfold<B: Backend>(images: Matrices<B>, window: &Window, image: [usize; 2], border: f32) -> Matrices<B> {
    let planes = images.shape().num_elements() / (image[0] * image[1]);
    let (mut images, (padded, inside)) = (images.reshape([planes, image[0], image[1]]), frame(window, planes, image));
    if window.padding != [0; 2] {
        images = Tensor::full(padded, border, (&images.device(), images.dtype())).slice_assign(inside, images);
    }
    let [down, across] = window.places(image);
    let seen = |cell: usize| images.clone().slice(visits(window, image, cell)).reshape([planes, 1, down * across]);
    Tensor::cat((0..window.area()).map(seen).collect(), 1)
}

/// The transpose of [`unfold`].
fn fold<B: Backend>(patches: Matrices<B>, window: &Window, image: [usize; 2]) -> Matrices<B> {
    let ([planes, _, _], [down, across]) = (patches.dims(), window.places(image));
    let (padded, inside) = frame(window, planes, image);
    let sum = (0..window.area()).fold(Tensor::zeros(padded, (&patches.device(), patches.dtype())), |sum, cell| {
        let (part, place) = (patches.clone().narrow(1, cell, 1), visits(window, image, cell));
        let added = sum.clone().slice(place) + part.reshape([planes, down, across]);
        sum.slice_assign(place, added)
    });
    sum.slice(inside)
}

/// `[rows, patch, places]`
fn patches<B: Backend>(shape: &Convolution, input: &Matrices<B>) -> Matrices<B> {
    let patches = unfold(input.clone(), &shape.window, shape.image(), 0.0);
    let places = patches.dims()[2];
    patches.reshape([input.dims()[1], shape.patch(), places])
}

/// The pooled convolution, as `[rows, channels, places]`.
pub(super) fn forward<B: Backend>(
    kernels: &dyn Kernels<B>,
    shape: &Convolution,
    switches: &mut Buffer<B>,
    input: &Matrices<B>,
    weight: &Matrices<B>,
) -> Matrices<B> {
    let (rows, [channels, height, width]) = (input.dims()[1], shape.output());
    let full = times(kernels, Operand::transposed(weight), Operand::of(&patches(shape, input)));
    let pooled = match &shape.pooling {
        None => full,
        Some(Pooling::Average(window)) => unfold(full, window, shape.unpooled(), 0.0).mean_dim(1),
        Some(Pooling::Max(window)) => {
            let cells = unfold(full, window, shape.unpooled(), f32::MIN);
            let winners = cells.clone().argmax(1);
            switches.set(winners.clone().float().cast(input.dtype()).reshape([1, rows, channels * height * width]));
            cells.gather(1, winners)
        }
    };
    pooled.reshape([rows, channels, height * width])
}

/// The error before pooling, as `[rows, channels, places]`.
fn unpool<B: Backend>(shape: &Convolution, switches: Option<&Matrices<B>>, error: &Matrices<B>) -> Matrices<B> {
    let (rows, [channels, height, width]) = (error.dims()[1], shape.output());
    let planes = [rows * channels, 1, height * width];
    let mut error = error.clone().reshape(planes);
    if let Some(pooling) = &shape.pooling {
        let area = pooling.window().area();
        let share = |cell: usize| match switches {
            Some(switches) => {
                error.clone().mask_fill(switches.clone().reshape(planes).not_equal_elem(cell as f32), 0.0)
            }
            None => error.clone() / area as f64,
        };
        error = fold(Tensor::cat((0..area).map(share).collect(), 1), pooling.window(), shape.unpooled());
    }
    error.reshape([rows, channels, shape.unpooled().iter().product()])
}

pub(super) fn input_gradient<B: Backend>(
    kernels: &dyn Kernels<B>,
    shape: &Convolution,
    switches: Option<&Matrices<B>>,
    error: &Matrices<B>,
    weight: &Matrices<B>,
) -> Matrices<B> {
    let patches = times(kernels, Operand::of(weight), Operand::of(&unpool(shape, switches, error)));
    let [rows, _, places] = patches.dims();
    let cells = patches.reshape([rows * shape.input[0], shape.window.area(), places]);
    fold(cells, &shape.window, shape.image()).reshape([1, rows, shape.widths()[0]])
}

pub(super) fn weight_gradient<B: Backend>(
    kernels: &dyn Kernels<B>,
    shape: &Convolution,
    switches: Option<&Matrices<B>>,
    input: &Matrices<B>,
    error: &Matrices<B>,
) -> Matrices<B> {
    times(kernels, Operand::of(&patches(shape, input)), Operand::transposed(&unpool(shape, switches, error))).sum_dim(0)
}
