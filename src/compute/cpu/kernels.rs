//! [`Kernels`] for f32 on the CPU backends: each takes its tensors' memory, and splits one loop among rayon's threads.

use std::{cell::RefCell, ops::Range};

use burn::prelude::*;
use rayon::prelude::*;

use super::{
    elementwise::{self, Addend},
    matmul::{Job, Packing, TILE_ROWS},
    pack::View,
    pointer::MatrixPtr,
    prefetcher::Prefetcher,
    reduce,
};
use crate::compute::{
    Activated, Activation, Buffer, Descent, Kernels, Matrices, Moments, Nonlinearity, Onto, Operand, Product,
    host::{self, read},
};

/// A product uses one thread for each this many multiply-adds, since less work does not pay for waking one.
const PRODUCT: usize = 300_000;
/// A pass of additions and multiplications uses one thread for each this many values.
const CHEAP: usize = 32_768;
/// A pass with a division or an exponential uses one thread for each this many values.
const COSTLY: usize = 6_144;

thread_local! {
    static PACKING: RefCell<Packing> = RefCell::default();
}

pub(in crate::compute) struct CpuKernels;

/// A buffer's values as a `Vec`, which goes back into the buffer when the guard is dropped.
struct WriteGuard<'a, B: Backend> {
    buffer: &'a mut Buffer<B>,
    values: Vec<f32>,
    dims: [usize; 3],
}

impl<B: Backend> Drop for WriteGuard<'_, B> {
    fn drop(&mut self) {
        self.buffer.set(host::from_vec(std::mem::take(&mut self.values), self.dims, &Default::default()));
    }
}

/// Memory of this shape with any contents, which is that of the buffer if possible.
fn overwrite<B: Backend>(buffer: &mut Buffer<B>, dims: [usize; 3]) -> WriteGuard<'_, B> {
    WriteGuard { values: host::reuse(buffer.take(), dims.iter().product()), buffer, dims }
}

/// The buffer's present values.
fn modify<B: Backend>(buffer: &mut Buffer<B>) -> WriteGuard<'_, B> {
    let tensor = buffer.take().expect("a buffer is written before it is updated");
    WriteGuard { dims: tensor.dims(), values: host::into_vec(tensor), buffer }
}

/// One matrix of a stack. A stack of one matrix is broadcast to every index.
fn part(values: &[f32], size: usize, index: usize) -> &[f32] {
    &values[index * size % values.len()..][..size]
}

fn scalars<B: Backend>(values: Vec<f32>) -> Matrices<B> {
    let count = values.len();
    host::from_vec(values, [count, 1, 1], &Default::default())
}

/// Runs `work` on at most this many parts of a range, which is split at multiples of `unit`.
fn split(range: Range<usize>, parts: usize, unit: usize, work: &(dyn Fn(Range<usize>) + Sync)) {
    let parts = parts.clamp(1, rayon::current_num_threads());
    let cut = range.start + (range.len() * (parts / 2) / parts + unit / 2) / unit * unit;
    if cut == range.start || cut >= range.end {
        return work(range);
    }
    rayon::join(
        || split(range.start..cut, parts / 2, unit, work),
        || split(cut..range.end, parts - parts / 2, unit, work),
    );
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
    split(0..length, length / values_per_thread, 16, &|range| {
        let start = |pointer: MatrixPtr| pointer.at(0, range.start);
        work([1, range.len()], outputs.map(start), inputs.map(start))
    });
}

fn plain(scale: f64, values: MatrixPtr) -> Addend {
    Addend { scale: scale as f32, values, gate: None }
}

/// One product on several threads. It is split between rows where possible, because threads that write to the same rows
/// contend for cache lines. But each part then packs the whole right factor, which a few rows do not pay for.
fn multiply(out: &mut [f32], columns: usize, depth: usize, onto: Onto<&[f32]>, scale: f32, factors: [View<'_>; 2]) {
    let job = Job::new(out, columns, depth, onto, scale, factors);
    // Narrow outputs are padded to a whole tile, and cost as much as one.
    let parts = (job.rows * columns.max(16) * depth / PRODUCT).min(rayon::current_num_threads());
    let by_rows = job.rows >= columns.min(32 * parts);
    let (length, unit) = if by_rows { (job.rows, TILE_ROWS) } else { (columns, 16) };
    split(0..length, parts, unit, &|range| {
        let job = if by_rows {
            job.part([range.start, 0], [range.len(), columns])
        } else {
            job.part([0, range.start], [job.rows, range.len()])
        };
        PACKING.with_borrow_mut(|packing| {
            packing.values.grow(Packing::needed(depth, columns));
            packing.invalidate();
            // SAFETY: the parts lie in `out`, and do not overlap.
            unsafe { job.run(packing, &mut Prefetcher::default()) }
        });
    });
}

impl<B: Backend> Kernels<B> for CpuKernels {
    fn on_host(&self) -> bool {
        true
    }

    fn product(&self, out: &mut Buffer<B>, product: Product<'_, B>) {
        let [left_count, rows, depth] = product.left.dims();
        let [right_count, right_depth, columns] = product.right.dims();
        assert_eq!(depth, right_depth, "the factors of a product must agree");
        let dims = [left_count.max(right_count), rows, columns];
        let accumulate = matches!(product.onto, Onto::Itself);
        let mut out = if accumulate { modify(out) } else { overwrite(out, dims) };
        assert_eq!(out.dims, dims, "a product must fit what it is added to");

        let row = product.onto.row().map(read);
        let scale = product.scale as f32;
        let open = |operand: &Operand<'_, B>| (read(operand.tensor), operand.tensor.dims()[2], operand.transposed);
        let (left, right) = (open(&product.left), open(&product.right));
        let multiply_one = |(index, out): (usize, &mut [f32])| {
            let onto = match &row {
                Some(row) => Onto::Row(part(row, columns, index)),
                None if accumulate => Onto::Itself,
                None => Onto::Zero,
            };
            let factors = [(&left, rows), (&right, columns)].map(|((values, stride, transposed), side)| View {
                values: part(values, side * depth, index),
                stride: *stride,
                transposed: *transposed,
            });
            multiply(out, columns, depth, onto, scale, factors);
        };
        if dims[0] == 1 {
            multiply_one((0, &mut out.values));
        } else {
            out.values.par_chunks_mut(rows * columns).enumerate().for_each(multiply_one);
        }
    }

    fn apply(&self, out: &mut Buffer<B>, function: Activation, z: &Matrices<B>) {
        let f = Nonlinearity { function, derivative: function };
        // SAFETY: `pass` gives rectangles that are in bounds, with outputs that nothing else uses.
        pass(COSTLY, [&mut overwrite(out, z.dims()).values], [&read(z)], |dims, [value], [z]| unsafe {
            elementwise::activate(dims, f, [z, value], [None; 2])
        });
    }

    fn activate(&self, out: &mut Activated<B>, f: Nonlinearity, z: &Matrices<B>) {
        let (mut value, mut slope) = (overwrite(&mut out.value, z.dims()), overwrite(&mut out.slope, z.dims()));
        // SAFETY: `pass` gives rectangles that are in bounds, with outputs that nothing else uses.
        pass(COSTLY, [&mut value.values, &mut slope.values], [&read(z)], |dims, [value, slope], [z]| unsafe {
            elementwise::activate(dims, f, [z, value], [Some(slope), None])
        });
    }

    fn add(&self, out: &mut Buffer<B>, weight: f64, other: &Matrices<B>) {
        // SAFETY: `pass` gives rectangles that are in bounds, with outputs that nothing else uses.
        pass(CHEAP, [&mut modify(out).values], [&read(other)], |dims, [out], [other]| unsafe {
            elementwise::sum(dims, out, &[plain(1.0, out), plain(weight, other)])
        });
    }

    fn multiply(&self, out: &mut Buffer<B>, other: &Matrices<B>) {
        // SAFETY: `pass` gives rectangles that are in bounds, with outputs that nothing else uses.
        pass(CHEAP, [&mut modify(out).values], [&read(other)], |dims, [out], [other]| unsafe {
            elementwise::sum(dims, out, &[Addend { gate: Some(other), ..plain(1.0, out) }])
        });
    }

    fn subtract(&self, out: &mut Buffer<B>, left: &Matrices<B>, right: &Matrices<B>) {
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

    fn zero(&self, out: &mut Buffer<B>, like: &Matrices<B>) {
        overwrite(out, like.dims()).values.fill(0.0);
    }

    fn sum_rows(&self, out: &mut Buffer<B>, factor: f64, source: &Matrices<B>) {
        let [count, rows, columns] = source.dims();
        let mut out = overwrite(out, [count, 1, columns]);
        let source = read(source);
        for (out, source) in out.values.chunks_mut(columns).zip(source.chunks(rows * columns)) {
            reduce::sum_rows(out, factor as f32, source, columns, 1);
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
        let mut parameter = modify(parameter);
        let gradient = read(gradient);
        if descent.adam.is_none() {
            // SAFETY: `pass` gives rectangles that are in bounds, with outputs that nothing else uses.
            return pass(CHEAP, [&mut parameter.values], [&gradient], |dims, [parameter], [gradient]| unsafe {
                elementwise::descend(dims, descent, [parameter, gradient], None)
            });
        }
        let (mut first, mut second) = (modify(&mut moments.first), modify(&mut moments.second));
        let outputs = [&mut parameter.values[..], &mut first.values, &mut second.values];
        // SAFETY: `pass` gives rectangles that are in bounds, with outputs that nothing else uses.
        pass(COSTLY, outputs, [&gradient], |dims, [parameter, first, second], [gradient]| unsafe {
            elementwise::descend(dims, descent, [parameter, gradient], Some([first, second]))
        });
    }
}
