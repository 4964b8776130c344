//! What programs are made of: slots, the operations on them, and the stages that group those.

mod activation;
mod convolution;
mod descent;
mod draws;
mod frame;
mod operation;
mod pooling;
mod shrinking;
mod slot;
mod stage;
mod transform;

pub use activation::Activation;
pub(super) use activation::LEAK;
pub(crate) use activation::Nonlinearity;
pub use convolution::Convolution;
pub(crate) use descent::{Adam, Descent};
#[cfg(feature = "_gpu")]
pub(super) use draws::MURMUR;
pub(crate) use draws::{Draw, Dropout, RandomKey};
pub(crate) use frame::Frame;
pub(crate) use operation::{
    Access, Callee, ConvolutionPass, Factor, Granularity, Onto, Operation, Scalar, ScaledConvolution, Term,
};
pub(crate) use pooling::PoolShape;
pub use pooling::{Pooling, Window};
pub(crate) use shrinking::Shrinking;
pub(crate) use slot::{Rows, Shape, Slot};
pub(crate) use stage::{Chain, Stage};
pub(crate) use transform::{NormPass, NormShape, Transform, Weighing};
