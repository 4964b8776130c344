//! [`Kernels`] for f32 on the CPU backends: each takes its tensors' memory, and splits one loop among threads.

use burn::prelude::*;

use super::{
    crew::{self, CHEAP, COSTLY},
    elementwise::{self, Addend},
    pack::View,
    pointer::MatrixPtr,
    product::{self, Factors},
    reduce,
};
use crate::compute::{
    Activated, Activation, Buffer, Descent, Floats, Kernels, Matrix, Moments, Nonlinearity, Onto, Operand, Product,
    host::{self, read},
};

pub(in crate::compute) struct CpuKernels;

/// A buffer's values, which go back into the buffer when the guard is dropped.
struct WriteGuard<'a, B: Backend> {
    buffer: &'a mut Buffer<B>,
    values: Floats,
    dims: [usize; 2],
}

impl<B: Backend> Drop for WriteGuard<'_, B> {
    fn drop(&mut self) {
        self.buffer.set(host::from_floats(std::mem::replace(&mut self.values, Vec::new().into()), self.dims));
    }
}

/// Memory of this shape with any contents, which is that of the buffer if possible.
fn overwrite<B: Backend>(buffer: &mut Buffer<B>, dims: [usize; 2]) -> WriteGuard<'_, B> {
    WriteGuard { values: host::reuse_floats(buffer.take(), dims.iter().product()), buffer, dims }
}

/// The buffer's present values.
fn modify<B: Backend>(buffer: &mut Buffer<B>) -> WriteGuard<'_, B> {
    let tensor = buffer.take().expect("a buffer is written before it is updated");
    WriteGuard { dims: tensor.dims(), values: host::into_floats(tensor), buffer }
}

fn scalar<B: Backend>(value: f32) -> Matrix<B> {
    host::from_vec(vec![value], [1, 1], &Default::default())
}

/// Runs `work` on matching parts of equally long slices, each as a rectangle of one row. The rectangles are in bounds,
/// and each rectangle of an output belongs to one call and overlaps no other.
fn pass<const N: usize, const M: usize>(
    values_per_thread: usize,
    outputs: [&mut [f32]; N],
    inputs: [&[f32]; M],
    work: impl Fn([usize; 2], [MatrixPtr; N], [MatrixPtr; M]) + Sync,
) {
    let length = outputs[0].len();
    assert!(outputs.iter().all(|output| output.len() == length) && inputs.iter().all(|input| input.len() == length));
    let (outputs, inputs) =
        (outputs.map(|output| MatrixPtr::new_mut(output, 0)), inputs.map(|input| MatrixPtr::new(input, 0)));
    crew::split(length, length / values_per_thread, 16, &|range, _| {
        let start = |pointer: MatrixPtr| pointer.at(0, range.start);
        work([1, range.len()], outputs.map(start), inputs.map(start))
    });
}

fn plain(scale: f64, values: MatrixPtr) -> Addend {
    Addend { scale: scale as f32, values, gate: None }
}

impl<B: Backend> Kernels<B> for CpuKernels {
    fn on_host(&self) -> bool {
        true
    }

    fn product(&self, out: &mut Buffer<B>, product: Product<'_, B>) {
        let ([rows, depth], [right_depth, columns]) = (product.left.dims(), product.right.dims());
        assert_eq!(depth, right_depth, "the factors of a product must agree");
        let dims = [rows, columns];
        let accumulate = matches!(product.onto, Onto::Itself);
        let mut out = if accumulate { modify(out) } else { overwrite(out, dims) };
        assert_eq!(out.dims, dims, "a product must fit what it is added to");

        let row = product.onto.row().map(read);
        let scale = product.scale as f32;
        let open = |operand: &Operand<'_, B>| (read(operand.tensor), operand.tensor.dims()[1], operand.transposed);
        let (left, right) = (open(&product.left), open(&product.right));
        product::multiply(&mut out.values, [1, rows, columns], depth, scale, &|_| {
            let onto = match &row {
                Some(row) => Onto::Row(&row[..]),
                None if accumulate => Onto::Itself,
                None => Onto::Zero,
            };
            let views = [&left, &right].map(|(values, stride, transposed)| View {
                values,
                stride: *stride,
                transposed: *transposed,
            });
            Factors { onto, views }
        });
    }

    fn apply(&self, out: &mut Buffer<B>, function: Activation, z: &Matrix<B>) {
        let f = Nonlinearity { function, derivative: function };
        // SAFETY: `pass` gives rectangles that are in bounds, with outputs that nothing else uses.
        pass(COSTLY, [&mut overwrite(out, z.dims()).values], [&read(z)], |dims, [value], [z]| unsafe {
            elementwise::activate(dims, f, [z, value], [None; 2])
        });
    }

    fn activate(&self, out: &mut Activated<B>, f: Nonlinearity, z: &Matrix<B>) {
        let (mut value, mut slope) = (overwrite(&mut out.value, z.dims()), overwrite(&mut out.slope, z.dims()));
        // SAFETY: `pass` gives rectangles that are in bounds, with outputs that nothing else uses.
        pass(COSTLY, [&mut value.values, &mut slope.values], [&read(z)], |dims, [value, slope], [z]| unsafe {
            elementwise::activate(dims, f, [z, value], [Some(slope), None])
        });
    }

    fn add(&self, out: &mut Buffer<B>, weight: f64, other: &Matrix<B>) {
        // SAFETY: `pass` gives rectangles that are in bounds, with outputs that nothing else uses.
        pass(CHEAP, [&mut modify(out).values], [&read(other)], |dims, [out], [other]| unsafe {
            elementwise::sum(dims, out, &[plain(1.0, out), plain(weight, other)])
        });
    }

    fn blend(&self, out: &mut Buffer<B>, share: f64, other: &Matrix<B>) {
        // SAFETY: `pass` gives rectangles that are in bounds, with outputs that nothing else uses.
        pass(CHEAP, [&mut modify(out).values], [&read(other)], |dims, [out], [other]| unsafe {
            elementwise::sum(dims, out, &[plain(1.0 - share, out), plain(share, other)])
        });
    }

    fn subtract(&self, out: &mut Buffer<B>, left: &Matrix<B>, right: &Matrix<B>) {
        // SAFETY: `pass` gives rectangles that are in bounds, with outputs that nothing else uses.
        pass(
            CHEAP,
            [&mut overwrite(out, left.dims()).values],
            [&read(left), &read(right)],
            |dims, [out], [left, right]| unsafe {
                elementwise::sum(dims, out, &[plain(1.0, left), plain(-1.0, right)])
            },
        );
    }

    fn zero(&self, out: &mut Buffer<B>, like: &Matrix<B>) {
        overwrite(out, like.dims()).values.fill(0.0);
    }

    fn sum_rows(&self, out: &mut Buffer<B>, factor: f64, source: &Matrix<B>) {
        let columns = source.dims()[1];
        reduce::sum_rows(&mut overwrite(out, [1, columns]).values, factor as f32, &read(source), columns, 1);
    }

    fn sum_squares(&self, source: &Matrix<B>) -> Matrix<B> {
        scalar(reduce::sum_squares(&read(source)))
    }

    fn cross_entropy(&self, target: &Matrix<B>, logits: &Matrix<B>) -> Matrix<B> {
        scalar(reduce::cross_entropy(&read(target), &read(logits), logits.dims()[1]))
    }

    fn count_agreements(&self, left: &Matrix<B>, right: &Matrix<B>) -> Matrix<B> {
        scalar(reduce::count_agreements(&read(left), &read(right), left.dims()[1]))
    }

    fn descend(&self, parameter: &mut Buffer<B>, moments: &mut Moments<B>, gradient: &Matrix<B>, descent: &Descent) {
        let mut parameter = modify(parameter);
        let gradient = read(gradient);
        if descent.adam.is_none() {
            // SAFETY: `pass` gives rectangles that are in bounds, with outputs that nothing else uses.
            return pass(CHEAP, [&mut parameter.values], [&gradient], |dims, [parameter], [gradient]| unsafe {
                elementwise::descend(dims, descent, [parameter, gradient], None)
            });
        }
        let (mut first, mut second) = (modify(&mut moments.first), modify(&mut moments.second));
        let outputs = [&mut parameter.values[..], &mut first.values[..], &mut second.values[..]];
        // SAFETY: `pass` gives rectangles that are in bounds, with outputs that nothing else uses.
        pass(COSTLY, outputs, [&gradient], |dims, [parameter, first, second], [gradient]| unsafe {
            elementwise::descend(dims, descent, [parameter, gradient], Some([first, second]))
        });
    }
}
