//! Convolutions, skips and wrapped modules, mixed with dense layers.

use backburn::{
    Activation,
    checkpoint::DataInfo,
    pc::{
        Convolution, DirectFeedback, InferenceConfig, KppcLayerConfig, KppcNetwork, KppcNetworkConfig, Output, Trainer,
    },
};
use burn::{
    backend::Autodiff,
    module::AutodiffModule,
    nn::{
        LayerNorm, LayerNormConfig, Linear,
        attention::{MhaInput, MultiHeadAttention, MultiHeadAttentionConfig},
    },
    optim::GradientsParams,
    prelude::*,
};

use crate::{RULES, batch, common::*, mixed, present, trainer};

type A = Autodiff<B>;

fn stepped<C: Backend>(config: &KppcNetworkConfig, steps: u64) -> Trainer<C> {
    let mut trainer = trainer::<C>(config);
    trainer.set_inference(InferenceConfig::new().with_steps(2)).unwrap();
    for (input, target) in (0..steps).map(|seed| batch(config, 5, seed)) {
        trainer.step(input, target).unwrap();
    }
    trainer
}

fn assert_same_values<C: Backend>(found: &Trainer<C>, expected: &Trainer<B>) {
    let [found, expected] = [found.network().state_dict(), expected.network().state_dict()]
        .map(|all| all.values().flat_map(numbers).collect::<Vec<f64>>());
    assert_close(&found, &expected, 2e-5, "the parameters");
}

/// A kernel as large as its image is a dense layer.
#[test]
fn a_convolution_learns_as_the_dense_layer_that_it_equals_under_every_rule() {
    for direct in RULES {
        let mut dense = KppcNetworkConfig::from_sizes(&[18, 4, 5, 3]).with_direct(direct);
        dense.layers.iter_mut().for_each(|layer| layer.unit.deviation = Some(0.4));
        let mut config = dense.clone();
        for (layer, shape) in
            [Convolution::new([2, 3, 3], 4, 3), Convolution::new([1, 2, 2], 5, 2)].into_iter().enumerate()
        {
            config.layers[layer].unit.kind = KppcLayerConfig::convolution(shape).unit.kind;
        }
        assert_same_values(&stepped::<B>(&config, 2), &stepped(&dense, 2));
    }
}

#[test]
fn a_mixed_network_learns_under_every_rule_and_survives_a_checkpoint() {
    let folder = tempfile::tempdir().unwrap();
    for direct in RULES {
        let config = mixed().with_direct(direct);
        let (mut trainer, (input, target)) =
            (Trainer::<B>::new(config.init(&Default::default()).unwrap()).unwrap(), batch::<B>(&config, 3, 0));
        trainer.set_inference(InferenceConfig::new().with_steps(2)).unwrap();
        let loss = |output: Tensor<B, 2>| {
            -values((burn::tensor::activation::log_softmax(output, 1) * target.clone()).sum())[0]
        };
        let losses: Vec<f64> = (0..60).map(|_| loss(trainer.step(input.clone(), target.clone()).unwrap())).collect();
        assert!(losses[59] < 0.9 * losses[0], "{direct}: {losses:?}");
        trainer.save(folder.path().join("run"), &DataInfo::default()).unwrap();
        let (loaded, _) = KppcNetwork::<B>::load(folder.path().join("run"), &Default::default()).unwrap();
        assert_eq!(values(loaded.forward(input.clone())), values(trainer.network().forward(input)));
    }
}

#[test]
fn forward_and_the_head_gradient_agree_with_autodiff_through_a_mixed_network() {
    let (input, target) = batch::<A>(&mixed(), 3, 0);
    let input = input.require_grad();
    let output = mixed().init::<A>(&Default::default()).unwrap().forward(input.clone());
    let step = trainer::<B>(&mixed()).step_as_head(input.clone().inner(), target.clone().inner()).unwrap();
    assert_close(&values(step.prediction), &values(output.clone()), 1e-5, "the output");
    let loss = -(burn::tensor::activation::log_softmax(output, 1) * target).sum() / 3.0;
    assert_close(&values(step.input_gradient), &values(input.grad(&loss.backward()).unwrap()), 1e-4, "the gradient");
}

#[test]
fn a_wrapped_linear_gives_the_hand_written_numbers() {
    for direct in RULES {
        let dense = KppcNetworkConfig::from_sizes(&[4, 5, 6, 3]).with_direct(direct);
        let mut config = dense.clone();
        for (layer, (activation, linear)) in
            config.layers.iter_mut().zip(linears(&dense.init::<A>(&Default::default()).unwrap()))
        {
            *layer = KppcLayerConfig::module(&linear, &[layer.d_input()], Linear::forward::<2>, Linear::forward::<2>)
                .unwrap()
                .with_activation(activation);
        }
        let expected = stepped(&dense, 2);
        assert_same_values(&stepped::<B>(&config, 2), &expected);
        assert_same_values(&stepped::<A>(&config, 2), &expected);
    }
}

#[derive(Module, Debug)]
struct Block<B: Backend> {
    norm: LayerNorm<B>,
    attention: MultiHeadAttention<B>,
}

impl<B: Backend> Block<B> {
    fn forward(&self, tokens: Tensor<B, 3>) -> Tensor<B, 3> {
        self.attention.forward(MhaInput::self_attn(self.norm.forward(tokens))).context
    }
}

fn attending() -> KppcNetworkConfig {
    let device = Default::default();
    let attention = MultiHeadAttentionConfig::new(4, 2).with_dropout(0.0).init(&device);
    let block = Block::<A> { norm: LayerNormConfig::new(4).init(&device), attention };
    let mut config = KppcNetworkConfig::from_sizes(&[5, 12, 12, 3]).with_activation(Activation::Linear);
    config.layers[1] =
        KppcLayerConfig::module(&block, &[3, 4], Block::forward, Block::forward).unwrap().with_skip(Some(1));
    config.with_output(Output::Squared).with_direct(DirectFeedback::Gated)
}

#[test]
fn an_attention_block_descends_the_energy_by_its_own_autodiff() {
    let mut trainer = stepped::<B>(&attending(), 2);
    present(&mut trainer, 4);
    trainer.settle().unwrap();
    let network = KppcNetwork::<A>::from_inner(trainer.network());
    let block: Block<A> = network.layers()[1].to_module().unwrap();
    assert_refused(network.layers()[1].to_module::<Linear<A>>(), &["Linear"]);

    let [below, above] = [1, 2].map(|state| Tensor::<A, 2>::from_inner(trainer.state(state).unwrap()).require_grad());
    let error = above - below.clone() - block.forward(below.clone().reshape([4, 3, 4])).reshape([4, 12]);
    assert_close(&values(trainer.error(1).unwrap()), &values(error.clone()), 1e-5, "the error");
    let found = (error.square().sum() / 8.0).backward();
    let pull = below.grad(&found).unwrap() * 4.0 + trainer.error(0).unwrap();

    let (found, local) = (GradientsParams::from_grads(found, &block), trainer.gradients().unwrap());
    let query = values(found.get::<B, 2>(block.attention.query.weight.id).unwrap());
    assert_close(&numbers(&local["layers.1.weight"])[..16], &query, 1e-4, "the query's gradient");
    assert_close(
        &numbers(&local["layers.1.bias"])[..4],
        &values(found.get::<B, 1>(block.norm.gamma.id).unwrap()),
        1e-4,
        "γ's",
    );
    assert!(query.iter().any(|value| value.abs() > 1e-4));
    trainer.update_states(1).unwrap();
    assert_close(&values(trainer.state(1).unwrap()), &values(below.inner() - pull * 0.2), 1e-4, "the state");
}

#[test]
fn a_wrapped_module_is_restored_into_a_network_that_has_its_code() {
    let (folder, mut trained) = (tempfile::tempdir().unwrap(), stepped::<B>(&attending(), 1));
    let path = folder.path().join("run");
    trained.save(&path, &DataInfo::default()).unwrap();
    assert_refused(Trainer::<B>::load(&path, &Default::default()), &["layer 1", "Block", "restore"]);
    assert_refused(trainer::<B>(&mixed()).restore(&path), &["layers", "as in the checkpoint"]);
    let (mut restored, mut network) = (trainer::<B>(&attending()), attending().init::<A>(&Default::default()).unwrap());
    restored.restore(&path).and_then(|_| network.restore(&path)).unwrap();
    assert!(network.valid().state_dict() == trained.network().state_dict());
    for trainer in [&mut trained, &mut restored] {
        trainer.step(uniform([2, 5], 3), one_hot([2, 3])).unwrap();
    }
    assert!(restored.network().state_dict() == trained.network().state_dict());
}

#[test]
fn other_frozen_parameters_are_refused() {
    let fresh = || {
        let frozen = burn::nn::LinearConfig::new(2, 2).init::<A>(&Default::default()).no_grad();
        trainer::<B>(&KppcNetworkConfig::new(vec![
            KppcLayerConfig::module(&frozen, &[2], Linear::forward::<2>, Linear::forward::<2>).unwrap(),
        ]))
    };
    let (folder, mut saved) = (tempfile::tempdir().unwrap(), fresh());
    let path = folder.path().join("run");
    saved.save(&path, &DataInfo::default()).and_then(|()| saved.restore(&path)).unwrap();
    assert_refused(fresh().restore(&path), &["frozen_checksum"]);
}

#[test]
fn layers_that_cannot_work_are_refused() {
    let device = Default::default();
    let usual = Convolution::new([1, 5, 5], 2, 3);
    let init = |shape: Convolution| KppcLayerConfig::convolution(shape).init::<B>(&device);
    assert_refused(init(usual.with_stride(0)), &["stride", "0"]);
    assert_refused(init(usual.with_padding(3)), &["padding", "[3, 3]"]);
    assert_refused(init(usual.with_max_pool(4)), &["pooling", "[4, 4]", "[3, 3]"]);
    assert_refused(init(Convolution::new([1, usize::MAX, 1 << 40], 2, 3)), &["bytes"]);
    let mut sliding = Convolution::new([1, 1000, 1000], 1, 1);
    sliding.pooling = Some(backburn::pc::Pooling::Max(backburn::pc::Window::new([500; 2], [1; 2], [0; 2])));
    assert_refused(init(sliding), &["bytes"]);
    for (skip, reason) in [(1, "width 4"), (3, "below the input"), (0, "at least 1")] {
        let mut config = KppcNetworkConfig::from_sizes(&[3, 4, 3]).with_direct(DirectFeedback::None);
        config.layers[1].skip = Some(skip);
        assert_refused(config.init::<B>(&device), &["skip of layer 1", reason]);
    }
}

#[test]
fn a_skip_between_images_of_one_size_needs_one_shape() {
    let same = |input: [usize; 3], channels: usize| Convolution::new(input, channels, 3).with_padding(1);
    let init = |layer: KppcLayerConfig| {
        let last = KppcLayerConfig::new(layer.d_output(), 3);
        KppcNetworkConfig::new(vec![layer.with_skip(Some(1)), last]).init::<B>(&Default::default())
    };
    assert_refused(
        init(KppcLayerConfig::convolution(same([2, 4, 4], 8).with_max_pool(2))),
        &["skip of layer 0", "[2, 4, 4]", "[8, 2, 2]"],
    );
    let norm = LayerNormConfig::new(4).init::<A>(&Default::default());
    let turned = KppcLayerConfig::module(
        &norm,
        &[3, 4],
        |norm, rows: Tensor<A, 3>| norm.forward(rows).swap_dims(1, 2),
        |norm, rows: Tensor<B, 3>| norm.forward(rows).swap_dims(1, 2),
    );
    assert_refused(init(turned.unwrap()), &["[3, 4]", "[4, 3]"]);
    init(KppcLayerConfig::convolution(same([2, 4, 4], 2))).unwrap();
}
