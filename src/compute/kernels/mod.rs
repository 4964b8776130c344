//! Single kernels on tensors, for the eager executor and for code that has no plan.

mod buffer;
mod operands;
mod portable;

pub(crate) use buffer::Buffer;
pub(crate) use operands::{Activated, Moments, Operand, Product};
pub(super) use portable::scale;
pub(crate) use portable::{Kernels, Portable};
