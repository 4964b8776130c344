//! The hand-written rules against Burn's autodiff of the energy, in f64.

use backburn::{
    Activation,
    pc::{
        Convolution, DirectFeedback, InferenceConfig, KppcLayerConfig, KppcNetworkConfig, Output, Pooling, Trainer,
        Window,
    },
};
use burn::prelude::*;
use rand::{RngExt, seq::IndexedRandom};

use crate::{common::*, exact::*, mixed, present, trainer};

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

    let reference = Reference::new(&trainer.network());
    let states: Vec<Tensor<Exact, 2>> =
        (0..=depth).map(|state| leaf(trainer.state(state).unwrap().into_data())).collect();
    let terms = (0..depth).map(|layer| {
        let output = if layer + 1 == depth { config.output } else { Output::Squared };
        loss(output, reference.predict(layer, &states), states[layer + 1].clone())
    });
    let energy = Tensor::cat(terms.collect(), 0).sum() / rows as f64;
    assert_close(&[trainer.energy(..).unwrap()], &values(energy.clone()), 1e-4, "energy");

    let (exact, mut local) = (energy.backward(), trainer.gradients().unwrap());
    local.retain(|name, _| !name.ends_with("feedback"));
    assert_same_parameters(&local, &reference.gradients(&exact), 2e-5);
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

#[test]
fn local_rules_descend_the_energy() {
    for_cases(48, |random| {
        let sizes: Vec<usize> = (0..random.random_range(2..6)).map(|_| random.random_range(1..12)).collect();
        let output =
            if random.random() || sizes[sizes.len() - 1] == 1 { Output::Squared } else { Output::CrossEntropy };
        let mut config = KppcNetworkConfig::from_sizes(&sizes)
            .with_direct(DirectFeedback::Plain)
            .with_output(output)
            .with_seed(random.random());
        config.layers.iter_mut().for_each(|layer| layer.unit.activation = *Activation::ALL.choose(random).unwrap());
        check(trainer(&config), random.random_range(1..7), random.random());
    });
}

#[test]
fn convolution_and_pooling_descend_the_energy() {
    for_cases(48, |random| {
        let input = [1..4, 9..14, 9..14].map(|sides| random.random_range(sides));
        let (mut shape, pool) = (Convolution::new(input, random.random_range(1..5), 1), window(random));
        shape.window = window(random);
        shape.pooling = *[None, Some(Pooling::Max(pool)), Some(Pooling::Average(pool))].choose(random).unwrap();
        let layer = KppcLayerConfig::convolution(shape).with_activation(Activation::Tanh).with_scale(0.7);
        let last = KppcLayerConfig::new(layer.d_output(), 2).with_activation(Activation::Tanh);
        check(
            trainer(&KppcNetworkConfig::new(vec![layer, last]).with_direct(DirectFeedback::Gated)),
            random.random_range(1..4),
            true,
        );
    });
}

fn window(random: &mut impl RngExt) -> Window {
    let [size, stride] = [(); 2].map(|()| [(); 2].map(|()| random.random_range(1..4usize)));
    Window::new(size, stride, size.map(|side| random.random_range(0..2).min(side / 2)))
}

#[test]
fn skips_of_any_length_descend_the_energy() {
    for (config, free_ends) in
        [(mixed(), true), (KppcNetworkConfig::residual(3, 4, 6, 2).unwrap().with_direct(DirectFeedback::Gated), false)]
    {
        check(trainer(&config), 3, free_ends);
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
