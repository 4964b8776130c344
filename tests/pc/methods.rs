//! The variants of standard predictive coding, against closed forms and against one another.

use backburn::{
    Activation, OptimizerConfig, OptimizerKind,
    batch::{Examples, Fill, Samples},
    checkpoint::DataInfo,
    pc::{
        DirectFeedback, FitConfig, InferenceConfig, KppcLayerConfig, KppcNetwork, KppcNetworkConfig, LagrangianConfig,
        Nudging, Order, Output, PrecisionConfig, ReverseConfig, Trainer, WeightUpdates,
    },
};
use burn::prelude::*;

use crate::{
    batch,
    common::{methods::methods, *},
    mixed, modern, present, trainer,
};

fn standard(sizes: &[usize]) -> KppcNetworkConfig {
    KppcNetworkConfig::from_sizes(sizes).with_activation(Activation::Tanh).with_direct(DirectFeedback::None)
}

fn precision(values: &[f64]) -> Option<PrecisionConfig> {
    Some(PrecisionConfig::new(values.into()))
}

#[test]
fn error_based_settling_converges_to_the_states_and_gradients_of_standard_settling() {
    let mut config = standard(&[4, 6, 6, 5, 3]).with_output(Output::Squared);
    (config.layers[1].skip, config.layers[2].precision) = (Some(1), precision(&[2.0]));
    type Hold = fn(&mut Trainer<B>) -> backburn::Result<()>;
    let holds: [Hold; 4] = [
        |_| Ok(()),
        |trainer| trainer.clamp(2, uniform([5, 6], 2)),
        |trainer| trainer.clamp_where(2, uniform([5, 6], 2), uniform::<B, 2>([5, 6], 3).greater_elem(0.0)),
        |trainer| trainer.clamp_where(4, uniform([5, 3], 2), uniform::<B, 2>([5, 3], 3).greater_elem(0.0)),
    ];
    for hold in holds {
        let [states, errors] = [Order::Parallel, Order::ErrorBased].map(|order| {
            let mut trainer = trainer::<B>(&config);
            trainer.configure(.., |layer| layer.inference_rate = 0.05).unwrap();
            trainer.set_inference(InferenceConfig::new().with_order(order).with_steps(400).with_momentum(0.8)).unwrap();
            present(&mut trainer, 5);
            hold(&mut trainer).and_then(|()| trainer.initialize(..)).and_then(|()| trainer.settle()).unwrap();
            (
                Vec::from_iter((1..5).flat_map(|state| values(trainer.state(state).unwrap()))),
                trainer.gradients().unwrap(),
            )
        });
        assert!(numbers(&states.1["layers.0.weight"]).iter().any(|value| value.abs() > 1e-2));
        assert_close(&errors.0, &states.0, 1e-4, "the states");
        assert_same_parameters(&errors.1, &states.1, 1e-4);
    }
}

/// A spike of 1 passes each error on whole, and at rate 0 nothing else moves.
#[test]
fn spikes_with_forward_updates_learn_as_a_sweep_at_rate_one_does() {
    let (config, usual) = (standard(&[4, 6, 3]), InferenceConfig::new());
    let spiking = usual.with_steps(3).with_spike(Some(1.0)).with_updates(WeightUpdates::Forward);
    let sweep = usual.with_order(Order::Sweep).with_updates(WeightUpdates::InSweep);
    let [spiking, sweep] = [(spiking, 0.0), (sweep, 1.0)].map(|(inference, rate)| {
        let (mut trainer, (input, target)) = (trainer::<B>(&config), batch(&config, 5, 0));
        trainer
            .set_inference(inference)
            .and_then(|()| trainer.configure(.., |layer| layer.inference_rate = rate))
            .unwrap();
        trainer.step(input, target).map(|_| trainer.network().state_dict()).unwrap()
    });
    assert_same_parameters(&spiking, &sweep, 1e-5);
}

#[test]
fn a_forward_update_leaves_every_state_where_it_settled() {
    let mut learning = trainer::<B>(&standard(&[4, 6, 5, 3]).with_output(Output::Squared));
    learning.set_inference(InferenceConfig::new().with_steps(6).with_updates(WeightUpdates::Forward)).unwrap();
    present(&mut learning, 5);
    learning.clamp_where(3, uniform([5, 3], 2), uniform::<B, 2>([5, 3], 3).greater_elem(0.0)).unwrap();
    let mut settling = learning.clone();
    learning.learn().and_then(|()| settling.settle()).unwrap();
    let [found, expected] =
        [learning, settling].map(|own| Vec::from_iter((1..4).flat_map(|at| values(own.state(at).unwrap()))));
    assert_close(&found, &expected, 1e-6, "the states");
}

/// `z ~ N(m, I / 2)` and `y ~ N(z W, diag(π)⁻¹)`.
#[test]
fn noisy_settling_samples_the_posterior_and_the_prior_of_a_linear_gaussian_model() {
    const CHAINS: usize = 4000;
    let (m, w) = ([0.5, -1.0], [[1.0, 0.5, -0.5], [0.8, -0.3, 0.2]]);
    let (precisions, y) = ([1.0, 3.0, 2.0], [1.0, 0.0, -2.0]);
    // The posterior's precision is `2 I + W Π Wᵀ`, and its mean is `2 m + y Π Wᵀ` times its covariance.
    let weighed = |left: [f64; 3], right: [f64; 3]| (0..3).map(|k| left[k] * precisions[k] * right[k]).sum::<f64>();
    let [a, b, d] = [2.0 + weighed(w[0], w[0]), weighed(w[0], w[1]), 2.0 + weighed(w[1], w[1])];
    let covariance = [d, -b, -b, a].map(|entry| entry / (a * d - b * b));
    let pull = [0, 1].map(|i| 2.0 * m[i] + weighed(y, w[i]));
    let posterior = [&[0, 1].map(|j| pull[0] * covariance[j] + pull[1] * covariance[2 + j])[..], &covariance].concat();
    // The marginal's mean is `m W`, and its covariance `Wᵀ W / 2 + Π⁻¹`.
    let entry = |j: usize, k: usize| (w[0][j] * w[0][k] + w[1][j] * w[1][k]) / 2.0 + f64::from(j == k) / precisions[j];
    let marginal: Vec<f64> =
        (0..3).map(|k| m[0] * w[0][k] + m[1] * w[1][k]).chain((0..9).map(|at| entry(at / 3, at % 3))).collect();

    let layers = [(1, 2, &[2.0][..]), (2, 3, &precisions)]
        .map(|(from, to, own)| KppcLayerConfig::new(from, to).with_bias(false).with_precision(precision(own)));
    let config = KppcNetworkConfig::new(layers.into()).with_direct(DirectFeedback::None).with_output(Output::Squared);
    let (device, usual) = (Default::default(), InferenceConfig::new().with_noise(1.0).with_steps(600));
    let mut network = config.init::<B>(&device).unwrap();
    let weights = [TensorData::new(m.as_slice().into(), [1, 2]), TensorData::new(w.concat(), [2, 3])];
    network
        .load_state_dict((0..).zip(weights).map(|(at, own)| (format!("layers.{at}.weight"), own)).collect())
        .unwrap();

    for inference in [usual, usual.with_momentum(0.7), usual.with_order(Order::ErrorBased)] {
        for (state, expected) in [(1, &posterior), (2, &marginal)] {
            let mut trainer = Trainer::new(network.clone()).unwrap();
            trainer
                .set_inference(inference)
                .and_then(|()| trainer.configure(.., |own| own.inference_rate = 0.01))
                .unwrap();
            trainer.clamp_input(Tensor::ones([CHAINS, 1], &device)).unwrap();
            if state == 1 {
                trainer.clamp_target(Tensor::<B, 1>::from_data(y.as_slice(), &device).expand([CHAINS, 3])).unwrap();
            }
            let samples =
                trainer.initialize(..).and_then(|()| trainer.settle()).and_then(|_| trainer.state(state)).unwrap();
            let (mean, centred) = (samples.clone().mean_dim(0), samples.clone() - samples.mean_dim(0));
            let found = [values(mean), values(centred.clone().transpose().matmul(centred) / CHAINS as f64)].concat();
            // Three standard errors of the largest variance, which is 0.25 in the posterior and 1.8 in the prior.
            assert_close(&found, expected, if state == 1 { 0.025 } else { 0.12 }, "the mean and the covariance");
        }
    }
}

#[test]
fn learned_precisions_are_the_inverse_variances_of_the_errors() {
    let device = Default::default();
    let targets =
        Fill::normal(1.0).tensor::<B, 2>([200, 2], &device).unwrap() * Tensor::from_data([[0.5, 2.0]], &device);
    let variances = values(targets.clone().var_bias(0));
    for (first, expected) in [(vec![1.0; 2], variances.clone()), (vec![1.0], vec![(variances[0] + variances[1]) / 2.0])]
    {
        let mut config = standard(&[1, 2]).with_output(Output::Squared);
        config.layers[0].precision = Some(PrecisionConfig::new(first).with_learns(true));
        let mut trainer = trainer::<B>(&config);
        trainer
            .configure(.., |layer| layer.weights = OptimizerConfig::new(OptimizerKind::Sgd, 0.2).with_decay(0.0))
            .unwrap();
        (0..200).for_each(|_| drop(trainer.step(Tensor::zeros([200, 1], &device), targets.clone()).unwrap()));
        let logs = numbers(&trainer.network().state_dict()["layers.0.log_precision"]);
        assert_close(&Vec::from_iter(logs.iter().map(|log| (-log).exp())), &expected, 1e-3, "the variances");
    }
}

#[test]
fn states_start_from_above_where_they_are_free() {
    let mut trainer =
        trainer::<B>(&KppcNetworkConfig::from_sizes(&[4, 6, 3]).bidirectional(1.0).with_activation(Activation::Tanh));
    assert_refused(trainer.initialize_from_above(..), &["state 2", "clamp"]);
    let (label, known, mask) = (one_hot::<B>([5, 3]), uniform([5, 4], 0), uniform::<B, 2>([5, 4], 1).greater_elem(0.0));
    trainer.clamp_target(label.clone()).and_then(|()| trainer.clamp_where(0, known.clone(), mask.clone())).unwrap();
    trainer.initialize_from_above(..).unwrap();
    let state = trainer.network().state_dict();
    let [low, high] =
        [0, 1].map(|at| Tensor::from_data(state[&format!("layers.{at}.reverse.weight")].clone(), &Default::default()));
    let expected = label.matmul(high).tanh().matmul(low).mask_where(mask, known);
    assert_close(&values(trainer.state(0).unwrap()), &values(expected), 1e-6, "the image");
    assert_refused(
        crate::trainer::<B>(&standard(&[4, 3])).initialize_from_above(..),
        &["reverse of layer 0", "missing"],
    );
}

#[test]
fn every_method_resumes_bit_for_bit_and_exports_what_predicts() {
    let samples = Samples::from_tensor(uniform::<B, 2>([12, 4], 0)).unwrap();
    let examples = Examples::labeled(samples, (0..12).map(|index| index % 3).collect(), 0..3).unwrap();
    let (folder, device, info) = (tempfile::tempdir().unwrap(), Default::default(), DataInfo::default());
    let (path, fit) = (folder.path().join("run"), FitConfig::new().with_epochs(2).with_batch_size(5));
    for (config, inference) in methods(4) {
        let mut whole = trainer::<B>(&config);
        whole.set_inference(inference).unwrap();
        let midway = |at: &mut backburn::pc::Progress<'_, B>| {
            if at.report.epochs.len() == 1 { at.trainer.save(&path, &info) } else { Ok(()) }
        };
        whole.fit(&examples, None, &fit, midway).unwrap();
        let mut resumed = Trainer::<B>::load(&path, &device).unwrap().0;
        resumed.resume(&examples, None, |_| Ok(())).unwrap();
        assert_same_parameters(&resumed.network().state_dict(), &whole.network().state_dict(), 0.0);

        whole.network().export(&path, &info).unwrap();
        let mut converted = config.init::<B>(&device).unwrap();
        converted.load_burn(KppcNetwork::<B>::load(&path, &device).unwrap().0.to_burn().unwrap()).unwrap();
        let [found, expected] = [converted, whole.network()].map(|own| values(own.forward(uniform([3, 4], 1))));
        assert_close(&found, &expected, 1e-6, "the prediction");
    }
}

#[test]
fn what_does_not_combine_is_refused_with_its_reason() {
    let (usual, plain) = (InferenceConfig::new(), standard(&[4, 6, 3]));
    let (errors, both_ways) = (usual.with_order(Order::ErrorBased), plain.clone().bidirectional(1.0));
    for (config, inference, parts) in [
        (&mixed(), errors, ["direct feedback", "error-based"]),
        (&mixed(), usual.with_noise(1.0), ["direct feedback", "posterior"]),
        (&plain, usual.with_noise(-1.0), ["the noise", "-1"]),
        (&plain, usual.with_spike(Some(f64::NAN)), ["the spike", "NaN"]),
        (&plain, errors.with_updates(WeightUpdates::Forward), ["error-based", "forward update"]),
        (&plain, errors.with_lagrangian(Some(LagrangianConfig::new())), ["Lagrangian", "error-based"]),
        (&plain, usual.with_spike(Some(1.0)).with_updates(WeightUpdates::EveryStep), ["spike", "EveryStep"]),
        (&both_ways, errors, ["reverse layer", "error-based"]),
        (&both_ways, usual.with_nudging(Some(Nudging::Positive(0.5))), ["nudging", "reverse layer"]),
    ] {
        assert_refused(trainer::<B>(config).set_inference(inference), &parts);
    }

    let changed = |layer: usize, change: fn(KppcLayerConfig) -> KppcLayerConfig| {
        let mut config = plain.clone();
        config.layers[layer] = change(config.layers[layer].clone());
        config
    };
    for (config, parts) in [
        (both_ways.with_direct(DirectFeedback::Primed), ["primed", "`none`"]),
        (changed(0, |own| own.with_precision(precision(&[1.0; 4]))), ["precisions of layer 0", "6"]),
        (changed(0, |own| own.with_precision(precision(&[0.0]))), ["precision of layer 0", "positive"]),
        (changed(1, |own| own.with_precision(precision(&[2.0]))), ["last layer", "Squared"]),
        (changed(0, |own| own.with_reverse(reverse(KppcLayerConfig::new(4, 6)))), ["reverse of layer 0", "[6, 4]"]),
    ] {
        assert_refused(config.init::<B>(&Default::default()), &parts);
    }
    let normed = changed(0, |own| own.with_reverse(reverse(modern().layers[0].clone())));
    assert_refused(normed.init::<B>(&Default::default()), &["reverse of layer 0", "without a norm"]);
}

fn reverse(layer: KppcLayerConfig) -> Option<ReverseConfig> {
    Some(ReverseConfig { unit: layer.unit, precision: None })
}
