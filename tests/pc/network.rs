use backburn::{
    Activation,
    pc::{DirectFeedback, KppcLayerConfig, KppcNetwork, KppcNetworkConfig, Output, Trainer},
};
use burn::prelude::*;

use crate::common::*;

fn init(config: KppcNetworkConfig) -> backburn::Result<KppcNetwork<B>> {
    config.init(&Default::default())
}

#[test]
fn parameters_start_from_the_stated_distribution_and_the_seed() {
    let network = init(KppcNetworkConfig::from_sizes(&[300, 200, 100]).with_seed(4)).unwrap();
    let layer = &network.layers()[0];
    for (matrix, variance) in [(layer.weight(), 2.0 / 500.0), (layer.feedback().unwrap(), 2.0 / 300.0)] {
        let values = values(matrix);
        let moment = |power: i32| values.iter().map(|value| value.powi(power)).sum::<f64>() / values.len() as f64;
        assert_close(
            &[moment(1), moment(2) / variance, moment(4) / variance / variance / 3.0],
            &[0.0, 1.0, 1.0],
            0.06,
            "moments",
        );
    }
    assert_eq!(values(layer.bias().unwrap()), [0.0; 200]);
    assert!(network.layers()[1].feedback().is_none());
    let with_seed = |seed: u64| init(network.config().clone().with_seed(seed)).unwrap().state_dict();
    assert_ne!(with_seed(5), network.state_dict());
    assert_eq!(with_seed(4), network.state_dict());
}

#[test]
fn separate_layers_make_a_network() {
    let layer = |config: KppcLayerConfig| config.init::<B>(&Default::default()).unwrap();
    let square = || layer(KppcLayerConfig::new(3, 3).with_activation(Activation::Tanh).with_bias(false));
    let layers = vec![square(), square(), layer(KppcLayerConfig::new(3, 2))];
    assert_ne!(values(layers[0].weight()), values(layers[1].weight()));

    let input = uniform::<B, 2>([4, 3], 0);
    let expected =
        input.clone().tanh().matmul(layers[0].weight()).tanh().matmul(layers[1].weight()).matmul(layers[2].weight());
    let network = KppcNetwork::from_layers(layers.clone(), DirectFeedback::Gated, Output::Squared).unwrap();
    assert_close(&values(network.forward(input)), &values(expected), 1e-5, "forward");
    assert_eq!(network.config().sizes(), [3, 3, 3, 2]);
    assert_eq!(network.layers()[1].feedback().unwrap().dims(), [2, 3]);
    assert!(network.to_string().contains("tanh, dense"), "{network}");

    let standard = KppcNetwork::from_layers(network.layers().to_vec(), DirectFeedback::None, Output::Squared).unwrap();
    assert_eq!(standard.num_params(), 9 + 9 + 6 + 2);
    let reversed = KppcNetwork::from_layers(layers.into_iter().rev().collect(), DirectFeedback::None, Output::Squared);
    assert_refused(reversed, &["input width of layer 1 is 3", "2, the output width of layer 0"]);
}

#[test]
fn impossible_sizes_are_refused_before_they_are_allocated() {
    assert_refused(init(KppcNetworkConfig::from_sizes(&[4])), &["number of layers is 0"]);
    assert_refused(init(KppcNetworkConfig::from_sizes(&[4, 0, 2])), &["output width of layer 0 is 0"]);
    assert_refused(init(KppcNetworkConfig::from_sizes(&[4, 1])), &["output width is 1", "Squared"]);
    assert_refused(init(KppcNetworkConfig::from_sizes(&[usize::MAX; 3])), &["more than the limit"]);
    assert_refused(KppcLayerConfig::new(1 << 30, 1 << 30).init::<B>(&Default::default()), &["more than the limit"]);
    let mut trainer =
        Trainer::new(init(KppcNetworkConfig::from_sizes(&[4, 3]).with_memory_limit(10_000)).unwrap()).unwrap();
    assert_refused(trainer.reserve(1000), &["batches of 1000", "10000"]);
    assert_refused(trainer.step(uniform([1000, 4], 0), one_hot([1000, 3])), &["batches of 1000", "10000"]);
}

#[test]
fn a_bad_state_dict_loads_nothing() {
    let mut network = init(KppcNetworkConfig::from_sizes(&[2, 3, 2])).unwrap();
    let (before, good) = (network.state_dict(), init(network.config().clone().with_seed(1)).unwrap().state_dict());
    let with = |name: &str, data: TensorData| good.clone().into_iter().chain([(name.to_string(), data)]).collect();
    assert_refused(network.load_state_dict(with("layers.1.bias", [0.0].into())), &["layers.1.bias", "[2]", "[1]"]);
    assert_refused(network.load_state_dict(with("layers.1.bias", [f32::NAN, 0.0].into())), &["layers.1.bias", "NaN"]);
    assert_refused(network.load_state_dict(with("layers.2.bias", [0.0].into())), &["layers.2.bias", "extra"]);
    assert_refused(network.load_state_dict(good.clone().into_iter().skip(1).collect()), &["layers.0.bias", "missing"]);
    assert_eq!(network.state_dict(), before);
}

#[test]
fn a_record_of_another_shape_is_refused_by_the_trainer() {
    let other = init(KppcNetworkConfig::from_sizes(&[2, 4, 2])).unwrap();
    let network = init(KppcNetworkConfig::from_sizes(&[2, 3, 2])).unwrap();
    assert_refused(Trainer::new(network.clone()).unwrap().set_network(other.clone()), &["the new network"]);
    assert_refused(
        Trainer::new(network.load_record(other.into_record())),
        &["layer 0 of the record", "[2] to [4]", "[2] to [3]"],
    );
}

#[test]
#[should_panic(expected = "[1, 3], but [1, 2] is needed")]
fn forward_on_a_wrong_shape_panics_with_both_shapes() {
    init(KppcNetworkConfig::from_sizes(&[2, 2])).unwrap().forward(uniform([1, 3], 0));
}
