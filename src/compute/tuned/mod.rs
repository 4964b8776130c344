//! A Burn backend that is Flex, but for the operations that a training step spends its time in.

mod delegate;
mod elementwise;
mod float;
mod module;
mod other;
mod tensor;

use burn::tensor::{
    DType,
    backend::{Backend, BackendTypes, DTypeUsageSet},
};
use burn_flex::{Flex, FlexDevice, FlexQTensor, FlexTensor};
pub(super) use tensor::{is_row_major, reshape};

/// Burn's CPU backend Flex, with this crate's kernels for the f32 operations that training spends its time in.
///
/// Those are matrix products, 2-D convolutions, max pooling, arithmetic with broadcasts, sums and the usual activations.
/// They give Flex's results up to rounding, and all else is Flex's. It is the [`DefaultBackend`](crate::DefaultBackend)
/// unless a feature chooses another. `docs/stock.md` has the rest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tuned;

impl BackendTypes for Tuned {
    type Device = FlexDevice;
    type FloatTensorPrimitive = FlexTensor;
    type FloatElem = f32;
    type IntTensorPrimitive = FlexTensor;
    type IntElem = i32;
    type BoolTensorPrimitive = FlexTensor;
    type BoolElem = bool;
    type QuantizedTensorPrimitive = FlexQTensor;
}

impl Backend for Tuned {
    fn name(_: &FlexDevice) -> String {
        "tuned flex".into()
    }

    fn seed(device: &FlexDevice, seed: u64) {
        Flex::seed(device, seed);
    }

    fn dtype_usage(device: &FlexDevice, dtype: DType) -> DTypeUsageSet {
        Flex::dtype_usage(device, dtype)
    }

    fn device_count(kind: u16) -> usize {
        Flex::device_count(kind)
    }
}
