//! Every operation and module that this crate replaces, against Burn's own, forward and backward.
#![cfg(feature = "flex")]

#[path = "../common/mod.rs"]
mod common;
mod modules;
mod operations;

use burn::{backend::Autodiff, prelude::*};
use common::*;

type Ours = Autodiff<backburn::Tuned>;
type Burns = Autodiff<burn::backend::Flex>;

/// Runs an expression on both backends, where it sees `B`, and compares the lists of numbers that it gives.
#[macro_export]
macro_rules! same_on_both {
    ($tolerance:expr, $body:expr) => {{
        let found: Vec<Vec<f64>> = {
            type B = $crate::Ours;
            $body
        };
        let expected: Vec<Vec<f64>> = {
            type B = $crate::Burns;
            $body
        };
        $crate::assert_same(&found, &expected, $tolerance);
    }};
}

/// The tolerance is a share of each list's largest number.
fn assert_same(found: &[Vec<f64>], expected: &[Vec<f64>], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert_eq!(found.len(), expected.len(), "result {index}");
        let scale =
            expected.iter().filter(|value| value.is_finite()).fold(1.0, |most: f64, value| most.max(value.abs()));
        for (found, expected) in found.iter().zip(expected) {
            let is_close = found == expected || (found - expected).abs() <= tolerance * scale;
            assert!(is_close, "result {index} has {found}, not {expected}");
        }
    }
}

/// Burn's `backward` can free the graph of another thread, so the tests take turns.
fn turn() -> std::sync::MutexGuard<'static, ()> {
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    TURN.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// The output's shape and values, and the gradients of a random projection of it.
fn with_gradients<B: burn::tensor::backend::AutodiffBackend, const D: usize>(
    output: Tensor<B, D>,
    read: impl FnOnce(&B::Gradients) -> Vec<Vec<f64>>,
) -> Vec<Vec<f64>> {
    let gradients = (output.clone() * uniform(output.dims(), 99)).sum().backward();
    [vec![output.dims().map(|side| side as f64).into(), values(output)], read(&gradients)].concat()
}
