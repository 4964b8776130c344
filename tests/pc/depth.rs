//! The settling options, against closed forms and backprop.

use backburn::{
    Activation, OptimizerConfig, OptimizerKind,
    pc::{
        DirectFeedback, InferenceConfig, KppcNetworkConfig, LagrangianConfig, Nudging, Order, Output, StateDict,
        Trainer, WeightUpdates,
    },
};
use burn::prelude::*;

use crate::{RULES, batch, common::*, exact::*, mixed, present, trainer};

fn standard(sizes: &[usize], activation: Activation) -> KppcNetworkConfig {
    let config = KppcNetworkConfig::from_sizes(sizes).with_activation(activation);
    config.with_direct(DirectFeedback::None).with_output(Output::Squared)
}

/// SGD at rate 1, so that a step's change is its gradient.
fn bare(config: &KppcNetworkConfig, inference: InferenceConfig, rate: f64) -> Trainer<B> {
    let mut trainer = trainer::<B>(config);
    let sgd = OptimizerConfig::new(OptimizerKind::Sgd, 1.0);
    trainer.configure(.., |layer| (layer.weights, layer.inference_rate) = (sgd, rate)).unwrap();
    trainer.set_inference(inference).unwrap();
    trainer
}

fn gradient_of_a_step(mut trainer: Trainer<B>, (input, target): &(Tensor<B, 2>, Tensor<B, 2>)) -> StateDict {
    let before = trainer.network().state_dict();
    trainer.step(input.clone(), target.clone()).unwrap();
    descent(&before, &trainer.network().state_dict())
}

fn sweep() -> InferenceConfig {
    InferenceConfig::new().with_order(Order::Sweep)
}

/// With `P` the map from a state to the output, the one output error is `(y − μ) / (1 + Σ ‖P‖²)`, and each
/// hidden error is that times `Pᵀ`.
#[test]
fn every_schedule_reaches_the_equilibrium_of_a_linear_network() {
    let config = KppcNetworkConfig::residual(2, 3, 4, 1).unwrap().with_activation(Activation::Linear);
    let config = config.with_direct(DirectFeedback::None).with_output(Output::Squared);
    let (input, target) = batch::<B>(&config, 1, 1);
    let network = config.init::<B>(&Default::default()).unwrap();
    let mut maps = vec![network.layers()[4].weight()];
    for layer in network.layers()[1..4].iter().rev() {
        maps.insert(0, layer.weight().matmul(maps[0].clone()) * 0.5 + maps[0].clone());
    }
    let maps: Vec<Vec<f64>> = maps.into_iter().map(values).collect();
    let spread = 1.0 + maps.iter().flatten().map(|value| value * value).sum::<f64>();
    let last = values(target - network.forward(input))[0] / spread;

    let parallel = InferenceConfig::new();
    let steps = [parallel, sweep(), parallel.with_momentum(0.5), sweep().with_momentum(0.5)].map(|inference| {
        let mut trainer = bare(&config, inference.with_steps(400).with_tolerance(Some(1e-5)), 0.15);
        present(&mut trainer, 1);
        let steps = trainer.settle().unwrap();
        assert_close(&[trainer.energy(..).unwrap()], &[0.5 * last * last * spread], 1e-3, "the energy at the stop");
        trainer.set_inference(inference.with_steps(500)).and_then(|()| trainer.settle()).unwrap();
        assert_close(&[trainer.energy(..).unwrap()], &[0.5 * last * last * spread], 1e-5, "the energy");
        for (layer, map) in maps.iter().enumerate() {
            let expected: Vec<f64> = map.iter().map(|value| value * last).collect();
            assert_close(&values(trainer.error(layer).unwrap()), &expected, 2e-3, "an error");
        }
        steps
    });
    assert!(steps[0] < 400 && steps[2] < steps[0], "{steps:?}");
}

#[test]
fn the_energy_falls_at_every_small_step() {
    for inference in [InferenceConfig::new(), sweep(), InferenceConfig::new().with_momentum(0.3)] {
        let mut trainer = bare(&mixed().with_direct(DirectFeedback::None), inference, 0.02);
        present(&mut trainer, 3);
        let mut energy = trainer.energy(..).unwrap();
        for _ in 0..12 {
            trainer.settle().unwrap();
            assert!(std::mem::replace(&mut energy, trainer.energy(..).unwrap()) > energy, "{inference:?}");
        }
    }
}

/// The weights are 1 and 2, so the energy is `½ (z − x)² + ½ (y − 2z)²`.
fn chain(inference: InferenceConfig) -> Trainer<B> {
    let mut config = standard(&[1, 1, 1], Activation::Linear);
    config.layers.iter_mut().for_each(|layer| layer.unit.bias = false);
    let mut trainer = bare(&config, inference, 0.1);
    let mut network = trainer.network();
    let weights = [("layers.0.weight".into(), [[1.0]].into()), ("layers.1.weight".into(), [[2.0]].into())];
    network.load_state_dict(weights.into()).unwrap();
    trainer.set_network(network).and_then(|()| trainer.set_rate_scale(0.05)).unwrap();
    trainer
}

#[test]
fn momentum_increments_and_multipliers_follow_their_recurrences() {
    for (momentum, incremental, penalty, rate) in
        [(0.6, false, 1.0, 0.0), (0.0, true, 1.0, 0.0), (0.0, false, 1.5, 0.7), (0.4, true, 0.8, 0.5)]
    {
        let updates = if incremental { WeightUpdates::EveryStep } else { WeightUpdates::AfterSettling };
        let lagrangian = (rate > 0.0).then(|| LagrangianConfig::new().with_penalty(penalty).with_rate(rate));
        let mut trainer = chain(
            InferenceConfig::new()
                .with_steps(4)
                .with_momentum(momentum)
                .with_updates(updates)
                .with_lagrangian(lagrangian),
        );
        let [mut first, mut second] = [1.0, 2.0];
        // The second batch shows that velocity and multiplier start from zero again.
        for (x, y) in [(0.5, 3.0), (-1.0, 0.5)] {
            let (mut z, mut velocity, mut multiplier) = (first * x, 0.0, 0.0);
            for step in 1..=4 {
                velocity =
                    momentum * velocity + 0.1 * (second * (y - second * z) - penalty * (z - first * x) - multiplier);
                z += velocity;
                let (hidden, output) = (z - first * x, y - second * z);
                if incremental || step == 4 {
                    (first, second) = (first + 0.05 * x * (penalty * hidden + multiplier), second + 0.05 * z * output);
                }
                multiplier += rate * hidden;
            }
            let [x, y] = [x, y].map(|value| Tensor::from_data([[value]], &Default::default()));
            trainer.step(x, y).unwrap();
        }
        let found: Vec<f64> = trainer.network().state_dict().values().flat_map(numbers).collect();
        assert_close(&found, &[first, second], 1e-5, "the weights");
    }
}

#[test]
fn one_sweep_at_rate_one_takes_backprops_gradient() {
    let deep = [KppcNetworkConfig::residual(4, 5, 24, 3), KppcNetworkConfig::mu_pc(4, 5, 6, 3)].map(Result::unwrap);
    for config in deep.into_iter().chain([mixed()]).map(|config| config.with_direct(DirectFeedback::None)) {
        let (trainer, batch) = (bare(&config, sweep().with_updates(WeightUpdates::InSweep), 1.0), batch(&config, 4, 0));
        let expected = Reference::new(&trainer.network()).backprop(&batch);
        let report = trainer.diagnose(batch.0.clone(), batch.1.clone()).unwrap();
        assert!(report.iter().all(|layer| layer.angle.unwrap() < 0.2 && layer.direct_angle.is_none()));
        assert!(distance(&gradient_of_a_step(trainer, &batch), &expected) < 1e-3);
    }
}

/// At its fixed point the states are those of the forward pass, and the multipliers are backprop's errors.
#[test]
fn the_lagrangian_converges_to_backprop_where_ordinary_settling_does_not() {
    let config = standard(&[3, 4, 4, 4, 2], Activation::Tanh);
    let batch = batch(&config, 3, 0);
    let expected = Reference::new(&config.init(&Default::default()).unwrap()).backprop(&batch);
    let off = |steps: usize, lagrangian: Option<LagrangianConfig>| {
        let inference = InferenceConfig::new().with_steps(steps).with_lagrangian(lagrangian);
        distance(&gradient_of_a_step(bare(&config, inference, 0.15), &batch), &expected)
    };
    let found = [off(250, Some(LagrangianConfig::new())), off(8, Some(LagrangianConfig::new())), off(250, None)];
    assert!(found[0] < 0.01 && found[1] > 0.05 && found[2] > 0.3, "{found:?}");
}

/// Under a squared output, equilibrium has `e = β (y − μ) / 5` at the top and twice that below.
#[test]
fn nudging_has_its_closed_form_and_its_two_signs_cancel() {
    let moved = |trainer: &mut Trainer<B>| {
        let [x, y] = [0.5, 3.0].map(|value| Tensor::from_data([[value]], &Default::default()));
        trainer.step(x, y).unwrap();
        trainer.network().state_dict().values().flat_map(numbers).collect::<Vec<f64>>()
    };
    let nudged = |nudging: Nudging| chain(InferenceConfig::new().with_steps(25).with_nudging(Some(nudging)));
    for (nudging, beta) in [(Nudging::Positive(0.25), 0.25), (Nudging::Negative(0.25), -0.25)] {
        let expected = [1.0 + 0.05 * 0.5 * 0.8, 2.0 + 0.05 * (0.5 + 0.8 * beta) * 0.4];
        assert_close(&moved(&mut nudged(nudging)), &expected, 1e-5, "the weights");
    }
    let mut centered = nudged(Nudging::Centered(0.25));
    centered.set_rate_scale(0.0).unwrap();
    let targets = (0..12).flat_map(|_| {
        moved(&mut centered);
        values(centered.state(2).unwrap())
    });
    assert_eq!(
        targets.map(|target| target.to_string()).collect::<std::collections::BTreeSet<_>>(),
        ["0.5".into(), "1.5".into()].into()
    );
}

/// As the logits' scale `c` falls, the output stops pulling back on the states, and settling ends at backprop.
#[test]
fn small_nudges_approach_backprop_under_a_weak_readout() {
    let off = |scale: f64, size: f64| {
        let mut config = standard(&[3, 4, 4, 2], Activation::Tanh).with_output(Output::CrossEntropy);
        config.layers[2].unit.scale = scale;
        let inference = sweep().with_steps(60).with_nudging(Some(Nudging::Negative(size)));
        let (trainer, batch) = (bare(&config, inference, 0.3), batch(&config, 3, 0));
        let expected = Reference::new(&trainer.network()).backprop(&batch);
        distance(&gradient_of_a_step(trainer, &batch), &expected)
    };
    let found = [off(1.0, 1.0), off(0.1, 1.0), off(0.1, 0.05)];
    assert!(found[0] > found[1] && found[1] > found[2] && found[2] < 0.02, "{found:?}");
}

#[test]
fn mu_pc_keeps_the_size_of_its_states_at_any_depth() {
    let config = KppcNetworkConfig::mu_pc(16, 64, 4, 3).unwrap();
    let scales: Vec<_> = config.layers.iter().map(|layer| (layer.unit.scale, layer.skip, layer.unit.bias)).collect();
    let hidden = (1.0 / 16.0, Some(1), false);
    assert_eq!(scales, [(0.25, None, false), hidden, hidden, hidden, (1.0 / 64.0, None, false)]);
    for depth in [4, 100] {
        let config = KppcNetworkConfig::mu_pc(16, 64, depth, 3).unwrap().with_activation(Activation::Linear);
        let mut trainer = trainer::<B>(&config);
        present(&mut trainer, 16);
        // The input's variance is 1/3, and each residual layer multiplies it by 1 + 1 / depth.
        let expected = (1.0 + 1.0 / depth as f64).powi(depth as i32 - 1) / 3.0;
        assert_close(
            &values(trainer.state(depth).unwrap().square().mean()),
            &[expected],
            0.25 * expected,
            "the variance",
        );
    }
}

#[test]
fn all_options_give_the_same_on_both_kernels() {
    let lagrangian = Some(LagrangianConfig::new().with_penalty(0.8));
    let inference = InferenceConfig::new().with_steps(6).with_momentum(0.5).with_lagrangian(lagrangian);
    for direct in RULES {
        let config = KppcNetworkConfig::residual(3, 4, 6, 2).unwrap().with_direct(direct);
        let run = || {
            let mut trainer = trainer::<B>(&config);
            let last = match direct {
                DirectFeedback::None => inference.with_nudging(Some(Nudging::Centered(0.5))),
                _ => inference.with_updates(WeightUpdates::EveryStep),
            };
            trainer.set_inference(last).unwrap();
            for (input, target) in [batch(&config, 5, 0), batch(&config, 3, 1)] {
                trainer.step(input, target).unwrap();
            }
            trainer.network().state_dict()
        };
        assert_same_parameters(&run(), &backburn::with_portable_kernels(run), 1e-4);
    }
}

#[test]
fn diagnostics_show_the_error_descend_one_layer_in_a_step_unless_it_is_fed_directly() {
    for direct in RULES {
        let config = standard(&[3, 40, 40, 40, 40, 2], Activation::Tanh).with_direct(direct);
        let (mut trainer, (input, target)) = (trainer::<B>(&config), batch::<B>(&config, 30, 0));
        // With Ψ = Wᵀ of the last layer, the gated signal of the layer below it is backprop's.
        let (mut network, top) = (trainer.network(), "layers.3.feedback");
        let mut parameters = network.state_dict();
        parameters.entry(top.into()).and_modify(|own| *own = network.layers()[4].weight().transpose().into_data());
        network.load_state_dict(parameters.clone()).and_then(|()| trainer.set_network(network)).unwrap();
        trainer.set_inference(InferenceConfig::new().with_steps(2)).unwrap();

        let report = trainer.diagnose(input.clone(), target.clone()).unwrap();
        assert!(trainer.network().state_dict() == parameters);
        for (layer, own) in report.iter().enumerate() {
            let reached = |step: usize| direct != DirectFeedback::None || layer + step >= 4;
            assert!(own.error_sizes.iter().map(|&size| size > 0.0).eq((0..3).map(reached)), "{direct} {layer}");
            assert_eq!(own.angle.is_some(), reached(2));
        }
        let limit = if direct == DirectFeedback::Gated { 0.2 } else { 10.0 };
        let moves_weights = matches!(direct, DirectFeedback::Gated | DirectFeedback::Plain);
        assert!(report[3].direct_angle.map_or(!moves_weights, |angle| angle < limit));
        trainer.step(input, target).unwrap();
        assert_close(&[report[3].energy], &[trainer.energy(3).unwrap()], 1e-6, "the energy");
    }
}

#[test]
fn phases_called_by_hand_do_what_steps_do() {
    let [x, y] = [0.5, 3.0].map(|value| Tensor::<B, 2>::from_data([[value]], &Default::default()));
    let inference = InferenceConfig::new()
        .with_nudging(Some(Nudging::Centered(0.25)))
        .with_lagrangian(Some(LagrangianConfig::new()));
    let (mut whole, mut by_hand) = (chain(inference.with_steps(3)), chain(inference));
    by_hand.clamp_input(x.clone()).and_then(|()| by_hand.clamp_target(y.clone())).unwrap();
    for _ in 0..6 {
        whole.step(x.clone(), y.clone()).unwrap();
        by_hand.initialize(..).and_then(|()| by_hand.nudge()).unwrap();
        (0..3).for_each(|_| assert_eq!(by_hand.settle().unwrap(), 1));
        by_hand.update_weights(..).unwrap();
    }
    assert_same_parameters(&by_hand.network().state_dict(), &whole.network().state_dict(), 1e-6);
}

#[test]
fn bad_options_are_refused_with_their_reason() {
    let (mut trainer, usual) = (chain(InferenceConfig::new()), InferenceConfig::new());
    assert_refused(trainer.set_inference(usual.with_momentum(1.0)), &["momentum", "1"]);
    assert_refused(trainer.set_inference(usual.with_tolerance(Some(f64::NAN))), &["tolerance", "NaN"]);
    assert_refused(trainer.set_inference(usual.with_nudging(Some(Nudging::Negative(0.0)))), &["nudge", "0"]);
    assert_refused(trainer.set_inference(usual.with_updates(WeightUpdates::InSweep)), &["Parallel", "sweep"]);
    assert_refused(
        trainer.set_inference(usual.with_lagrangian(Some(LagrangianConfig::new().with_rate(-1.0)))),
        &["Lagrangian"],
    );
    let nudged = usual.with_nudging(Some(Nudging::Positive(0.1)));
    assert_refused(trainer.set_inference(nudged.with_updates(WeightUpdates::EveryStep)), &["nudging", "EveryStep"]);
    assert_refused(crate::trainer::<B>(&mixed()).set_inference(nudged), &["nudging", "gated"]);
    assert_eq!(trainer.inference(), usual);
    assert_refused(KppcNetworkConfig::residual(4, 64, usize::MAX, 2), &["bytes"]);
}

#[test]
fn under_a_tolerance_the_number_of_steps_may_be_endless() {
    let mut trainer = chain(InferenceConfig::new().with_steps(usize::MAX).with_tolerance(Some(1e-9)));
    trainer
        .step(Tensor::from_data([[0.5]], &Default::default()), Tensor::from_data([[3.0]], &Default::default()))
        .unwrap();
    // The least of ½ (z − x)² + ½ (y − 2z)² is at (x + 2y) / 5.
    assert_close(&values(trainer.state(1).unwrap()), &[1.3], 1e-3, "the state");
}
