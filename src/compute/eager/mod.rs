//! The executor that runs one operation at a time on Burn's tensors. On the portable kernels it defines every result.

mod executor;
pub(super) mod images;
mod interpreter;
mod transform;

pub(super) use executor::EagerExecutor;
pub(super) use interpreter::Interpreter;
