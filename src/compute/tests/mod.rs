//! The executors and the kernels against their definitions, and the verifier against faulty programs.

mod kernels;
