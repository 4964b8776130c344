//! Convolutions at the sizes at which their kernels differ, dropout, and running statistics.

use backburn::{
    Activation, OptimizerConfig, OptimizerKind,
    checkpoint::DataInfo,
    pc::{
        Convolution, DirectFeedback, InferenceConfig, KppcLayerConfig, KppcNetworkConfig, NetworkBuilder, Order,
        Output, Trainer, WeightUpdates,
    },
};
use burn::prelude::*;

use crate::{RULES, batch, common::*, exact::*, modern, present, trainer};

/// Its steps are backprop's gradients.
fn exact_trainer(config: &KppcNetworkConfig) -> Trainer<B> {
    let mut trainer = trainer::<B>(&config.clone().with_direct(DirectFeedback::Primed));
    let sgd = OptimizerConfig::new(OptimizerKind::Sgd, 1.0).with_decay(0.0);
    trainer.configure(.., |layer| (layer.weights, layer.inference_rate) = (sgd, 1.0)).unwrap();
    trainer.set_inference(InferenceConfig::new().with_steps(config.layers.len())).unwrap();
    trainer
}

#[test]
fn every_method_of_convolving_has_autodiffs_gradients() {
    let new = Convolution::new;
    let shapes = [
        // By Winograd's method: whole tiles and channels, ragged ones, many samples at once, and many batches of rows.
        (new([16, 8, 8], 32, 3).with_padding(1), 3),
        (new([9, 7, 10], 19, 3), 5),
        (new([8, 3, 4], 70, 3).with_padding(2), 37),
        (new([8, 74, 66], 8, 3).with_padding(1), 1),
        (new([17, 5, 5], 8, 3).with_padding(1).with_transposition(0), 2),
        // By patches.
        (new([3, 34, 18], 20, 3).with_padding(1).with_max_pool(2), 9),
        (new([18, 17, 16], 33, 3).with_padding(1).with_stride(2), 11),
        (new([16, 8, 8], 32, 1).with_stride(2), 3),
        (new([34, 9, 7], 6, 3).with_dilation(2).with_padding(3).with_groups(2), 4),
        (new([5, 6, 6], 10, 3).with_groups(5), 2),
        (new([20, 4, 5], 6, 4).with_stride(2).with_padding(1).with_transposition(1), 3),
    ];
    for (shape, rows) in shapes {
        let layer = KppcLayerConfig::convolution(shape).with_scale(0.7);
        let layers =
            vec![KppcLayerConfig::new(3, layer.d_input()), layer.clone(), KppcLayerConfig::new(layer.d_output(), 2)];
        let config = KppcNetworkConfig::new(layers).with_activation(Activation::Tanh).with_output(Output::Squared);
        let (mut trainer, data) = (exact_trainer(&config), batch::<B>(&config, rows, 0));
        let expected = Reference::new(&trainer.network()).backprop(&data);
        trainer.clamp_input(data.0).and_then(|()| trainer.clamp_target(data.1)).unwrap();
        trainer.initialize(..).and_then(|()| trainer.compute_errors(..)).and_then(|()| trainer.settle()).unwrap();
        let off = distance(&trainer.gradients().unwrap(), &expected);
        assert!(off < 2e-5, "{shape:?} is off by {off}");
    }
}

#[test]
fn the_usual_readout_grids_and_poolings_are_those_of_the_portable_kernels() {
    for side in [32, 28] {
        let stem = NetworkBuilder::new(&[1, side, side]).conv(2, 3).batch_norm();
        let network = (0..4).fold(stem, |network, _| network.conv(2, 3).batch_norm().max_pool(2));
        let config = network.dense(3).build().unwrap().with_direct(DirectFeedback::Primed);
        let run = || {
            let (mut trainer, (input, target)) = (trainer::<B>(&config), batch(&config, 3, 0));
            trainer.step(input, target).unwrap();
            trainer.network().state_dict()
        };
        assert_same_parameters(&run(), &backburn::with_portable_kernels(run), 2e-4);
    }
}

/// With W = 1, the prediction of the second layer shows its mask.
#[test]
fn a_dropout_mask_is_kept_through_a_step_and_drawn_anew_for_the_next() {
    let (width, rows) = (200, 50);
    let config = NetworkBuilder::new(&[4]).dense(width).dropout(0.3).dense(width).dense(3).build().unwrap();
    let mut trainer = exact_trainer(&config.clone().with_activation(Activation::Sigmoid));
    let (mut network, mut masks) = (trainer.network(), Vec::new());
    let mut state = network.state_dict();
    state.insert("layers.1.weight".into(), Tensor::<B, 2>::eye(width, &Default::default()).into_data());
    network.load_state_dict(state).unwrap();
    for _ in 0..2 {
        trainer.set_network(network.clone()).unwrap();
        present(&mut trainer, rows);
        let mask = trainer.state(2).unwrap() / trainer.activation(1).unwrap();
        let factors = values(mask.clone());
        assert!(factors.iter().all(|factor| *factor == 0.0 || (factor - 1.0 / 0.7).abs() < 1e-5));
        let dropped = factors.iter().filter(|&&factor| factor == 0.0).count() as f64 / factors.len() as f64;
        assert!((dropped - 0.3).abs() < 0.02, "{dropped} were dropped");
        assert_ne!(factors[..width], factors[width..2 * width]);

        let ((input, target), reference) = (batch::<B>(&config, rows, 1), Reference::new(&network));
        let mut states = vec![leaf(input.into_data())];
        states.push(reference.predict(0, &states));
        let kept = activate(Activation::Sigmoid, states[1].clone()) * leaf(mask.into_data());
        states.push(kept.clone());
        let total = loss(Output::CrossEntropy, reference.predict(2, &states), leaf(target.into_data()));
        let expected = reference.gradients(&(total / rows as f64).backward());
        trainer.settle().unwrap();
        trainer.update_weights(2).unwrap();
        let mut found = trainer.gradients().unwrap();
        found.retain(|name, _| name == "layers.0.weight");
        assert!(distance(&expected, &found) < 1e-4);
        let error = leaf(trainer.error(1).unwrap().into_data());
        let gradient = -kept.transpose().matmul(error) / rows as f64;
        assert_close(&numbers(&trainer.gradients().unwrap()["layers.1.weight"]), &values(gradient), 1e-5, "∇W");
        masks.push(factors.iter().map(|&factor| factor == 0.0).collect::<Vec<bool>>());
    }
    assert_ne!(masks[0], masks[1]);
    let undropped = Reference::new(&network).forward(leaf(uniform::<B, 2>([5, 4], 2).into_data())).pop().unwrap();
    assert_close(&values(network.forward(uniform([5, 4], 2))), &values(undropped), 1e-5, "inference");
}

#[test]
fn running_statistics_move_once_a_step_by_its_first_pass() {
    let config = NetworkBuilder::new(&[3]).dense(4).dense(5).batch_norm().dense(2).batch_norm().build().unwrap();
    let usual = InferenceConfig::new().with_steps(6);
    let in_sweep = usual.with_order(Order::Sweep).with_updates(WeightUpdates::InSweep);
    for inference in [usual, usual.with_updates(WeightUpdates::EveryStep), in_sweep] {
        let mut trainer = trainer::<B>(&config.clone().with_direct(DirectFeedback::None));
        trainer.set_inference(inference).unwrap();
        let ((input, target), network) = (batch::<B>(&config, 7, 0), trainer.network());
        let below = activate(Activation::Gelu, Reference::new(&network).predict(0, &[leaf(input.to_data())]));
        let (variance, mean) = below.matmul(leaf(network.layers()[1].weight().into_data())).var_mean_bias(0);
        trainer.step(input, target).unwrap();
        let state = trainer.network().state_dict();
        assert_close(&numbers(&state["layers.1.running_mean"]), &values(mean * 0.1), 1e-6, "the mean");
        assert_close(&numbers(&state["layers.1.running_var"]), &values(variance * 0.1 + 0.9), 1e-6, "the variance");
        assert!(numbers(&state["layers.2.running_var"]).iter().all(|variance| (0.9..0.99).contains(variance)));
    }
}

#[test]
fn batch_norm_loses_no_digits_to_a_large_mean() {
    let config = NetworkBuilder::new(&[1]).dense(2).batch_norm().build().unwrap();
    let input = Tensor::<B, 2>::from_data([[9_999.0], [10_001.0]], &Default::default());
    let output = trainer::<B>(&config).step(input, one_hot([2, 2])).unwrap();
    assert_close(&values(output.abs()), &[1.0; 4], 1e-2, "x̂");
}

#[test]
fn a_run_with_norms_and_dropout_resumes_exactly_and_does_not_depend_on_the_threads() {
    let (folder, pool) =
        (tempfile::tempdir().unwrap(), rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap());
    for direct in RULES {
        let (config, path) = (modern().with_direct(direct), folder.path().join("run"));
        let go_on = |trainer: &mut Trainer<B>, seeds: std::ops::Range<u64>| {
            seeds
                .map(|seed| batch(&config, 40, seed))
                .for_each(|(input, target)| drop(trainer.step(input, target).unwrap()));
            trainer.network().state_dict()
        };
        let mut first = trainer::<B>(&config);
        go_on(&mut first, 0..2);
        first.save(&path, &DataInfo::default()).unwrap();
        let mut resumed = Trainer::<B>::load(&path, &Default::default()).unwrap().0;
        assert!(pool.install(|| go_on(&mut resumed, 2..4)) == go_on(&mut first, 2..4), "{direct}");
        let portable = backburn::with_portable_kernels(|| go_on(&mut trainer::<B>(&config), 0..4));
        assert_same_parameters(&portable, &first.network().state_dict(), 2e-3);
    }
}

#[test]
fn a_rule_of_ones_own_reaches_every_tensor() {
    let config = modern().with_direct(DirectFeedback::Primed);
    let (mut usual, mut own, (input, target)) =
        (trainer::<B>(&config), trainer::<B>(&config), batch::<B>(&config, 6, 0));
    own.set_rule(|trainer| {
        trainer.direct_feedback(..).and_then(|()| trainer.settle())?;
        let gradients: Vec<_> =
            (0..trainer.learning().len()).map(|layer| trainer.layer_gradient(layer).unwrap()).collect();
        assert!(
            gradients[1].others.contains_key("projection.gain") && !gradients[1].others.contains_key("running_mean")
        );
        gradients.into_iter().enumerate().try_for_each(|(layer, gradient)| trainer.apply_gradient(layer, gradient))
    });
    usual.step(input.clone(), target.clone()).and_then(|_| own.step(input, target)).unwrap();
    assert_same_parameters(&own.network().state_dict(), &usual.network().state_dict(), 1e-6);
}

#[test]
fn the_head_gradient_goes_through_projections_and_frozen_norms_as_autodiff_does() {
    type A = burn::backend::Autodiff<B>;
    let mut config = modern();
    (config.layers[1].rest[0].dropout, config.layers[4].unit.dropout) = (0.0, 0.0);
    let (input, target) = batch::<A>(&config, 3, 0);
    let input = input.require_grad();
    let output = config.init::<A>(&Default::default()).unwrap().forward(input.clone());
    let loss = -(burn::tensor::activation::log_softmax(output, 1) * target.clone()).sum() / 3.0;
    let mut head = Trainer::new(config.init::<B>(&Default::default()).unwrap().freeze(..2).unwrap()).unwrap();
    let found = head.step_as_head(input.clone().inner(), target.inner()).unwrap().input_gradient;
    let expected = values(input.grad(&loss.backward()).unwrap());
    let size = expected.iter().fold(0.0, |most: f64, value| most.max(value.abs()));
    assert_close(&values(found), &expected, 0.02 * size, "the gradient");
}
