//! Fused, in-place, threaded kernels for f32 on the CPU backends.
//!
//! This file only opens tensors. The loops are in its submodules, which know no backend and so are
//! compiled once.

mod convolve;
mod elementwise;
mod math;
mod matmul;
mod pack;
mod reduce;
mod sliding;
pub(super) mod wide;

use burn::prelude::*;
use rayon::prelude::*;

use self::{
    convolve::{PARTS, Plan},
    matmul::{Job, Start},
    pack::View,
};
use super::{
    Activated, Activation, Buffer, Convolution, Descent, Kernels, Matrices, Moments, Nonlinearity, Onto, Operand,
    Product,
    host::{self, read},
    operands::of_layer,
};

pub(super) struct Cpu {
    pub side_by_side: bool,
}

/// A buffer's memory, open for writing until this is dropped.
struct Open<'a, B: Backend> {
    buffer: &'a mut Buffer<B>,
    values: Vec<f32>,
    dims: [usize; 3],
}

impl<B: Backend> Drop for Open<'_, B> {
    fn drop(&mut self) {
        self.buffer.set(host::from_vec(std::mem::take(&mut self.values), self.dims, &Default::default()));
    }
}

impl<B: Backend> Open<'_, B> {
    fn layer_size(&self) -> usize {
        self.dims[1] * self.dims[2]
    }
}

fn overwrite<B: Backend>(buffer: &mut Buffer<B>, dims: [usize; 3]) -> Open<'_, B> {
    Open { values: host::reuse(buffer.take(), dims.iter().product()), buffer, dims }
}

fn modify<B: Backend>(buffer: &mut Buffer<B>) -> Open<'_, B> {
    let tensor = buffer.take().expect("a buffer is written before it is updated");
    Open { dims: tensor.dims(), values: host::into_vec(tensor), buffer }
}

/// One layer's part of a stack. A stack of one serves every layer.
fn part(values: &[f32], size: usize, layer: usize) -> &[f32] {
    &values[layer * size % values.len()..][..size]
}

fn scalars<B: Backend>(values: Vec<f32>) -> Matrices<B> {
    let layers = values.len();
    host::from_vec(values, [layers, 1, 1], &Default::default())
}

impl<B: Backend> Kernels<B> for Cpu {
    fn on_host(&self) -> bool {
        true
    }

    fn side_by_side(&self) -> bool {
        self.side_by_side
    }

    fn product(&self, out: &mut Buffer<B>, product: Product<'_, B>) {
        let ([left_layers, rows, depth], [right_layers, right_depth, columns]) =
            (product.left.dims(), product.right.dims());
        assert_eq!(depth, right_depth, "the factors of a product must agree");
        let dims = [left_layers.max(right_layers), rows, columns];
        let accumulate = matches!(product.onto, Onto::Itself);
        let mut out = if accumulate { modify(out) } else { overwrite(out, dims) };
        assert_eq!(out.dims, dims, "a product must fit what it is added to");

        let row = if let Onto::Row(row) = product.onto { Some(read(row)) } else { None };
        let open = |operand: &Operand<'_, B>| (read(operand.tensor), operand.tensor.dims()[2], operand.transposed);
        let (left, right) = (open(&product.left), open(&product.right));
        let scale = product.scale;
        let multiply = |(layer, out): (usize, &mut [f32])| {
            let start = match &row {
                Some(row) => Start::Row(part(row, columns, layer)),
                None if accumulate => Start::Itself,
                None => Start::Zero,
            };
            let factors = [(&left, rows), (&right, columns)].map(|((values, stride, transposed), side)| View {
                values: part(values, side * depth, layer),
                stride: *stride,
                transposed: *transposed,
            });
            Job::new(out, columns, depth, start, of_layer(scale, layer) as f32, factors).shared();
        };
        if dims[0] == 1 {
            multiply((0, &mut out.values));
        } else {
            out.values.par_chunks_mut(rows * columns).enumerate().for_each(multiply);
        }
    }

    fn convolve(
        &self,
        out: &mut Buffer<B>,
        switches: &mut Buffer<B>,
        shape: &Convolution,
        factor: f64,
        [input, weight]: [&Matrices<B>; 2],
        bias: Option<&Matrices<B>>,
    ) {
        let dims = [1, input.dims()[1], shape.widths()[1]];
        let (mut switches, mut unused) = (shape.has_switches().then(|| overwrite(switches, dims)), vec![0.0; dims[1]]);
        let switches = switches.as_mut().map_or(&mut unused, |switches| &mut switches.values);
        let bias = bias.map(read);
        Plan::new(shape, factor).forward(
            &mut overwrite(out, dims).values,
            switches,
            &read(input),
            &read(weight),
            bias.as_deref(),
        );
    }

    fn convolve_back(
        &self,
        out: &mut Buffer<B>,
        switches: Option<&Matrices<B>>,
        shape: &Convolution,
        factor: f64,
        [error, weight]: [&Matrices<B>; 2],
    ) {
        let mut out = overwrite(out, [1, error.dims()[1], shape.widths()[0]]);
        Plan::new(shape, factor).input_gradient(
            &mut out.values,
            switches.map(read).as_deref(),
            &read(error),
            &read(weight),
        );
    }

    fn correlate(
        &self,
        out: &mut Buffer<B>,
        switches: Option<&Matrices<B>>,
        shape: &Convolution,
        factor: f64,
        [input, error]: [&Matrices<B>; 2],
    ) {
        let mut out = overwrite(out, [PARTS, shape.patch(), shape.channels]);
        Plan::new(shape, factor).weight_gradient(
            &mut out.values,
            switches.map(read).as_deref(),
            &read(input),
            &read(error),
        );
        out.dims[0] = 1;
    }

    fn apply(&self, out: &mut Buffer<B>, function: Activation, z: &Matrices<B>) {
        elementwise::apply(function, &mut overwrite(out, z.dims()).values, &read(z));
    }

    fn activate(&self, out: &mut Activated<B>, f: Nonlinearity, z: &Matrices<B>) {
        let (mut value, mut slope) = (overwrite(&mut out.value, z.dims()), overwrite(&mut out.slope, z.dims()));
        elementwise::activate(f, &mut value.values, &mut slope.values, &read(z));
    }

    fn state_step(
        &self,
        drive: &mut Buffer<B>,
        rate: &[f64],
        slope: Option<&Matrices<B>>,
        error: Option<&Matrices<B>>,
    ) {
        let (mut drive, slope, error) = (modify(drive), slope.map(read), error.map(read));
        let size = drive.layer_size();
        for (layer, drive) in drive.values.chunks_mut(size).enumerate() {
            let [slope, error] = [&slope, &error].map(|values| values.as_ref().map(|values| part(values, size, layer)));
            elementwise::state_step(drive, of_layer(rate, layer) as f32, slope, error);
        }
    }

    fn advance(
        &self,
        z: &mut Buffer<B>,
        step: &Matrices<B>,
        f: Nonlinearity,
        activated: &mut Activated<B>,
        change: &mut Buffer<B>,
    ) {
        let dims = step.dims();
        let mut outputs =
            [modify(z), modify(&mut activated.value), overwrite(&mut activated.slope, dims), overwrite(change, dims)];
        elementwise::advance(f, outputs.each_mut().map(|output| &mut output.values[..]), &read(step));
    }

    fn blend(&self, out: &mut Buffer<B>, keep: f64, weight: &[f64], other: &Matrices<B>) {
        let (mut out, other) = (modify(out), read(other));
        let size = out.layer_size();
        for (layer, (out, other)) in out.values.chunks_mut(size).zip(other.chunks(size)).enumerate() {
            elementwise::blend(out, keep as f32, of_layer(weight, layer) as f32, other);
        }
    }

    fn multiply(&self, out: &mut Buffer<B>, other: &Matrices<B>) {
        elementwise::multiply(&mut modify(out).values, &read(other));
    }

    fn subtract(&self, out: &mut Buffer<B>, left: &Matrices<B>, right: &Matrices<B>) {
        elementwise::subtract(&mut overwrite(out, left.dims()).values, &read(left), &read(right));
    }

    fn copy(&self, out: &mut Buffer<B>, source: &Matrices<B>) {
        elementwise::copy(&mut overwrite(out, source.dims()).values, &read(source));
    }

    fn zero(&self, out: &mut Buffer<B>, like: &Matrices<B>) {
        elementwise::zero(&mut overwrite(out, like.dims()).values);
    }

    fn softmax_error(&self, out: &mut Buffer<B>, target: &Matrices<B>, logits: &Matrices<B>) {
        let dims = logits.dims();
        reduce::softmax_error(&mut overwrite(out, dims).values, &read(target), &read(logits), dims[2]);
    }

    fn sum_rows(&self, out: &mut Buffer<B>, factor: f64, source: &Matrices<B>) {
        let [layers, rows, columns] = source.dims();
        let (mut out, source) = (overwrite(out, [layers, 1, columns]), read(source));
        for (out, source) in out.values.chunks_mut(columns).zip(source.chunks(rows * columns)) {
            reduce::sum_rows(out, factor as f32, source);
        }
    }

    fn sum_squares(&self, source: &Matrices<B>) -> Matrices<B> {
        let [_, rows, columns] = source.dims();
        scalars(read(source).chunks(rows * columns).map(reduce::sum_squares).collect())
    }

    fn cross_entropy(&self, target: &Matrices<B>, logits: &Matrices<B>) -> Matrices<B> {
        scalars(vec![reduce::cross_entropy(&read(target), &read(logits), logits.dims()[2])])
    }

    fn count_agreements(&self, left: &Matrices<B>, right: &Matrices<B>) -> Matrices<B> {
        scalars(vec![reduce::count_agreements(&read(left), &read(right), left.dims()[2])])
    }

    fn descend(&self, parameter: &mut Buffer<B>, moments: &mut Moments<B>, gradient: &Matrices<B>, descent: &Descent) {
        let (mut parameter, gradient) = (modify(parameter), read(gradient));
        let mut adam = descent.adam.map(|adam| (adam, modify(&mut moments.first), modify(&mut moments.second)));
        let size = parameter.layer_size();
        for (layer, (parameter, gradient)) in parameter.values.chunks_mut(size).zip(gradient.chunks(size)).enumerate() {
            let [rate, penalty, keep] =
                [&descent.rate, &descent.penalty, &descent.keep].map(|numbers| of_layer(numbers, layer) as f32);
            let rates = elementwise::Rates { rate, penalty, keep };
            match &mut adam {
                Some((adam, first, second)) => {
                    let [first, second] =
                        [&mut first.values, &mut second.values].map(|moment| &mut moment[layer * size..][..size]);
                    elementwise::adam([parameter, first, second], gradient, rates, *adam);
                }
                None => elementwise::sgd(parameter, gradient, rates),
            }
        }
    }
}
