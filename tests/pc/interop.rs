use backburn::{
    Activation,
    pc::{BurnModule, DirectFeedback, KppcLayer, KppcNetwork, KppcNetworkConfig, Output},
};
use burn::{
    backend::Autodiff,
    module::AutodiffModule,
    nn::{Linear, LinearConfig},
    prelude::*,
    tensor::activation::log_softmax,
};

use crate::{batch, common::*, trainer};

#[derive(Module, Debug)]
struct Model<B: Backend> {
    encoder: Linear<B>,
    head: KppcNetwork<B>,
}

fn head() -> KppcNetworkConfig {
    KppcNetworkConfig::from_sizes(&[4, 5, 5, 5, 3]).with_activation(Activation::Tanh)
}

#[test]
fn a_network_is_a_field_like_any_other() {
    let device = Default::default();
    let model = |seed: u64| Model::<Autodiff<B>> {
        encoder: LinearConfig::new(2, 4).init(&device),
        head: head().with_seed(seed).init(&device).unwrap(),
    };
    let original = model(1);
    let expected = values(original.head.forward(uniform([2, 4], 0)));
    let copy = || original.clone();
    for other in [
        copy().fork(&device),
        copy().to_device(&device),
        copy().no_grad(),
        Model::from_inner(original.valid()),
        model(2).load_record(copy().into_record()),
    ] {
        assert_close(&values(other.head.forward(uniform([2, 4], 0))), &expected, 1e-6, "the output");
    }
    assert_close(&values(original.valid().head.forward(uniform([2, 4], 0))), &expected, 1e-5, "without autodiff");
    let head = KppcNetwork::from_inner(backburn::pc::Trainer::new(original.head.valid()).unwrap().network());
    let original = Model { head, ..original };
    let gradients = original.head.forward(original.encoder.forward(uniform([2, 2], 0))).sum().backward();
    assert!(
        original.encoder.weight.grad(&gradients).is_some()
            && original.head.layers()[0].weight().grad(&gradients).is_some()
    );
}

#[test]
fn a_head_hands_down_the_gradient_of_forward_and_learns_as_in_a_step() {
    let (input, target) = batch::<Autodiff<B>>(&head(), 6, 0);
    let input = input.require_grad();
    let logits = head().init::<Autodiff<B>>(&Default::default()).unwrap().forward(input.clone());
    let expected = input.grad(&(-(log_softmax(logits, 1) * target.clone()).sum() / 6.0).backward()).unwrap();
    let (mut as_head, mut alone) = (trainer::<B>(&head()), trainer::<B>(&head()));
    let step = as_head.step_as_head(input.clone().inner(), target.clone().inner()).unwrap();
    assert_close(&values(step.input_gradient), &values(expected.clone()), 1e-5, "the input's gradient");
    alone.step(input.clone().inner(), target.clone().inner()).unwrap();
    assert_same_parameters(&as_head.network().state_dict(), &alone.network().state_dict(), 1e-5);
}

#[test]
fn linear_layers_convert_both_ways() {
    let linears = [LinearConfig::new(4, 5), LinearConfig::new(5, 3).with_bias(false)]
        .map(|config| config.init::<B>(&Default::default()));
    let by_burn = |linears: [&Linear<B>; 2]| values(linears[1].forward(linears[0].forward(uniform([2, 4], 0)).tanh()));
    let expected = by_burn(linears.each_ref());

    let layers = linears
        .into_iter()
        .zip([Activation::Linear, Activation::Tanh])
        .map(|(linear, activation)| KppcLayer::from_linear(linear, activation));
    let network = KppcNetwork::from_layers(layers.collect(), DirectFeedback::Gated, Output::CrossEntropy).unwrap();
    assert_close(&values(network.forward(uniform([2, 4], 0))), &expected, 1e-6, "the output");
    let back = network.to_burn().unwrap();
    let [BurnModule::Linear(first), BurnModule::Linear(second)] = &back[..] else { panic!("{back:?}") };
    assert_close(&by_burn([first, second]), &expected, 1e-6, "the output of the modules that come back");
}

/// The encoder has room for two of the six inputs, and at first it mostly passes the wrong ones.
#[test]
fn an_encoder_that_learns_from_its_head_beats_a_frozen_one() {
    let input = uniform::<B, 2>([120, 6], 0);
    let labels = input.clone().narrow(1, 0, 3).argmax(1);
    let accuracy = |rate: f64| {
        let mut encoder = Tensor::<B, 2>::eye(6, &Default::default()).narrow(1, 4, 2) + uniform([6, 2], 1) * 0.1;
        let mut head = trainer::<B>(&KppcNetworkConfig::from_sizes(&[2, 8, 3]));
        let (train, target) =
            (input.clone().narrow(0, 0, 60), labels.clone().narrow(0, 0, 60).squeeze_dim::<1>(1).one_hot(3).float());
        for _ in 0..60 {
            let step = head.step_as_head(train.clone().matmul(encoder.clone()), target.clone()).unwrap();
            encoder = encoder - train.clone().transpose().matmul(step.input_gradient) * rate;
        }
        let guesses = head.network().forward(input.clone().matmul(encoder)).argmax(1);
        values(guesses.equal(labels.clone()).float().narrow(0, 60, 60).mean())[0]
    };
    let (frozen, learning) = (accuracy(0.0), accuracy(1.0));
    assert!(frozen < 0.6 && learning > 0.85, "{frozen} and {learning}");
}
