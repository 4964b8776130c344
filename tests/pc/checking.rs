//! The check of a rule's gradients.

use backburn::{
    Activation,
    pc::{DirectFeedback, InferenceConfig, KppcLayerConfig, KppcNetworkConfig, Mismatch, Output, OwnLoss, Trainer},
};
use burn::{backend::Autodiff, nn::LinearConfig};

use crate::{
    batch,
    common::{methods::methods, *},
    mixed, modern, trainer,
};

type A = Autodiff<B>;

fn standard() -> KppcNetworkConfig {
    KppcNetworkConfig::from_sizes(&[4, 6, 5, 3]).with_direct(DirectFeedback::None)
}

fn settling(config: &KppcNetworkConfig) -> Trainer<B> {
    let mut trainer = trainer(&config.clone().with_direct(DirectFeedback::None));
    trainer.set_inference(InferenceConfig::new().with_steps(8)).map(|()| trainer).unwrap()
}

fn check(trainer: &Trainer<B>) -> Vec<Mismatch> {
    let (input, target) = batch(trainer.network_config(), 7, 0);
    trainer.check_gradients::<A>(input, target).unwrap()
}

#[test]
fn rules_that_descend_the_energy_pass_and_the_trainer_stays_as_it_was() {
    let loss = OwnLoss::new::<A>(|prediction, target| (prediction - target).powi_scalar(4).mean());
    let own_loss = standard().with_output(Output::Squared).with_loss(Some(loss));
    let mut wrapped = standard();
    let linear = LinearConfig::new(6, 5).init::<A>(&Default::default());
    wrapped.layers[1] = KppcLayerConfig::module(
        &linear,
        &[6],
        |linear, x: burn::Tensor<A, 2>| linear.forward(x).sin(),
        |linear, x: burn::Tensor<B, 2>| linear.forward(x).sin(),
    )
    .unwrap();
    let weighed = standard().with_class_weights(vec![1.0, 2.0, 3.0]).with_label_smoothing(0.1);
    let mut trainers = Vec::from([mixed(), modern(), own_loss, wrapped, weighed].each_ref().map(settling));
    for (config, inference) in methods(4).into_iter().filter(|own| own.1.spike.is_none()) {
        trainers.push(trainer(&config));
        trainers.last_mut().unwrap().set_inference(inference).unwrap();
    }
    for (number, trainer) in trainers.iter().enumerate() {
        let (before, found) = (trainer.network().state_dict(), check(trainer));
        assert!(found[0].relative < 1e-3, "network {number}, {}", found[0]);
        assert!(found.iter().any(|own| own.name == "state 1") && found.iter().any(|own| own.name == "layers.0.weight"));
        assert!(trainer.network().state_dict() == before && trainer.steps_taken() == 0);
    }
}

#[test]
fn a_wrong_rule_is_named_with_the_size_of_its_fault() {
    let mut trainer = settling(&standard());
    trainer.set_rule(|trainer| {
        trainer.settle()?;
        let mut gradient = trainer.layer_gradient(1)?;
        gradient.weight = gradient.weight.map(|weight| weight * 1.25);
        trainer.apply_gradient(1, gradient)?;
        trainer.update_weights(0).and_then(|()| trainer.update_weights(2))
    });
    let found = check(&trainer);
    assert_eq!(found[0].to_string(), "layer 1: the gradient of `layers.1.weight` is off by 2.5e-1 of its size");
    assert!(found[1].relative < 1e-3, "{}", found[1]);

    trainer.set_rule(|trainer| trainer.settle().and_then(|_| trainer.update_weights(1..)));
    assert!(check(&trainer)[..2].iter().all(|forgotten| (forgotten.layer, forgotten.relative) == (0, 1.0)));
}

#[test]
fn a_wrong_derivative_is_found_at_its_state() {
    let mut config = standard();
    config.layers[2].unit.derivative = Some(Activation::Linear);
    let found = check(&settling(&config));
    assert!(found[0].name == "state 2" && found[0].relative > 0.1 && found[1].relative < 1e-3, "{found:?}");
}
