//! States on their way from one rank of a pipeline to the next.

use burn::{prelude::*, tensor::DType};

use crate::compute;

/// A state as it travels.
pub(crate) fn sent_state<B: Backend, const D: usize>(state: Tensor<B, D>, as_bf16: bool) -> TensorData {
    let data = compute::to_data(state);
    if as_bf16 { data.convert_dtype(DType::BF16) } else { data }
}

/// Moves a state out of a request.
pub(crate) fn take_state(data: &mut TensorData) -> TensorData {
    std::mem::replace(data, TensorData::new(Vec::<f32>::new(), [0]))
}
