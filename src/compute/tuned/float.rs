//! The tuned backend's operations on float tensors, and its activations.

use burn_backend::{
    BoolDType, DType, Distribution, ExecutionError, FloatDType, IntDType, Scalar, Shape, Slice, TensorData,
    ops::{ActivationOps, BoolTensorOps, FloatTensorOps, GridSampleOptions},
    tensor::IndexingUpdateOp,
};
use burn_flex::{Flex, FlexDevice, FlexTensor, FlexTensor as T};

use super::{
    Tuned,
    delegate::delegate,
    elementwise::{elementwise, map},
    tensor::{self, Dense, new, shape, suit, view},
};
use crate::compute::{
    Floats,
    cpu::arrays::{self, CHEAP, COSTLY, Reduction},
};

fn reduce(tensor: &T, axis: usize, reduction: Reduction) -> T {
    let mut shape = shape(tensor).to_vec();
    let dims = [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()];
    shape[axis] = 1;
    new(arrays::reduce(&Dense::new(tensor), dims, reduction), &shape)
}

fn filled(shape: Shape, value: f32, dtype: FloatDType) -> T {
    if dtype != FloatDType::F32 || shape.num_elements() == 0 {
        return Flex::float_full(shape, value.into(), &FlexDevice, dtype);
    }
    map([new(Floats::new(shape.num_elements()), &shape)], CHEAP, move |_| value)
}

impl FloatTensorOps<Self> for Tuned {
    elementwise! {
        float_add(a, b), CHEAP => a + b;
        float_sub(a, b), CHEAP => a - b;
        float_mul(a, b), CHEAP => a * b;
        float_div(a, b), CHEAP => a / b;
        float_add_scalar(a; b), CHEAP => a + b;
        float_sub_scalar(a; b), CHEAP => a - b;
        float_mul_scalar(a; b), CHEAP => a * b;
        float_div_scalar(a; b), CHEAP => a / b;
        float_neg(a), CHEAP => -a;
        float_exp(a), COSTLY => arrays::exp(a);
        float_tanh(a), COSTLY => arrays::tanh(a).0;
    }

    fn float_zeros(shape: Shape, _: &FlexDevice, dtype: FloatDType) -> T {
        filled(shape, 0.0, dtype)
    }

    fn float_ones(shape: Shape, _: &FlexDevice, dtype: FloatDType) -> T {
        filled(shape, 1.0, dtype)
    }

    fn float_reshape(tensor: T, shape: Shape) -> T {
        if suit([&tensor]) { tensor::reshape(tensor, &shape) } else { Flex::float_reshape(tensor, shape) }
    }

    fn float_matmul(left: T, right: T) -> T {
        if !suit([&left, &right]) || shape(&left).len() < 2 || shape(&left).len() != shape(&right).len() {
            return Flex::float_matmul(left, right);
        }
        let (values, shape) = arrays::matmul(view(&left), view(&right), None);
        new(values, &shape)
    }

    fn float_mask_fill(tensor: T, mask: T, value: Scalar) -> T {
        if !suit([&tensor]) || shape(&mask).len() != shape(&tensor).len() {
            return Flex::float_mask_fill(tensor, mask, value);
        }
        // A mask is often a view that repeats a small one.
        let repeated = (0..shape(&mask).len()).filter(|&axis| mask.layout().strides()[axis] == 0);
        let mask = repeated
            .filter(|&axis| shape(&mask)[axis] == shape(&tensor)[axis])
            .fold(mask.clone(), |mask, axis| mask.narrow(axis, 0, 1));
        let value: f32 = value.elem();
        map(
            [tensor, Flex::bool_into_float(mask, FloatDType::F32)],
            CHEAP,
            move |[a, mask]| if mask == 0.0 { a } else { value },
        )
    }

    fn float_sum(tensor: T) -> T {
        if suit([&tensor]) {
            new(vec![arrays::total(&Dense::new(&tensor))].into(), &[1])
        } else {
            Flex::float_sum(tensor)
        }
    }

    fn float_mean(tensor: T) -> T {
        let size = tensor.layout().num_elements() as f64;
        if suit([&tensor]) {
            Self::float_div_scalar(Self::float_sum(tensor), size.into())
        } else {
            Flex::float_mean(tensor)
        }
    }

    fn float_sum_dim(tensor: T, axis: usize) -> T {
        match shape(&tensor)[axis] {
            _ if !suit([&tensor]) => Flex::float_sum_dim(tensor, axis),
            1 => tensor,
            _ => reduce(&tensor, axis, Reduction::Sum),
        }
    }

    fn float_mean_dim(tensor: T, axis: usize) -> T {
        if !suit([&tensor]) {
            return Flex::float_mean_dim(tensor, axis);
        }
        // A factor of 1 / n would be rounded, and the mean of equal values would then differ from them.
        let length = shape(&tensor)[axis] as f64;
        Self::float_div_scalar(Self::float_sum_dim(tensor, axis), length.into())
    }

    fn float_max_dim(tensor: T, axis: usize) -> T {
        if suit([&tensor]) { reduce(&tensor, axis, Reduction::Max) } else { Flex::float_max_dim(tensor, axis) }
    }

    fn float_slice_assign(mut tensor: T, slices: &[Slice], value: T) -> T {
        match (tensor::unshared_run(&tensor, slices, &value), value.dtype()) {
            (Some(run), DType::F32) => {
                tensor.storage_mut::<f32>()[run].copy_from_slice(value.to_contiguous().storage())
            }
            (Some(run), DType::F64) => {
                tensor.storage_mut::<f64>()[run].copy_from_slice(value.to_contiguous().storage())
            }
            // Flex always copies the whole tensor.
            _ => return Flex::float_slice_assign(tensor, slices, value),
        }
        tensor
    }

    delegate! {
        [float_from_data] (TensorData, &FlexDevice) -> T;
        [float_random] (Shape, Distribution, &FlexDevice, FloatDType) -> T;
        [float_into_data] (T) -> impl Future<Output = Result<TensorData, ExecutionError>> + Send;
        [float_device] (&T) -> FlexDevice;
        [float_to_device] (T, &FlexDevice) -> T;
        [float_detach float_recip float_sign float_max float_min float_prod float_log float_log1p float_sqrt float_abs
            float_cos float_sin float_tan float_cosh float_sinh float_acos float_acosh float_asin float_asinh float_atan
            float_atanh float_round float_floor float_ceil float_trunc float_erf float_transpose float_max_abs] (T) ->
            T;
        [float_into_int] (T, IntDType) -> T;
        [float_empty] (Shape, &FlexDevice, FloatDType) -> T;
        [float_remainder float_gather_nd float_powf float_atan2 float_powi] (T, T) -> T;
        [float_remainder_scalar float_clamp_min float_clamp_max float_powf_scalar_impl] (T, Scalar) -> T;
        [float_cross] (T, T, usize) -> T;
        [float_swap_dims float_repeat_dim] (T, usize, usize) -> T;
        [float_permute float_flip] (T, &[usize]) -> T;
        [float_cat] (Vec<T>, usize) -> T;
        [float_gather] (usize, T, T) -> T;
        [float_scatter_add] (usize, T, T, T) -> T;
        [float_scatter_nd] (T, T, T, IndexingUpdateOp) -> T;
        [float_select] (T, usize, T) -> T;
        [float_select_add] (T, usize, T, T) -> T;
        [float_slice] (T, &[Slice]) -> T;
        [float_mask_where] (T, T, T) -> T;
        [float_equal float_greater float_greater_equal float_lower float_lower_equal float_not_equal] (T, T, BoolDType)
            -> T;
        [float_equal_elem float_greater_elem float_greater_equal_elem float_lower_elem float_lower_equal_elem
            float_not_equal_elem] (T, Scalar, BoolDType) -> T;
        [float_clamp] (T, Scalar, Scalar) -> T;
        [float_min_dim float_prod_dim float_cumsum float_cumprod float_cummin float_cummax float_max_abs_dim] (T, usize)
            -> T;
        [float_max_dim_with_indices float_min_dim_with_indices] (T, usize, IntDType) -> (T, T);
        [float_any float_all float_is_nan float_is_inf] (T, BoolDType) -> T;
        [float_any_dim float_all_dim] (T, usize, BoolDType) -> T;
        [float_cast] (T, FloatDType) -> T;
        [float_argmax float_argmin] (T, usize, IntDType) -> T;
        [float_argtopk] (T, usize, usize, IntDType) -> T;
        [float_expand] (T, Shape) -> T;
        [float_unfold] (T, usize, usize, usize) -> T;
        [float_grid_sample_2d] (T, T, GridSampleOptions) -> T;
        [float_full] (Shape, Scalar, &FlexDevice, FloatDType) -> T;
        [float_sort] (T, usize, bool) -> T;
        [float_sort_with_indices] (T, usize, bool, IntDType) -> (T, T);
        [float_argsort] (T, usize, bool, IntDType) -> T;
    }
}

impl ActivationOps<Self> for Tuned {
    elementwise! {
        relu(z), CHEAP => arrays::relu(z).0;
        relu_backward(output, gradient), CHEAP => if output > 0.0 { gradient } else { 0.0 };
        gelu(z), COSTLY => arrays::gelu(z).0;
        gelu_backward(z, gradient), COSTLY => gradient * arrays::gelu(z).1;
        sigmoid(z), COSTLY => 1.0 / (1.0 + arrays::exp(-z));
        sigmoid_backward(output, gradient), CHEAP => gradient * output * (1.0 - output);
    }

    // Softmax is left to Burn's composition of the operations above. Flex's own is slower on masked attention weights.
    delegate! {
        [leaky_relu] (T, Scalar) -> T;
        [prelu log_sigmoid_backward] (T, T) -> T;
        [hard_sigmoid] (T, Scalar, Scalar) -> T;
        [log_sigmoid] (T) -> T;
    }
}
