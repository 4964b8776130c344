//! The executors and the kernels against their definitions, and the verifier against faulty programs.

mod executors;
mod generator;
#[cfg(feature = "flex")]
mod host;
mod kernels;
mod planning;
mod verifier;
