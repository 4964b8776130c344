//! `Variable` and `Function`.

#[path = "../common/mod.rs"]
mod common;

mod functions;
mod graphs;
mod operators;

use backburn::autograd::Variable;
use burn::prelude::*;
use common::B;

/// A leaf that requires its gradient.
fn leaf(values: &[f64], shape: &[usize]) -> Variable<B> {
    let flat = Tensor::<B, 1>::from_data(values, &Default::default());
    Variable::new(flat).reshape(shape).unwrap().require_grad()
}

fn vector(values: &[f64]) -> Variable<B> {
    leaf(values, &[values.len()])
}

fn grad(variable: &Variable<B>) -> Vec<f64> {
    variable.grad().expect("a gradient has arrived").to_vec()
}
