//! What the test programs share. Each uses a part of it.
#![allow(dead_code)]

pub mod methods;

use burn::prelude::*;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

pub type B = backburn::DefaultBackend;

pub const ON_CPU: bool = !cfg!(feature = "_gpu");

/// Runs a test function that is generic over the backend on each one that is compiled in.
#[macro_export]
macro_rules! on_each_backend {
    ($test:ident $(, $argument:expr)*) => {{
        #[cfg(all(feature = "flex", any(feature = "ndarray", feature = "_gpu")))]
        $test::<burn::backend::Flex>($($argument),*);
        #[cfg(all(feature = "ndarray", feature = "_gpu"))]
        $test::<burn::backend::NdArray>($($argument),*);
        $test::<backburn::DefaultBackend>($($argument),*);
    }};
}

/// Checks a property on so many seeded cases. The output of a failed test ends with the number of its case.
pub fn for_cases(count: u64, check: impl Fn(&mut Xoshiro256PlusPlus)) {
    // A GPU compiles kernels for nearly every case.
    for case in 0..if ON_CPU { count } else { count.div_ceil(4) } {
        println!("case {case}");
        check(&mut Xoshiro256PlusPlus::seed_from_u64(case));
    }
}

/// Uniform in `[−1, 1)`, and exact in f32.
pub fn uniform<B: Backend, const D: usize>(shape: [usize; D], seed: u64) -> Tensor<B, D> {
    let mut generator = Xoshiro256PlusPlus::seed_from_u64(seed);
    let values: Vec<f32> = (0..shape.iter().product()).map(|_| generator.random_range(-1.0..1.0)).collect();
    Tensor::from_data(TensorData::new(values, shape), &Default::default())
}

pub fn one_hot<B: Backend>([rows, classes]: [usize; 2]) -> Tensor<B, 2> {
    let values: Vec<f32> = (0..rows * classes).map(|at| f32::from(at % classes == at / classes % classes)).collect();
    Tensor::from_data(TensorData::new(values, [rows, classes]), &Default::default())
}

pub fn values<B: Backend, const D: usize>(tensor: Tensor<B, D>) -> Vec<f64> {
    numbers(&tensor.into_data())
}

pub fn numbers(data: &TensorData) -> Vec<f64> {
    data.iter::<f64>().collect()
}

/// Each layer of a dense network, as the activation of its input and a `Linear`.
pub fn linears<B: Backend>(network: &backburn::pc::KppcNetwork<B>) -> Vec<(backburn::Activation, burn::nn::Linear<B>)> {
    let pair = |(layer, module): (&backburn::pc::KppcLayerConfig, _)| match module {
        backburn::pc::BurnModule::Linear(linear) => (layer.unit.activation, linear),
        other => panic!("{other:?} is not dense"),
    };
    network.config().layers.iter().zip(network.to_burn().unwrap()).map(pair).collect()
}

/// The derivative of Burn's own GELU is that of the tanh approximation.
pub fn exact_gelu<B: Backend, const D: usize>(z: Tensor<B, D>) -> Tensor<B, D> {
    ((z.clone() * std::f64::consts::FRAC_1_SQRT_2).erf() + 1.0) * z * 0.5
}

/// NaN is close to nothing.
#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64, what: &str) {
    assert_eq!(found.len(), expected.len(), "{what}: the lengths differ");
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= tolerance, "{what}: value {at} is {found}, not {expected}");
    }
}

#[track_caller]
pub fn assert_same_parameters(found: &backburn::pc::StateDict, expected: &backburn::pc::StateDict, tolerance: f64) {
    assert!(found.keys().eq(expected.keys()), "{:?} are not {:?}", found.keys(), expected.keys());
    for (name, data) in found {
        assert_eq!(data.shape, expected[name].shape, "{name}");
        assert_close(&numbers(data), &numbers(&expected[name]), tolerance, name);
    }
}

/// Asserts that this is an error whose message has all these parts.
#[track_caller]
pub fn assert_refused<T>(result: backburn::Result<T>, parts: &[&str]) {
    let Err(error) = result else { panic!("expected an error about {parts:?}") };
    let message = error.to_string();
    parts.iter().for_each(|part| assert!(message.contains(part), "{message:?} lacks {part:?}"));
}
