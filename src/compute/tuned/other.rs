//! The tuned backend's integer, boolean and quantised tensors, which are Flex's throughout.

use std::ops::Range;

use burn_backend::{
    BoolDType, Distribution, ExecutionError, FloatDType, IntDType, Scalar, Shape, Slice, TensorData,
    ops::{BoolTensorOps, IntTensorOps, QTensorOps, TransactionOps},
    quantization::{QuantScheme, QuantizationParametersPrimitive},
    tensor::IndexingUpdateOp,
};
use burn_flex::{Flex, FlexDevice, FlexQTensor, FlexTensor as T};

use super::{Tuned, delegate::delegate};

impl IntTensorOps<Self> for Tuned {
    delegate! {
        [int_from_data] (TensorData, &FlexDevice) -> T;
        [int_into_data] (T) -> impl Future<Output = Result<TensorData, ExecutionError>> + Send;
        [int_device] (&T) -> FlexDevice;
        [int_to_device] (T, &FlexDevice) -> T;
        [int_cat] (Vec<T>, usize) -> T;
        [int_reshape int_expand] (T, Shape) -> T;
        [int_slice] (T, &[Slice]) -> T;
        [int_empty int_zeros int_ones] (Shape, &FlexDevice, IntDType) -> T;
        [int_mask_where] (T, T, T) -> T;
        [int_mask_fill] (T, T, Scalar) -> T;
        [int_slice_assign] (T, &[Slice], T) -> T;
        [int_gather] (usize, T, T) -> T;
        [int_scatter_add] (usize, T, T, T) -> T;
        [int_scatter_nd] (T, T, T, IndexingUpdateOp) -> T;
        [int_gather_nd int_add int_sub int_mul int_div int_remainder int_matmul bitwise_and bitwise_or bitwise_xor
            bitwise_left_shift bitwise_right_shift int_powi] (T, T) -> T;
        [int_select] (T, usize, T) -> T;
        [int_select_add] (T, usize, T, T) -> T;
        [int_equal int_greater int_greater_equal int_lower int_lower_equal int_not_equal] (T, T, BoolDType) -> T;
        [int_equal_elem int_greater_elem int_greater_equal_elem int_lower_elem int_lower_equal_elem int_not_equal_elem]
            (T, Scalar, BoolDType) -> T;
        [int_add_scalar int_sub_scalar int_mul_scalar int_div_scalar int_remainder_scalar bitwise_and_scalar
            bitwise_or_scalar bitwise_xor_scalar bitwise_left_shift_scalar bitwise_right_shift_scalar int_clamp_min
            int_clamp_max int_powi_scalar int_powi_scalar_impl] (T, Scalar) -> T;
        [int_into_float] (T, FloatDType) -> T;
        [int_swap_dims int_argtopk int_repeat_dim] (T, usize, usize) -> T;
        [int_permute int_flip] (T, &[usize]) -> T;
        [int_random] (Shape, Distribution, &FlexDevice, IntDType) -> T;
        [int_sum int_prod int_abs bitwise_not int_neg int_sign int_mean int_max int_min int_transpose int_max_abs] (T)
            -> T;
        [int_sum_dim int_prod_dim int_mean_dim int_cumsum int_cumprod int_cummin int_cummax int_argmax int_argmin
            int_max_dim int_min_dim int_max_abs_dim] (T, usize) -> T;
        [int_cast] (T, IntDType) -> T;
        [int_unfold] (T, usize, usize, usize) -> T;
        [int_clamp] (T, Scalar, Scalar) -> T;
        [int_max_dim_with_indices int_min_dim_with_indices] (T, usize) -> (T, T);
        [int_any int_all] (T, BoolDType) -> T;
        [int_any_dim int_all_dim] (T, usize, BoolDType) -> T;
        [int_full] (Shape, Scalar, &FlexDevice, IntDType) -> T;
        [int_sort int_argsort] (T, usize, bool) -> T;
        [int_sort_with_indices] (T, usize, bool) -> (T, T);
        [int_arange] (Range<i64>, &FlexDevice, IntDType) -> T;
        [int_arange_step] (Range<i64>, usize, &FlexDevice, IntDType) -> T;
    }
}

impl BoolTensorOps<Self> for Tuned {
    delegate! {
        [bool_from_data] (TensorData, &FlexDevice) -> T;
        [bool_into_data] (T) -> impl Future<Output = Result<TensorData, ExecutionError>> + Send;
        [bool_device] (&T) -> FlexDevice;
        [bool_to_device] (T, &FlexDevice) -> T;
        [bool_cat] (Vec<T>, usize) -> T;
        [bool_reshape bool_expand] (T, Shape) -> T;
        [bool_slice] (T, &[Slice]) -> T;
        [bool_empty bool_zeros bool_ones] (Shape, &FlexDevice, BoolDType) -> T;
        [bool_slice_assign] (T, &[Slice], T) -> T;
        [bool_into_int] (T, IntDType) -> T;
        [bool_into_float] (T, FloatDType) -> T;
        [bool_swap_dims bool_repeat_dim] (T, usize, usize) -> T;
        [bool_permute bool_flip] (T, &[usize]) -> T;
        [bool_equal bool_and bool_or bool_xor bool_not_equal] (T, T) -> T;
        [bool_not bool_any bool_all bool_transpose] (T) -> T;
        [bool_mask_where] (T, T, T) -> T;
        [bool_mask_fill] (T, T, Scalar) -> T;
        [bool_gather] (usize, T, T) -> T;
        [bool_scatter_or] (usize, T, T, T) -> T;
        [bool_equal_elem bool_not_equal_elem] (T, Scalar) -> T;
        [bool_unfold] (T, usize, usize, usize) -> T;
        [bool_any_dim bool_all_dim] (T, usize) -> T;
        [bool_select] (T, usize, T) -> T;
        [bool_select_or] (T, usize, T, T) -> T;
        [bool_argwhere] (T, IntDType) -> impl Future<Output = T> + 'static + Send;
    }
}

impl QTensorOps<Self> for Tuned {
    fn quantize(tensor: T, scheme: &QuantScheme, parameters: QuantizationParametersPrimitive<Self>) -> FlexQTensor {
        Flex::quantize(tensor, scheme, QuantizationParametersPrimitive { scales: parameters.scales })
    }

    delegate! {
        [q_from_data] (TensorData, &FlexDevice) -> FlexQTensor;
        [quantize_dynamic] (T, &QuantScheme) -> FlexQTensor;
        [dequantize] (FlexQTensor, FloatDType) -> T;
        [q_device] (&FlexQTensor) -> FlexDevice;
        [q_to_device] (FlexQTensor, &FlexDevice) -> FlexQTensor;
        [q_reshape q_expand] (FlexQTensor, Shape) -> FlexQTensor;
        [q_into_data] (FlexQTensor) -> impl Future<Output = Result<TensorData, ExecutionError>> + Send;
        [q_swap_dims] (FlexQTensor, usize, usize) -> FlexQTensor;
        [q_permute q_flip] (FlexQTensor, &[usize]) -> FlexQTensor;
        [q_select] (FlexQTensor, usize, T) -> FlexQTensor;
        [q_slice] (FlexQTensor, &[Slice]) -> FlexQTensor;
        [q_argmax q_argmin] (FlexQTensor, usize, IntDType) -> T;
        [q_gather] (usize, FlexQTensor, T) -> FlexQTensor;
    }
}

impl TransactionOps<Self> for Tuned {}
