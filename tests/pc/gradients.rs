//! The hand-written rules against Burn's autodiff of the energy, in f64.

use backburn::{
    Activation,
    pc::{DirectFeedback, InferenceConfig, KppcNetworkConfig, Output, Trainer},
};
use burn::{
    backend::{Autodiff, NdArray},
    prelude::*,
    tensor::activation as nn,
};
use proptest::prelude::*;

use crate::{common::*, present, trainer};

/// Its tensors are made as f64 by `leaf`. `NdArray<f64>` could change every other test's default type.
pub type Exact = Autodiff<NdArray>;

pub fn leaf<const D: usize>(data: TensorData) -> Tensor<Exact, D> {
    Tensor::from_data(data, (&Default::default(), burn::tensor::DType::F64)).require_grad()
}

pub fn activate<const D: usize>(activation: Activation, z: Tensor<Exact, D>) -> Tensor<Exact, D> {
    match activation {
        Activation::Linear => z,
        Activation::Relu => nn::relu(z),
        Activation::LeakyRelu => nn::leaky_relu(z, 0.01),
        // Burn's own `gelu` has an approximate derivative.
        Activation::Gelu => z.clone() * ((z / 2f64.sqrt()).erf() + 1.0) / 2.0,
        Activation::Sigmoid => ((z / 2.0).tanh() + 1.0) / 2.0,
        Activation::ElliottSigmoid => z.clone() * (z.abs() + 1.0).powf_scalar(-1.0) / 2.0 + 0.5,
        Activation::Tanh => z.tanh(),
        Activation::HardTanh => z.clamp(-1.0, 1.0),
        _ => unreachable!(),
    }
}

pub fn loss(output: Output, prediction: Tensor<Exact, 2>, target: Tensor<Exact, 2>) -> Tensor<Exact, 1> {
    match output {
        Output::Squared => (target - prediction).square().sum() / 2.0,
        _ => -(target * nn::log_softmax(prediction, 1)).sum(),
    }
}

fn check(mut trainer: Trainer<B>, rows: usize, free_ends: bool) {
    let config = trainer.network_config().clone();
    let depth = config.layers.len();
    trainer.set_inference(InferenceConfig::new().with_steps(2)).unwrap();
    present(&mut trainer, rows);
    trainer.learn().unwrap();
    trainer.settle().unwrap();
    if free_ends {
        trainer.unclamp(..if config.output == Output::Squared { depth + 1 } else { depth }).unwrap();
    }

    let parameters = trainer.network().state_dict();
    let states: Vec<Tensor<Exact, 2>> =
        (0..=depth).map(|state| leaf(trainer.state(state).unwrap().into_data())).collect();
    let weights: Vec<Tensor<Exact, 2>> =
        (0..depth).map(|layer| leaf(parameters[&format!("layers.{layer}.weight")].clone())).collect();
    let biases: Vec<Tensor<Exact, 1>> =
        (0..depth).map(|layer| leaf(parameters[&format!("layers.{layer}.bias")].clone())).collect();
    let terms = (0..depth).map(|layer| {
        let prediction = activate(config.layers[layer].activation, states[layer].clone())
            .matmul(weights[layer].clone())
            + biases[layer].clone().unsqueeze();
        loss(if layer + 1 == depth { config.output } else { Output::Squared }, prediction, states[layer + 1].clone())
    });
    let energy = Tensor::cat(terms.collect(), 0).sum() / rows as f64;
    assert_close(&[trainer.energy(..).unwrap()], &values(energy.clone()), 1e-4, "energy");

    let (exact, local) = (energy.backward(), trainer.gradients().unwrap());
    for layer in 0..depth {
        assert_close(
            &numbers(&local[&format!("layers.{layer}.weight")]),
            &values(weights[layer].grad(&exact).unwrap()),
            2e-5,
            "W",
        );
        assert_close(
            &numbers(&local[&format!("layers.{layer}.bias")]),
            &values(biases[layer].grad(&exact).unwrap()),
            2e-5,
            "b",
        );
    }
    trainer.update_states(..).unwrap();
    for (index, state) in states.into_iter().enumerate() {
        let rate = if trainer.is_clamped(index).unwrap() { 0.0 } else { 0.2 * rows as f64 };
        let expected = state.clone().inner() - state.grad(&exact).unwrap() * rate;
        assert_close(&values(trainer.state(index).unwrap()), &values(expected), 2e-5, "state");
    }
    // The errors follow by increments, also from a free input.
    trainer.compute_errors(..).unwrap();
    for layer in 0..depth - 1 {
        let fresh = trainer.state(layer + 1).unwrap() - trainer.prediction(layer).unwrap();
        assert_close(&values(trainer.error(layer).unwrap()), &values(fresh), 2e-5, "error");
    }
}

proptest! {
    #![proptest_config(cases(48))]

    #[test]
    fn local_rules_descend_the_energy(
        layers in prop::collection::vec((1..12usize, prop::sample::select(Activation::ALL)), 1..5),
        (d_input, rows, seed) in (1..12usize, 1..7usize, 0..1000u64),
        (squared, free_ends) in any::<(bool, bool)>(),
    ) {
        let sizes: Vec<usize> = [d_input].into_iter().chain(layers.iter().map(|layer| layer.0)).collect();
        let output = if squared || sizes[sizes.len() - 1] == 1 { Output::Squared } else { Output::CrossEntropy };
        let mut config = KppcNetworkConfig::from_sizes(&sizes).with_direct(DirectFeedback::Plain).with_output(output).with_seed(seed);
        config.layers.iter_mut().zip(layers).for_each(|(layer, (_, activation))| layer.activation = activation);
        check(trainer(&config), rows, free_ends);
    }
}

/// Ten layers down at rate 0.03, the error is far below the rounding of the state that it belongs to.
#[test]
fn tiny_errors_of_deep_layers_survive_in_f32() {
    fn lowest_error<B: Backend>() -> Vec<f64> {
        let mut trainer = trainer::<B>(
            &KppcNetworkConfig::from_sizes(&[8; 12])
                .with_activation(Activation::Tanh)
                .with_direct(DirectFeedback::None),
        );
        trainer.configure(.., |layer| layer.inference_rate = 0.03).unwrap();
        trainer.set_inference(InferenceConfig::new().with_steps(10)).unwrap();
        present(&mut trainer, 3);
        trainer.settle().unwrap();
        values(trainer.error(0).unwrap())
    }
    // The first error to arrive is backprop's, times the rate once for each layer that it crossed.
    let config = KppcNetworkConfig::from_sizes(&[8; 12]).with_activation(Activation::Tanh);
    let layers = config.init::<B>(&Default::default()).unwrap().layers().to_vec();
    let (input, target) = crate::batch::<B>(&config, 3, 1);
    let first: Tensor<Exact, 2> = leaf(layers[0].forward(input).into_data());
    let logits = layers[1..].iter().fold(first.clone(), |z, layer| z.tanh().matmul(leaf(layer.weight().into_data())));
    let gradient = first.grad(&loss(Output::CrossEntropy, logits, leaf(target.into_data())).backward()).unwrap();
    let expected = values(gradient * -0.03f64.powi(10));
    let size = expected.iter().fold(0.0, |size: f64, value| size.max(value.abs()));
    assert!(size > 0.0 && size < 1e-14);
    assert_close(&lowest_error::<B>(), &expected, 1e-3 * size, "the lowest error");
}
