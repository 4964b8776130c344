//! Products of stacks of matrices.

use super::{
    map::copy,
    strided::{Strided, merged_axes, offsets},
};
use crate::compute::{
    Floats, Onto,
    cpu::{
        pack::View,
        product::{Factors, multiply},
    },
};

/// The stride and the transposition by which the product can read an array's last two axes in place, if there are any.
fn in_place(array: &Strided<'_>) -> Option<(usize, bool)> {
    let (&[rows, columns], &[down, across]) = array.shape.last_chunk().zip(array.strides.last_chunk())?;
    let lines = |count: usize, length: usize, stride: usize, step: usize| {
        let stride = if count == 1 { length } else { stride };
        ((step == 1 || length == 1) && stride >= length).then_some(stride)
    };
    let plain = lines(rows, columns, down, across).map(|stride| (stride, false));
    plain.or(lines(columns, rows, across, down).map(|stride| (stride, true)))
}

/// `left × right + bias` and its shape. The axes before the last two are broadcast.
pub fn matmul(left: Strided<'_>, right: Strided<'_>, bias: Option<&[f32]>) -> (Floats, Vec<usize>) {
    let copies = [&left, &right].map(|array| in_place(array).is_none().then(|| copy(array)));
    let [mut left, mut right] = [(left, &copies[0]), (right, &copies[1])].map(|(array, copy)| match copy {
        Some(copy) => Strided::row_major(copy, &array.shape),
        None => array,
    });
    let forms = [&left, &right].map(|array| in_place(array).expect("the array is in row-major order, if no other"));
    let stack = left.shape.len() - 2;
    let [[rows, depth], [right_depth, columns]] = [&mut left, &mut right].map(|array| {
        array.strides.truncate(stack);
        array.shape.split_off(stack).try_into().expect("both factors have the same rank")
    });
    assert_eq!(depth, right_depth, "the factors of a product must agree");
    let mut shape: Vec<usize> = left.shape.iter().zip(&right.shape).map(|(left, right)| *left.max(right)).collect();
    let arrays = [left.broadcast(&shape), right.broadcast(&shape)];
    let mut axes = merged_axes(&shape, [&arrays[0].strides, &arrays[1].strides]);
    // Matrices that follow one another and share their right factor are one matrix.
    let joined =
        axes.pop_if(|last| !forms[0].1 && last.strides == [rows * forms[0].0, 0]).map_or(1, |axis| axis.length);
    let count = axes.iter().map(|axis| axis.length).product();
    shape.extend([rows, columns]);

    let mut out = Floats::new(shape.iter().product());
    multiply(&mut out, [count, joined * rows, columns], depth, 1.0, &|index| {
        let starts = offsets(&axes, index);
        let view = |side: usize| {
            let (stride, transposed) = forms[side];
            View { values: &arrays[side].values[starts[side]..], stride, transposed }
        };
        Factors { onto: bias.map_or(Onto::Zero, Onto::Row), views: [view(0), view(1)] }
    });
    (out, shape)
}
