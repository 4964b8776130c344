//! Elementwise functions of arrays, and copies into row-major order.

use super::strided::{Axis, Strided, merged_axes, offsets};
use crate::compute::{
    Floats,
    cpu::{
        crew::{self, CHEAP},
        pack::copy_short,
        pointer::MatrixPtr,
        simd::widest,
        transpose::transposed,
    },
};

/// The values that are computed at once.
const LANES: usize = 16;
/// A transposition goes through squares of this side, whose lines stay in the cache.
const SQUARE: usize = 64;

/// A rectangle of the output and of each input. Only [`walk`] makes one, so it is in bounds, and its output is its own.
#[derive(Clone, Copy)]
struct Rectangle<const N: usize> {
    dims: [usize; 2],
    out: MatrixPtr,
    inputs: [MatrixPtr; N],
    /// Whether an input has one value for a whole row.
    is_repeated: [bool; N],
}

/// `f` of each lane. Plain loops keep `f` from being compiled apart, without the processor's vectors.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn apply<const N: usize, F: Fn([f32; N]) -> f32>(f: &F, inputs: &[[f32; LANES]; N]) -> [f32; LANES] {
    let mut results = [0.0; LANES];
    for lane in 0..LANES {
        let mut arguments = [0.0; N];
        for input in 0..N {
            arguments[input] = inputs[input][lane];
        }
        results[lane] = (*f)(arguments);
    }
    results
}

impl<const N: usize> Rectangle<N> {
    /// Whole vectors are read before they are written, so an input may be the output itself.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn compute<F: Fn([f32; N]) -> f32>(self, f: &F) {
        let [rows, columns] = self.dims;
        let (whole, rest) = (columns / LANES, columns % LANES);
        for row in 0..rows {
            let out = self.out.at(row, 0).corner.cast::<[f32; LANES]>();
            let (mut lines, mut repeated) = ([out.cast_const(); N], [[0.0; LANES]; N]);
            // SAFETY: each access stays within the row, or within `repeated`, where a line does not advance.
            unsafe {
                for input in 0..N {
                    lines[input] = self.inputs[input].at(row, 0).corner.cast();
                    if self.is_repeated[input] {
                        repeated[input] = [*lines[input].cast::<f32>(); LANES];
                        lines[input] = &raw const repeated[input];
                    }
                }
                let mut inputs = [[0.0; LANES]; N];
                for vector in 0..whole {
                    for input in 0..N {
                        inputs[input] = lines[input].read();
                        lines[input] = lines[input].add(usize::from(!self.is_repeated[input]));
                    }
                    out.add(vector).write(apply(f, &inputs));
                }
                if rest > 0 {
                    let mut inputs = [[0.0; LANES]; N];
                    for input in 0..N {
                        copy_short(&mut inputs[input][..rest], std::slice::from_raw_parts(lines[input].cast(), rest));
                    }
                    copy_short(self.out.at(0, columns - rest).row_mut(row, rest), &apply(f, &inputs)[..rest]);
                }
            }
        }
    }
}

/// `out ← f(inputs)`, where all have this shape. An input that is `None` is `out` itself. `f` must be inlined.
#[inline(always)]
pub fn map<const N: usize, F: Fn([f32; N]) -> f32 + Sync>(
    out: &mut [f32],
    shape: &[usize],
    inputs: [Option<Strided<'_>>; N],
    values_per_thread: usize,
    f: &F,
) {
    walk(out, shape, inputs, values_per_thread, &|rectangle| {
        widest(
            #[inline(always)]
            || rectangle.compute(f),
        )
    });
}

/// Cuts the arrays into rectangles whose rows are contiguous or repeated, and shares those among threads.
#[inline(never)]
fn walk<const N: usize>(
    out: &mut [f32],
    shape: &[usize],
    inputs: [Option<Strided<'_>>; N],
    values_per_thread: usize,
    compute: &(dyn Fn(Rectangle<N>) + Sync),
) {
    let dense = Strided::row_major(&[], shape);
    assert_eq!(out.len(), dense.size());
    let last = shape.iter().rposition(|&length| length > 1);
    let copies = inputs.each_ref().map(|input| {
        let input = input.as_ref().inspect(|input| assert_eq!(input.shape, shape))?;
        input.assert_in_bounds();
        last.is_some_and(|last| input.strides[last] > 1).then(|| copy(input))
    });
    let (parts, out) = (out.len() / values_per_thread, MatrixPtr::new_mut(out, 0));
    let sources: [(MatrixPtr, &[usize]); N] = std::array::from_fn(|index| match (&copies[index], &inputs[index]) {
        (Some(copy), _) => (MatrixPtr::new(copy, 0), &dense.strides[..]),
        (_, Some(input)) => (MatrixPtr::new(input.values, 0), &input.strides[..]),
        _ => (out, &dense.strides[..]),
    });
    let axes = merged_axes(shape, sources.map(|(_, strides)| strides));
    let (&Axis { length: columns, strides: steps }, outer) = axes.split_last().expect("there are two axes");
    let lines = outer[outer.len() - 1];
    let run = |row: usize, column: usize, dims: [usize; 2]| {
        let offsets = offsets(outer, row);
        compute(Rectangle {
            dims,
            out: MatrixPtr { stride: columns, ..out.at(0, row * columns + column) },
            inputs: std::array::from_fn(|index| MatrixPtr {
                stride: lines.strides[index],
                ..sources[index].0.at(0, offsets[index] + column * steps[index])
            }),
            is_repeated: steps.map(|step| step == 0),
        })
    };
    match outer.iter().map(|axis| axis.length).product() {
        1 => crew::split(columns, parts, LANES, &|part, _| run(0, part.start, [1, part.len()])),
        rows => crew::split(rows, parts, 1, &|mut part, _| {
            while !part.is_empty() {
                let count = part.len().min(lines.length - part.start % lines.length);
                run(part.start, 0, [count, columns]);
                part.start += count;
            }
        }),
    }
}

/// The array's values in row-major order.
pub fn copy(array: &Strided<'_>) -> Floats {
    array.assert_in_bounds();
    let mut out = Floats::new(array.size());
    let mut axes = merged_axes(&array.shape, [&array.strides, &Strided::row_major(&[], &array.shape).strides]);
    let Axis { length: rows, strides: [stride, _] } = axes.pop().expect("there are two axes");
    if stride <= 1 {
        map(&mut out, &array.shape, [Some(array.clone())], CHEAP, &|[value]| value);
        return out;
    }
    let Some(contiguous) = axes.iter().position(|axis| axis.strides[0] == 1) else {
        for (index, line) in out.chunks_mut(rows).enumerate() {
            let values = array.values[offsets(&axes, index)[0]..].iter().step_by(stride);
            line.iter_mut().zip(values).for_each(|(out, value)| *out = *value);
        }
        return out;
    };
    let Axis { length: columns, strides: [_, out_stride] } = axes.remove(contiguous);
    let (source, target) = (MatrixPtr::new(array.values, stride), MatrixPtr::new_mut(&mut out, out_stride));
    let bands = columns.div_ceil(SQUARE);
    crew::split(array.size() / (rows * columns) * bands, array.size() / CHEAP, 1, &|part, _| {
        for band in part {
            let ([from, to], left) = (offsets(&axes, band / bands), band % bands * SQUARE);
            for top in (0..rows).step_by(SQUARE) {
                let dims = [SQUARE.min(rows - top), SQUARE.min(columns - left)];
                // SAFETY: the square lies in the array, which is in bounds, and each band of the output is one part's.
                unsafe { transposed(target.at(left, to + top), source.at(top, from + left), dims) }
            }
        }
    });
    out
}
