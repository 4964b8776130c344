//! Wrapped modules that hold batch norm, dropout or an embedding.

use backburn::{
    Activation,
    checkpoint::DataInfo,
    pc::{
        BurnModule, DirectFeedback, InferenceConfig, KppcLayerConfig, KppcNetwork, KppcNetworkConfig, NetworkBuilder,
        Trainer,
    },
};
use burn::{
    backend::Autodiff,
    module::AutodiffModule,
    nn::{BatchNorm, BatchNormConfig, Dropout, DropoutConfig, Embedding, EmbeddingConfig, Linear, LinearConfig},
    prelude::*,
};

use crate::{batch, common::*, present, trainer};

type A = Autodiff<B>;

#[derive(Module, Debug)]
struct Normed<B: Backend> {
    linear: Linear<B>,
    norm: BatchNorm<B>,
}

impl<B: Backend> Normed<B> {
    fn forward(&self, input: Tensor<B, 2>) -> Tensor<B, 2> {
        self.norm.forward(self.linear.forward(input))
    }
}

fn wrap(module: &Normed<A>) -> KppcLayerConfig {
    let shape = [module.linear.weight.dims()[0]];
    KppcLayerConfig::module(module, &shape, Normed::forward, Normed::forward).unwrap()
}

#[test]
fn a_wrapped_batch_norm_learns_and_infers_as_the_native_one() {
    let (folder, input) = (tempfile::tempdir().unwrap(), uniform::<B, 2>([2, 4], 9));
    // A direct step moves a native gain, but none of a wrapped module's vectors.
    for direct in [DirectFeedback::None, DirectFeedback::Primed] {
        let native =
            NetworkBuilder::new(&[4]).dense(5).dense(6).batch_norm().dense(3).build().unwrap().with_direct(direct);
        let modules = native.init::<A>(&Default::default()).unwrap().to_burn().unwrap();
        let [_, BurnModule::Linear(linear), BurnModule::BatchNorm(norm), _] = &modules[..] else {
            panic!("{modules:?}")
        };
        let mut wrapped = native.clone();
        wrapped.layers[1] =
            wrap(&Normed { linear: linear.clone(), norm: norm.clone() }).with_activation(Activation::Gelu);

        let [native, mut trained] = [&native, &wrapped].map(|config| {
            let mut trainer = trainer::<B>(config);
            trainer.set_inference(InferenceConfig::new().with_steps(2)).unwrap();
            (0..3).map(|seed| batch(config, 7, seed)).for_each(|(x, y)| drop(trainer.step(x, y).unwrap()));
            trainer
        });
        let expected = values(native.network().forward(input.clone()));
        assert_close(&values(trained.network().forward(input.clone())), &expected, 2e-3, "the output");
        assert_eq!(values(norm.running_mean.value_sync()), [0.0; 6], "the user's own module stays");

        trained.save(folder.path().join("run"), &DataInfo::default()).unwrap();
        trained = trainer::<B>(&wrapped);
        trained.restore(folder.path().join("run")).unwrap();
        let back: Normed<A> = KppcNetwork::<A>::from_inner(trained.network()).layers()[1].to_module().unwrap();
        let variance = numbers(&native.network().state_dict()["layers.1.running_var"]);
        assert_close(&values(back.norm.running_var.value_sync()), &variance, 1e-4, "the running variance");
    }
}

#[test]
fn a_frozen_encoder_trains_its_head_as_it_infers() {
    let device = Default::default();
    let encoder =
        Normed::<A> { linear: LinearConfig::new(4, 6).init(&device), norm: BatchNormConfig::new(6).init(&device) };
    encoder.forward(uniform([8, 4], 0));
    let encoder = encoder.no_grad();
    let config = KppcNetworkConfig::new(vec![wrap(&encoder), KppcLayerConfig::new(6, 3)]);
    let (mut trainer, (input, target)) =
        (trainer::<A>(&config.clone().with_direct(DirectFeedback::Primed)), batch::<A>(&config, 5, 1));
    let before = trainer.network().state_dict();
    trainer.step(input.clone(), target).unwrap();
    present(&mut trainer, 5);
    assert_close(
        &values(trainer.state(1).unwrap()),
        &values(encoder.valid().forward(input.inner())),
        1e-5,
        "the features",
    );
    let after = trainer.network().state_dict();
    assert!(
        after["layers.0.statistics"] == before["layers.0.statistics"]
            && after["layers.1.weight"] != before["layers.1.weight"]
    );
}

#[test]
fn all_passes_of_a_step_see_one_dropout_mask() {
    let dropout = DropoutConfig::new(0.5).init();
    let layer = KppcLayerConfig::module::<A, _, 2, 2>(&dropout, &[40], Dropout::forward, Dropout::forward);
    let layers = vec![KppcLayerConfig::new(3, 40), layer.unwrap(), KppcLayerConfig::new(40, 2)];
    let mut trainer = trainer::<B>(&KppcNetworkConfig::new(layers).with_direct(DirectFeedback::Primed));
    trainer.configure(.., |layer| layer.inference_rate = 1.0).unwrap();
    trainer.set_inference(InferenceConfig::new().with_steps(2)).unwrap();
    let zeros = |tensor: Tensor<B, 2>| values(tensor).iter().map(|&value| value == 0.0).collect::<Vec<bool>>();
    let masks = [(); 2].map(|()| {
        present(&mut trainer, 2);
        trainer.settle().unwrap();
        let mask = zeros(trainer.activation(2).unwrap());
        assert!(mask.contains(&true));
        assert_eq!(zeros(trainer.error(0).unwrap()), mask);
        trainer.update_weights(..).unwrap();
        mask
    });
    assert_ne!(masks[0], masks[1]);
    assert_eq!(values(trainer.network().layers()[1].forward(uniform([2, 40], 0))), values(uniform::<B, 2>([2, 40], 0)));
}

#[test]
fn an_embedding_learns() {
    let embedding = EmbeddingConfig::new(5, 4).init::<A>(&Default::default());
    fn look_up<B: Backend>(table: &Embedding<B>, tokens: Tensor<B, 2>) -> Tensor<B, 3> {
        table.forward(tokens.int())
    }
    let layer = KppcLayerConfig::module(&embedding, &[1], look_up, look_up);
    let config =
        KppcNetworkConfig::new(vec![layer.unwrap(), KppcLayerConfig::new(4, 2)]).with_direct(DirectFeedback::Primed);
    let mut trainer: Trainer<B> = trainer(&config);
    let before = values(trainer.network().layers()[0].weight());
    trainer.step(Tensor::from_data([[1.0], [3.0]], &Default::default()), one_hot([2, 2])).unwrap();
    let after = values(trainer.network().layers()[0].weight());
    // Decay alone moves a value by a thousandth of itself.
    let learned = |token: usize| (4 * token..4 * token + 4).any(|at| (after[at] - 0.999 * before[at]).abs() > 1e-4);
    assert_eq!([0, 1, 2, 3, 4].map(learned), [false, true, false, true, false]);
}
