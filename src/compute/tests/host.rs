//! Direct access to Flex's tensors: the right values for every layout, and no copy where none is needed.

use burn::{
    backend::{Autodiff, Flex},
    prelude::*,
    tensor::{DType, TensorPrimitive},
};

use crate::compute::{host, to_f64s};

/// The numbers from 0 as a matrix of 4 × 3.
fn counting<B: Backend>() -> Tensor<B, 2> {
    host::from_vec((0..12).map(|value| value as f32).collect(), [4, 3], &Default::default())
}

/// The address of the buffer that a tensor is a view of.
fn buffer<const D: usize>(tensor: &Tensor<Flex, D>) -> *const u8 {
    let TensorPrimitive::Float(primitive) = tensor.clone().into_primitive() else {
        unreachable!("it is not quantised")
    };
    primitive.bytes().as_ptr()
}

type View = fn(Tensor<Flex, 2>) -> Tensor<Flex, 2>;

/// Views of [`counting`], each with its values and with whether those lie in row-major order.
const VIEWS: [(View, &[u8], bool); 7] = [
    (|all| all, &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11], true),
    (|all| all.narrow(0, 0, 2), &[0, 1, 2, 3, 4, 5], true),
    (|all| all.narrow(0, 1, 2), &[3, 4, 5, 6, 7, 8], true),
    (|all| all.narrow(0, 2, 1).transpose(), &[6, 7, 8], true),
    (|all| all.narrow(1, 1, 1), &[1, 4, 7, 10], false),
    (|all| all.narrow(0, 1, 2).transpose(), &[3, 6, 4, 7, 5, 8], false),
    (|all| all.narrow(0, 0, 2).flip([1]), &[2, 1, 0, 5, 4, 3], false),
];

#[test]
fn views_are_read_in_place_if_they_are_row_major() {
    for (view, expected, is_row_major) in VIEWS {
        let expected: Vec<f32> = expected.iter().copied().map(f32::from).collect();
        let all = counting::<Flex>();
        let values = host::read(&view(all.clone()));
        assert_eq!(values[..], expected);
        assert_eq!(host::read(&all).as_ptr_range().contains(&values.as_ptr()), is_row_major, "{expected:?}");
        assert_eq!(host::into_vec(view(all)), expected);
        assert_eq!(host::into_vec(view(counting())), expected);
    }
}

#[test]
fn views_are_reshaped_in_place_if_they_are_row_major() {
    for dtype in [DType::F32, DType::F64] {
        for (view, expected, is_row_major) in VIEWS {
            let all = counting::<Flex>().cast(dtype);
            let flat = host::reshape(view(all.clone()), [expected.len()]);
            assert_eq!(buffer(&flat) == buffer(&all), is_row_major, "{dtype:?} {expected:?}");
            assert_eq!(flat.dtype(), dtype);
            // Flex's own operations must read the reshaped view rightly too.
            let doubled: Vec<f64> = expected.iter().map(|&value| 2.0 * f64::from(value)).collect();
            assert_eq!(to_f64s(flat.clone() + flat), doubled);
        }
    }
}

#[test]
fn memory_is_taken_over_only_from_a_tensor_that_has_no_clone() {
    fn check<B: Backend>() {
        let tensor = counting::<B>();
        let address = host::read(&tensor).as_ptr();
        for copy in [host::into_vec(tensor.clone()), host::reuse(Some(tensor.clone()), 12)] {
            assert_ne!(copy.as_ptr(), address);
        }
        let values = host::reuse(Some(host::detached(tensor)), 6);
        assert_eq!(values.as_ptr(), address);
        let values = host::into_vec(host::from_vec::<B, 2>(values, [1, 6], &Default::default()).transpose());
        assert_eq!(values.as_ptr(), address);
    }
    check::<Flex>();
    check::<Autodiff<Flex>>();
}

#[test]
fn f64_values_keep_all_their_digits() {
    let values = vec![1.0 + f64::EPSILON, 1e-300, -1e300, 0.1];
    let tensor =
        Tensor::<Flex, 2>::from_data(TensorData::new(values.clone(), [2, 2]), (&Default::default(), DType::F64));
    assert_eq!(to_f64s(host::detached(tensor.clone())), values);
    assert_eq!(to_f64s(host::join(vec![tensor.clone(), tensor], [8])), values.repeat(2));
}
