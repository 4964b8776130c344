//! The verifier, which is the only source of a [`Program`].
//!
//! The CPU executor offsets raw pointers and the GPU executor indexes one shared buffer, both by the shapes of slots
//! and with no locks. That is sound because a program has passed these checks once, in time linear in its size:
//!
//! - `operands`: each operation by itself has operands that exist, fit one another and do not alias its outputs.
//! - `grouping`: each chain and each stage has a form that the executors can split among threads.
//! - `hazards`: nothing reads a slot while another thread may write it, or before it has a value.
//! - `lifetimes`: a slot that may share memory with others holds a value only during a known run of stages.
//!
//! Each run then only compares its frame and its inputs with what was verified.

mod grouping;
mod hazards;
mod lifetimes;
mod operands;
mod program;

pub(crate) use lifetimes::Lifetime;
pub(super) use operands::Declarations;
pub(crate) use program::Program;
