//! Batch norm, Adam and native networks in a user's model.

use backburn::{
    Activation,
    pc::{KppcNetwork, NetworkBuilder},
};
use burn::{
    grad_clipping::GradientClippingConfig,
    module::{AutodiffModule, ModuleVisitor, Param},
    nn::{Linear, LinearConfig},
    optim::{GradientsParams, Optimizer, decay::WeightDecayConfig},
    prelude::*,
    record::{FullPrecisionSettings, NamedMpkBytesRecorder, Record, Recorder},
    tensor::backend::AutodiffBackend,
};
use rand::RngExt;

use crate::{Burns, Ours, assert_same, common::*, turn, with_gradients};

/// A record of one type, through bytes, as one of another.
fn through_bytes<From: Backend, To: Backend, R: Record<To>>(record: impl Record<From>) -> R {
    let recorder = NamedMpkBytesRecorder::<FullPrecisionSettings>::new();
    let bytes = Recorder::<From>::record(&recorder, record, ()).unwrap();
    Recorder::<To>::load(&recorder, bytes, &Default::default()).unwrap()
}

/// The gradient of each tensor of a module, which is empty if it has none.
fn gradients_of<B: AutodiffBackend>(module: &impl Module<B>, found: &B::Gradients) -> Vec<Vec<f64>> {
    struct Reader<'a, B: AutodiffBackend>(&'a B::Gradients, Vec<Vec<f64>>);
    impl<B: AutodiffBackend> ModuleVisitor<B> for Reader<'_, B> {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
            self.1.push(param.grad(self.0).map(values).unwrap_or_default());
        }
    }
    let mut reader = Reader::<B>(found, Vec::new());
    module.visit(&mut reader);
    reader.1
}

#[test]
fn batch_norm_trains_predicts_and_saves_as_burns() {
    let _turn = turn();
    for_cases(30, |random| {
        let shape = [9, 6, 7, 20].map(|most| random.random_range(1..most));
        let (is_frozen, tracks_input) = (random.random_bool(0.2), random.random_bool(0.8));
        macro_rules! results {
            ($backend:ty, $config:ty) => {{
                let mut norm = <$config>::new(shape[1])
                    .with_momentum(0.3)
                    .with_epsilon(0.01)
                    .init::<$backend>(&Default::default());
                norm.gamma = Param::from_tensor(uniform([shape[1]], 1)).set_require_grad(!is_frozen);
                norm.beta = Param::from_tensor(uniform([shape[1]], 2));
                let x = (uniform::<$backend, 4>(shape, 3) + 5.0).detach().set_require_grad(tracks_input);
                norm.forward(x.clone() * 2.0);
                let mut results = with_gradients(norm.forward(x.clone()), |found| {
                    [gradients_of(&norm, found), vec![x.grad(found).map(values).unwrap_or_default()]].concat()
                });
                results.push(values(norm.valid().forward(x.inner())));
                (norm, results)
            }};
        }
        let (ours, found) = results!(Ours, backburn::nn::BatchNormConfig);
        let (burns, expected) = results!(Burns, burn::nn::BatchNormConfig);
        assert_same(&found, &expected, 1e-4);
        assert_eq!(ours.to_string(), burns.to_string());
        let loaded = burns.clone().load_record(through_bytes::<Ours, Burns, _>(ours.clone().into_record()));
        assert_eq!(values(loaded.running_var.value()), values(ours.running_var.value()));
    });
}

/// The weights after some steps on fixed gradients.
fn descend<B: AutodiffBackend>(
    mut layer: Linear<B>,
    optimizer: &mut impl Optimizer<Linear<B>, B>,
    steps: u64,
) -> Linear<B> {
    for step in 0..steps {
        let mut gradients = GradientsParams::new();
        gradients.register(layer.weight.id, uniform::<B::InnerBackend, 2>([90, 101], step) * 0.01);
        layer = optimizer.step(0.05, layer, gradients);
    }
    layer
}

#[test]
fn adam_and_adamw_step_as_burns_and_share_their_records() {
    macro_rules! compare {
        ($config:ident $(.$setter:ident($value:expr))*) => {{
            let mut first = LinearConfig::new(90, 101).init::<Ours>(&Default::default());
            first.weight = Param::from_tensor(uniform([90, 101], 7));
            let mut ours = backburn::optim::$config::new()$(.$setter($value))*.init();
            let mut burns = burn::optim::$config::new()$(.$setter($value))*.init();
            let halfway = descend(first.clone(), &mut ours, 3);
            let expected = descend(descend(first.clone(), &mut burns, 3), &mut burns, 2);
            let mut resumed = burns.load_record(through_bytes::<Ours, Ours, _>(ours.to_record()));
            for found in [descend(halfway.clone(), &mut ours, 2), descend(halfway, &mut resumed, 2)] {
                assert_same(&[values(found.weight.val())], &[values(expected.weight.val())], 1e-5);
            }
            assert_eq!(values(first.weight.val()), values(uniform::<Ours, 2>([90, 101], 7)));
        }};
    }
    let _turn = turn();
    compare!(AdamConfig);
    compare!(AdamConfig.with_beta_1(0.5).with_epsilon(1e-3).with_weight_decay(Some(WeightDecayConfig::new(0.01))));
    compare!(
        AdamWConfig
            .with_beta_2(0.9)
            .with_weight_decay(0.3)
            .with_grad_clipping(Some(GradientClippingConfig::Value(0.005)))
    );
    compare!(AdamWConfig.with_beta_2(0.5).with_amsgrad(true));
    compare!(AdamWConfig.with_weight_decay(0.3).with_cautious_weight_decay(true));
}

/// On the portable kernels, Burn's autodiff differentiates each of the network's operations.
#[test]
fn a_native_network_under_autodiff_has_autodiffs_gradients() {
    let _turn = turn();
    let layers = NetworkBuilder::new(&[2, 8, 8]).conv(4, 3).batch_norm().max_pool(2);
    let layers = layers.conv(6, 3).stride(2).batch_norm().conv(6, 3).join().residual(1).dropout(0.5).dense(7).dense(3);
    let config = layers.build().unwrap();
    for (case, &activation) in Activation::ALL.iter().enumerate() {
        let network: KppcNetwork<Ours> = config.clone().with_activation(activation).init(&Default::default()).unwrap();
        let network = if case % 3 == 0 { network.freeze(1).unwrap() } else { network };
        let results = || {
            let x = uniform::<Ours, 2>([5, 128], 0).set_require_grad(case % 2 == 0);
            // Two passes share the graph, and the first has another batch size.
            let output = network.forward(x.clone().slice(s![..2])).sum_dim(0) + network.forward(x.clone() * 2.0);
            with_gradients(output, |found| {
                [gradients_of(&network, found), vec![x.grad(found).map(values).unwrap_or_default()]].concat()
            })
        };
        let expected = backburn::with_portable_kernels(results);
        for _ in 0..2 {
            assert_same(&results(), &expected, 1e-4);
        }
    }
}
