//! Single operations on arrays of any rank and any strides, for the tuned backend. Results are in row-major order.

mod images;
mod map;
mod matmul;
mod reduce;
mod strided;

pub use images::{convolve, max_pool, unpool};
pub use map::{copy, map};
pub use matmul::matmul;
pub use reduce::{Reduction, reduce, sum_channels, total};
pub use strided::Strided;

pub use super::{
    crew::{CHEAP, COSTLY},
    math::{exp, gelu, relu, tanh},
};
