//! Flex's tensors as the kernels' arrays, and back.

use std::ops::{Deref, Range};

use burn::tensor::{DType, Slice};
use burn_flex::{FlexTensor, Layout};

use super::Tuned;
use crate::compute::{
    Floats,
    choice::{self, Kind},
    cpu::arrays::{self, Strided},
};

/// Whether our kernels take these tensors. They must be of f32, not empty and not flipped.
pub(super) fn suit<'a>(tensors: impl IntoIterator<Item = &'a FlexTensor>) -> bool {
    let suits = |tensor: &FlexTensor| {
        let layout = tensor.layout();
        tensor.dtype() == DType::F32 && layout.num_elements() > 0 && layout.strides().iter().all(|&stride| stride >= 0)
    };
    tensors.into_iter().all(suits) && choice::kind::<Tuned>(DType::F32) == Kind::Cpu
}

pub(super) fn shape(tensor: &FlexTensor) -> &[usize] {
    tensor.layout().shape()
}

/// The view of a tensor that [suits](suit) the kernels.
pub(super) fn view(tensor: &FlexTensor) -> Strided<'_> {
    let layout = tensor.layout();
    let strides = layout.strides().iter().map(|&stride| stride as usize).collect();
    Strided { values: &tensor.storage()[layout.start_offset()..], shape: shape(tensor).into(), strides }
}

pub(super) fn new(values: Floats, shape: &[usize]) -> FlexTensor {
    FlexTensor::new(values.0, Layout::contiguous(shape.to_vec().into()), DType::F32)
}

/// Unlike Flex's `is_contiguous`, this ignores the strides of axes of length 1, as a transposed row has one.
pub(in crate::compute) fn is_row_major(layout: &Layout) -> bool {
    let mut expected = 1;
    for (&length, &stride) in layout.shape().iter().zip(layout.strides()).rev() {
        if length != 1 && stride != expected {
            return false;
        }
        expected *= length as isize;
    }
    true
}

/// Unlike Flex's `reshape`, this does not copy a view that starts inside its buffer, such as a batch of rows.
pub(in crate::compute) fn reshape(tensor: FlexTensor, shape: &[usize]) -> FlexTensor {
    let dense = Layout::contiguous(shape.to_vec().into());
    assert_eq!(dense.num_elements(), tensor.layout().num_elements(), "a reshape keeps the number of values");
    if is_row_major(tensor.layout()) {
        let start = tensor.layout().start_offset();
        tensor.with_layout(Layout::new(dense.shape().clone(), dense.strides().to_vec(), start))
    } else if suit([&tensor]) {
        new(arrays::copy(&view(&tensor)), shape)
    } else {
        tensor.to_contiguous().with_layout(dense)
    }
}

/// Where in a tensor's memory `value` would be assigned, if these slices are one run of it and it has no other owner.
pub(super) fn unshared_run(tensor: &FlexTensor, slices: &[Slice], value: &FlexTensor) -> Option<Range<usize>> {
    let (layout, length) = (tensor.layout(), value.layout().num_elements());
    let ranges = slices.iter().zip(shape(tensor)).map(|(slice, &side)| slice.to_range(side));
    let offset: isize = ranges.zip(layout.strides()).map(|(range, stride)| range.start as isize * stride).sum();
    let part = Layout::new(value.layout().shape().clone(), layout.strides().to_vec(), 0);
    let is_run = slices.iter().all(|slice| slice.step == 1) && is_row_major(layout) && is_row_major(&part);
    (is_run && length > 0 && tensor.is_unique() && tensor.dtype() == value.dtype()).then(|| {
        let start = layout.start_offset() + offset as usize;
        start..start + length
    })
}

/// The values of a tensor that [suits](suit) the kernels, in row-major order.
pub(super) struct Dense(FlexTensor);

impl Dense {
    pub fn new(tensor: &FlexTensor) -> Self {
        Self(reshape(tensor.clone(), &[tensor.layout().num_elements()]))
    }
}

impl Deref for Dense {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.0.storage()[self.0.layout().start_offset()..][..self.0.layout().num_elements()]
    }
}
