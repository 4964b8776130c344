//! Views of arrays, and walks over their axes.

/// A read-only array whose axes have any strides that are not negative.
#[derive(Clone)]
pub struct Strided<'a> {
    /// From the array's first value on.
    pub values: &'a [f32],
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
}

impl<'a> Strided<'a> {
    pub fn row_major(values: &'a [f32], shape: &[usize]) -> Self {
        let strides = (1..=shape.len()).map(|next| shape[next..].iter().product()).collect();
        Self { values, shape: shape.into(), strides }
    }

    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// The view whose axes of length 1 are repeated to fit this shape, which has the same rank.
    pub fn broadcast(mut self, shape: &[usize]) -> Self {
        assert_eq!(self.shape.len(), shape.len(), "the ranks of {:?} and {shape:?} differ", self.shape);
        for ((length, stride), &wanted) in self.shape.iter_mut().zip(&mut self.strides).zip(shape) {
            assert!(*length == wanted || *length == 1, "an axis of {length} cannot be broadcast to {wanted}");
            (*length, *stride) = (wanted, if *length == 1 { 0 } else { *stride });
        }
        self
    }

    /// Panics unless all the array's values lie in `values`.
    pub(super) fn assert_in_bounds(&self) {
        let last: usize = self.shape.iter().zip(&self.strides).map(|(length, stride)| (length - 1) * stride).sum();
        assert!(last < self.values.len());
    }
}

/// An axis that `N` arrays of one shape share, with its stride in each.
#[derive(Clone, Copy)]
pub(super) struct Axis<const N: usize> {
    pub length: usize,
    pub strides: [usize; N],
}

/// The axes of arrays of this shape, merged wherever they follow one another in all. There are at least two.
pub(super) fn merged_axes<const N: usize>(shape: &[usize], strides: [&[usize]; N]) -> Vec<Axis<N>> {
    let mut axes = vec![Axis { length: 1, strides: [0; N] }; 2];
    for (axis, &length) in shape.iter().enumerate().filter(|&(_, &length)| length > 1) {
        let strides = strides.map(|strides| strides[axis]);
        match axes.last_mut() {
            Some(last) if last.length == 1 || last.strides == strides.map(|stride| stride * length) => {
                *last = Axis { length: last.length * length, strides }
            }
            _ => axes.push(Axis { length, strides }),
        }
    }
    axes
}

/// Where the position with this row-major index along these axes lies in each array.
pub(super) fn offsets<const N: usize>(axes: &[Axis<N>], mut index: usize) -> [usize; N] {
    let mut offsets = [0; N];
    for axis in axes.iter().rev().filter(|axis| axis.length > 1) {
        for (offset, stride) in offsets.iter_mut().zip(axis.strides) {
            *offset += index % axis.length * stride;
        }
        index /= axis.length;
    }
    offsets
}
