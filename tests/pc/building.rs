//! Describing networks, and converting them to and from Burn's own modules and records.

use backburn::{
    Activation,
    pc::{
        BurnModule, Convolution, KppcLayer, KppcLayerConfig, KppcNetwork, KppcNetworkConfig, NetworkBuilder,
        NormConfig, NormKind, Resize, Shortcut,
    },
};
use burn::{
    module::{Param, RunningState},
    nn::{BatchNormConfig, LinearConfig, PaddingConfig2d, conv::Conv2dConfig},
    prelude::*,
    record::{BinBytesRecorder, FullPrecisionSettings, NamedMpkBytesRecorder, Recorder},
    tensor::{activation::relu, module},
};

use crate::{batch, common::*, modern, trainer};

fn total(config: &KppcNetworkConfig) -> String {
    config.table().lines().last().unwrap().split_whitespace().last().unwrap().into()
}

/// The counts are those of the same networks in PyTorch.
#[test]
fn the_ready_networks_have_their_published_sizes() {
    assert_eq!(total(&KppcNetworkConfig::resnet(18, [3, 32, 32], 64, 10).unwrap()), "11173962");
    assert_eq!(total(&KppcNetworkConfig::resnet(34, [3, 32, 32], 64, 10).unwrap()), "21282122");
    assert_eq!(total(&KppcNetworkConfig::resnet(56, [3, 32, 32], 16, 10).unwrap()), "855770");
    let vgg = |depth: usize| KppcNetworkConfig::vgg(depth, [3, 32, 32], 128, 10).unwrap();
    assert_eq!(vgg(5).sizes(), [3072, 128 * 256, 256 * 64, 512 * 16, 512 * 4, 10]);
    assert_eq!(vgg(9).layers.len(), 9);
    assert_refused(KppcNetworkConfig::vgg(6, [3, 32, 32], 8, 10), &["depth", "6"]);
    assert_refused(KppcNetworkConfig::vgg(5, [1, 8, 8], 8, 10), &["pooling of layer 3", "[1, 1]"]);
    let huge = KppcNetworkConfig::resnet(18, [3, 32, 32], usize::MAX / 2, 10);
    assert!(huge.and_then(|config| config.init::<B>(&Default::default())).is_err());
}

#[test]
fn a_network_prints_as_a_table() {
    let stem = NetworkBuilder::new(&[6, 6]).conv(4, 3).batch_norm().max_pool(2);
    let config = stem.conv(8, 3).stride(2).residual(1).global_average_pool().dropout(0.5).dense(3).build().unwrap();
    let expected = "\
layer  input  output  parameters  computes
    0  1×6×6   4×3×3          44  conv 3×3, batch norm, max pool 2×2
    1  4×3×3   8×2×2         336  gelu, conv 3×3 stride 2; + a1 by conv 1×1 stride 2
    2  8×2×2       3          27  gelu, resize to 1×1, dropout 0.5, dense
  all                        407";
    assert_eq!(config.table(), expected);
    assert!(config.init::<B>(&Default::default()).unwrap().to_string().contains(expected));
}

#[test]
fn mistakes_name_the_layer_and_the_shapes() {
    let image = || NetworkBuilder::new(&[3, 8, 8]).conv(4, 3);
    assert_refused(image().dense(9).conv(2, 3).build(), &["input of layer 2", "[9]", "reshape"]);
    assert_refused(image().dense(9).reshape(&[2, 2, 2]).dense(2).build(), &["layer 2", "[2, 2, 2]", "[9]"]);
    assert_refused(image().dense(9).max_pool(2).build(), &["pooling", "layer 1"]);
    assert_refused(image().groups(2).build(), &["groups of layer 0", "3 and 4"]);
    assert_refused(image().norm(NormKind::Group(3)).build(), &["norm of layer 0", "3", "4 channels"]);
    assert_refused(image().dropout(1.0).dense(2).build(), &["dropout of layer 1", "below 1"]);
    assert_refused(image().dropout(0.5).build(), &["end of the network"]);
    assert_refused(image().residual(2).build(), &["skip of layer 0", "below the input"]);
    assert_refused(image().join().build(), &["join"]);
    assert_refused(image().conv(4, 3).residual(1).join().build(), &["part of layer 0", "skip"]);

    let layer = |input: [usize; 3]| KppcLayerConfig::convolution(Convolution::new(input, 4, 3));
    let init = |layers: Vec<KppcLayerConfig>| KppcNetworkConfig::new(layers).init::<B>(&Default::default());
    assert_refused(init(vec![layer([3, 8, 8]), layer([4, 8, 8])]), &["layer 1", "[4, 8, 8]", "[4, 6, 6]"]);
    assert_refused(init(vec![layer([3, 8, 8]).then(layer([4, 8, 8]))]), &["layer 0", "144", "256"]);
    let projected = layer([3, 8, 8]).with_shortcut(Shortcut::Projection(layer([3, 9, 9]).unit.into()));
    assert_refused(init(vec![projected.clone()]), &["skip of layer 0", "missing"]);
    assert_refused(init(vec![projected.with_skip(Some(1))]), &["projection of layer 0", "[4, 7, 7]", "[4, 6, 6]"]);
    let stretched = KppcLayerConfig::new(4, 2).with_resize(Some(Resize::new([1, 2, 2], [3, 4])));
    assert_refused(init(vec![stretched]), &["layer 0", "[3, 4]", "[2, 2]"]);
    let unsafe_norm = Some(NormConfig::new(NormKind::Batch).with_epsilon(0.0));
    assert_refused(init(vec![layer([3, 8, 8]).with_norm(unsafe_norm)]), &["ε", "layer 0"]);
}

fn trained(config: &KppcNetworkConfig) -> KppcNetwork<B> {
    let mut trainer = trainer::<B>(config);
    (0..3).map(|seed| batch(config, 6, seed)).for_each(|(input, target)| drop(trainer.step(input, target).unwrap()));
    trainer.network()
}

#[test]
fn burns_own_modules_give_the_same_predictions_and_come_back_whole() {
    use BurnModule::{BatchNorm, Conv2d, ConvTranspose2d, GroupNorm, Linear};
    let mut config = modern().with_activation(Activation::Relu);
    config.layers[2].unit.scale = 0.5;
    let (network, input) = (trained(&config), uniform::<B, 2>([4, 96], 9));
    let modules = network.to_burn().unwrap();
    let [Conv2d(stem), BatchNorm(n0), Conv2d(first), BatchNorm(n1), Conv2d(second), BatchNorm(n2), rest @ ..] =
        &modules[..]
    else {
        panic!("{modules:?}")
    };
    let [Conv2d(skip), BatchNorm(n3), ConvTranspose2d(up), GroupNorm(n4), Linear(hidden), GroupNorm(n5), Linear(last)] =
        rest
    else {
        panic!("{rest:?}")
    };
    let x = n0.forward(stem.forward(input.clone().reshape([4, 2, 6, 8])));
    let x = relu(module::max_pool2d(x, [2; 2], [2; 2], [0; 2], [1; 2], false));
    let x = relu(n2.forward(second.forward(relu(n1.forward(first.forward(x.clone()))))) + n3.forward(skip.forward(x)));
    let doubled = x.reshape([4, 6, 2, 1, 2, 1]).expand([4, 6, 2, 2, 2, 2]).reshape([4, 6, 4, 4]);
    let x = relu(n4.forward(up.forward(doubled))).reshape([4, 4, 16]).mean_dim(2).reshape([4, 4]);
    let x = relu(n5.forward(hidden.forward(x).reshape([4, 7, 1]))).reshape([4, 7]);
    assert_close(&values(network.forward(input)), &values(last.forward(x)), 1e-4, "the output");

    let mut other = config.with_seed(1).init::<B>(&Default::default()).unwrap();
    let fresh = other.state_dict();
    assert_refused(other.load_burn(modules[..3].to_vec()), &["layer 1", "missing", "`BatchNorm` of [6]"]);
    assert_refused(other.load_burn(modules[2..].to_vec()), &["layer 0", "[6, 4, 3, 3]", "[4, 2, 3, 3]"]);
    assert_refused(other.load_burn([&modules[..], &modules[..1]].concat()), &["after the last", "Conv2d"]);
    assert!(other.state_dict() == fresh);
    other.load_burn(modules).unwrap();
    let mut expected = network.state_dict();
    expected.extend(fresh.into_iter().filter(|(name, _)| name.ends_with("feedback")));
    assert_same_parameters(&other.state_dict(), &expected, 0.0);
}

#[test]
fn pretrained_modules_with_a_bias_before_batch_norm_go_under_a_new_head() {
    let device = Default::default();
    let convolution = Conv2dConfig::new([2, 3], [3, 3]).with_padding(PaddingConfig2d::Same).init::<B>(&device);
    // Clones of a module that is still lazy would draw other weights.
    convolution.num_params();
    let mut norm = BatchNormConfig::new(3).init::<B>(&device);
    (norm.running_mean, norm.running_var) =
        (RunningState::new(uniform([3], 0)), RunningState::new(uniform([3], 1) + 2.0));
    let config = NetworkBuilder::new(&[2, 4, 4]).conv(3, 3).batch_norm().dense(2).build().unwrap();
    let mut network = config.init::<B>(&device).unwrap();
    network.load_burn([BurnModule::Conv2d(convolution.clone()), BurnModule::BatchNorm(norm.clone())]).unwrap();
    let input = uniform::<B, 2>([5, 32], 2);
    let expected = norm.forward(convolution.forward(input.clone().reshape([5, 2, 4, 4])));
    assert_close(&values(network.layers()[0].forward(input)), &values(expected), 1e-5, "the features");

    let mut unbiased =
        KppcNetworkConfig::new(vec![KppcLayerConfig::new(3, 2).with_bias(false)]).init::<B>(&device).unwrap();
    assert_refused(
        unbiased.load_burn([BurnModule::Linear(LinearConfig::new(3, 2).init(&device))]),
        &["bias", "layer 0"],
    );
}

/// A layer as the first release derived its record.
#[derive(Module, Debug)]
struct Released<B: Backend> {
    weight: Param<Tensor<B, 2>>,
    bias: Option<Param<Tensor<B, 1>>>,
    feedback: Option<Param<Tensor<B, 2>>>,
    #[module(skip)]
    config: KppcLayerConfig,
}

#[test]
fn burns_records_hold_every_tensor_and_those_of_the_first_release_still_load() {
    fn check(recorder: impl Recorder<B, RecordArgs = (), RecordOutput = Vec<u8>, LoadArgs = Vec<u8>>) {
        let (device, config, network) = (Default::default(), KppcLayerConfig::new(3, 2), trained(&modern()));
        let bytes = recorder.record(network.clone().into_record(), ()).unwrap();
        let loaded = modern().init::<B>(&device).unwrap().load_record(recorder.load(bytes, &device).unwrap());
        assert!(loaded.state_dict() == network.state_dict());

        let old = |seed: u64| Released::<B> {
            weight: Param::from_tensor(uniform([3, 2], seed)),
            bias: Some(Param::from_tensor(uniform([2], seed))),
            feedback: None,
            config: config.clone(),
        };
        let bytes = recorder.record(vec![old(0), old(1)].into_record(), ()).unwrap();
        let layers: Vec<KppcLayer<B>> = vec![config.init(&device).unwrap(); 2];
        let layers = layers.load_record(recorder.load(bytes, &device).unwrap());
        assert_eq!(values(layers[1].weight()), values(old(1).weight.val()));
    }
    check(BinBytesRecorder::<FullPrecisionSettings>::default());
    check(NamedMpkBytesRecorder::<FullPrecisionSettings>::default());
}
