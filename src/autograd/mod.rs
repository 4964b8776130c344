//! A shared-handle autograd [`Variable`], for what Burn's autodiff withholds: gradients that
//! accumulate, gradients of non-leaves, a graph that can be run twice, and custom functions with
//! any number of inputs and outputs.
//!
//! ```
//! use backburn::autograd::Variable;
//! use burn::Tensor;
//! type B = backburn::DefaultBackend;
//!
//! let x = Variable::new(Tensor::<B, 1>::from_data([1.0, 2.0], &Default::default())).require_grad();
//! let square = &x * &x;
//! let loss = (&square * 3.0).sum();
//! loss.backward()?;
//! loss.backward()?;
//! assert_eq!(x.grad().unwrap().to_vec(), [12.0, 24.0]);
//! assert_eq!(square.grad().unwrap().to_vec(), [6.0, 6.0]);
//! # Ok::<(), backburn::Error>(())
//! ```

mod array;
mod backward;
mod bridge;
mod function;
mod graph;
mod operation;
mod operators;
mod variable;

pub use array::Array;
pub use function::{Function, Saved};
pub use variable::{Origin, Variable};
