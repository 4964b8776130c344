//! The wavefront against the same steps with all layers side by side.

use backburn::{
    Activation,
    batch::{Examples, Samples},
    pc::{DirectFeedback, FitConfig, InferenceConfig, KppcLayerConfig, KppcNetworkConfig, NetworkBuilder, Trainer},
    with_portable_kernels,
};

use crate::{batch, common::*, trainer};

/// A GPU's sums depend on which chains share a launch.
const TOLERANCE: f64 = if ON_CPU { 0.0 } else { 1e-4 };

fn dense() -> KppcNetworkConfig {
    KppcNetworkConfig::from_sizes(&[7, 20, 33, 20, 9, 20, 3]).with_activation(Activation::Gelu)
}

/// Skips over two and three layers, two of which overlap.
fn long_skips() -> KppcNetworkConfig {
    let skips = [None, None, Some(2), Some(1), None, Some(2), Some(2), None, None, Some(3), None];
    let hidden = skips.map(|skip| KppcLayerConfig::new(6, 6).with_skip(skip));
    let layers = hidden.into_iter().chain([KppcLayerConfig::new(6, 3)]).collect();
    KppcNetworkConfig::new(layers).with_activation(Activation::Tanh)
}

fn images() -> KppcNetworkConfig {
    let stem = NetworkBuilder::new(&[2, 8, 8]).conv(8, 3).batch_norm();
    let same = stem.conv(8, 3).batch_norm().conv(8, 3).batch_norm().join().residual(1);
    let smaller = same.conv(12, 3).stride(2).batch_norm().dropout(0.2).conv(12, 3).batch_norm().join().residual(1);
    smaller.conv(5, 3).max_pool(2).dense(7).batch_norm().dropout(0.3).dense(3).build().unwrap()
}

/// A trainer after three steps, the last on a short batch, and each step's prediction.
fn stepped(config: &KppcNetworkConfig, inference: InferenceConfig, wavefront: bool) -> (Trainer<B>, Vec<f64>) {
    let mut trainer = trainer::<B>(config);
    trainer.set_inference(inference).unwrap();
    trainer.set_wavefront(Some(wavefront));
    let mut predictions = Vec::new();
    for (seed, rows) in [(0, 20), (1, 37), (2, 5)] {
        let (input, target) = batch(config, rows, seed);
        predictions.extend(values(trainer.step(input, target).unwrap()));
    }
    assert_eq!(trainer.state(1).is_err(), wavefront, "{}", trainer.fit_plan(20).lines().next().unwrap());
    (trainer, predictions)
}

fn assert_schedules_agree(config: &KppcNetworkConfig, inference: InferenceConfig) {
    let [(found, predicted), (expected, expected_predictions)] =
        [true, false].map(|wavefront| stepped(config, inference, wavefront));
    assert_close(&predicted, &expected_predictions, TOLERANCE, "the predictions");
    assert_same_parameters(&found.network().state_dict(), &expected.network().state_dict(), TOLERANCE);
    assert_eq!(found.steps_taken(), 3);
}

#[test]
fn a_wavefront_learns_exactly_the_same() {
    let residual = KppcNetworkConfig::residual(10, 16, 7, 3).unwrap();
    for (number, config) in [dense(), residual, long_skips(), images()].iter().enumerate() {
        for (steps, momentum) in [(0, 0.0), (1, 0.0), (2, 0.0), (3, 0.5)] {
            println!("network {number}, T = {steps}");
            assert_schedules_agree(config, InferenceConfig::new().with_steps(steps).with_momentum(momentum));
        }
    }
}

#[test]
fn a_wavefront_over_segments_learns_exactly_the_same() {
    for (number, config) in [dense(), long_skips(), images()].into_iter().enumerate() {
        for (cuts, steps) in [(1, 0), (2, 0), (2, 1), (3, 2)] {
            println!("network {number}, {cuts} cuts, T = {steps}");
            assert_schedules_agree(&config.clone().with_cuts(cuts).unwrap(), InferenceConfig::new().with_steps(steps));
        }
    }
}

#[test]
fn the_portable_kernels_run_the_same_wavefront() {
    for config in [long_skips(), images().with_cuts(2).unwrap()] {
        let parameters = || stepped(&config, InferenceConfig::new(), true).0.network().state_dict();
        assert_same_parameters(&with_portable_kernels(parameters), &parameters(), 1e-3);
    }
}

fn examples(config: &KppcNetworkConfig) -> Examples {
    let (inputs, targets) = batch::<B>(config, 50, 4);
    let samples = |rows: Vec<f64>, width: usize| Samples::new(rows, &[width]).unwrap();
    Examples::new(samples(values(inputs), config.sizes()[0]), samples(values(targets), 3)).unwrap()
}

#[test]
fn a_fit_reports_the_same_energies_under_both_schedules() {
    for config in [dense(), dense().with_cuts(2).unwrap()] {
        let [found, expected] = [true, false].map(|wavefront| {
            let mut trainer = trainer::<B>(&config);
            trainer.set_wavefront(Some(wavefront));
            let settings = FitConfig::new().with_epochs(2).with_batch_size(8).with_check_interval(3);
            let mut energies = Vec::new();
            let report = trainer.fit(&examples(&config), None, &settings, |progress| {
                energies.push(progress.trainer.energy(..5)?);
                Ok(())
            });
            energies.extend(report.unwrap().epochs.into_iter().flat_map(|epoch| epoch.energies));
            assert_eq!(trainer.state(2).is_err(), wavefront);
            (energies, trainer.network().state_dict())
        });
        assert!(expected.0[0] > 1e-3);
        assert_close(&found.0, &expected.0, 1e-5 + TOLERANCE, "the energies");
        assert_same_parameters(&found.1, &expected.1, TOLERANCE);
    }
}

#[test]
fn what_a_wavefront_has_freed_is_refused_with_the_remedy() {
    let (mut trainer, _) = stepped(&dense(), InferenceConfig::new(), true);
    let remedy = "set_wavefront(Some(false))";
    assert_refused(trainer.state(2), &["freed state 2", remedy]);
    assert_refused(trainer.error(1), &["freed the error of layer 1", remedy]);
    assert_refused(trainer.energy(..), &[remedy]);
    assert_refused(trainer.layer_gradient(5), &["freed state 5", remedy]);
    assert_refused(trainer.learn(), &[remedy]);
    let (input, target) = batch::<B>(&dense(), 5, 2);
    assert_eq!(values(trainer.state(0).unwrap()), values(input.clone()));
    assert_eq!(values(trainer.state(6).unwrap()), values(target.clone()));
    assert_eq!(trainer.error(5).unwrap().dims(), [5, 3]);

    trainer.set_wavefront(None);
    trainer.step(input, target).unwrap();
    assert_eq!(trainer.state(2).unwrap().dims(), [5, 33]);
}

#[test]
fn a_fit_picks_its_schedule_and_says_why() {
    let schedule = |trainer: &Trainer<B>, rows: usize| trainer.fit_plan(rows).lines().next().unwrap().to_string();
    let mut plain = trainer::<B>(&dense());
    assert!(schedule(&plain, 64).contains("side by side"));
    assert_eq!(plain.fit_plan(64).split_once('\n').unwrap().1, plain.plan());
    assert_eq!(schedule(&plain, 100_000).contains("schedule: a wavefront"), ON_CPU);
    assert!(schedule(&trainer(&dense().with_cuts(1).unwrap()), 64).contains("schedule: a wavefront"));

    plain.set_wavefront(Some(true));
    plain.set_inference(InferenceConfig::new().with_steps(5)).unwrap();
    assert!(schedule(&plain, 64).contains("to the first layer"));
    plain.set_rule(Trainer::learn);
    assert!(schedule(&plain, 64).contains("a rule of your own"));
    assert!(schedule(&trainer(&dense().with_direct(DirectFeedback::Gated)), 100_000).contains("only under `primed`"));
}

#[cfg(not(feature = "_gpu"))]
#[test]
fn the_memory_of_a_batch_does_not_grow_with_depth() {
    // The difference between two batch sizes leaves out what the plans themselves take.
    let activity = |depth: usize| {
        let config = KppcNetworkConfig::residual(64, 64, depth, 10).unwrap();
        config.memory::<B>(4000).activity - config.memory::<B>(2000).activity
    };
    assert_eq!(activity(256), activity(16));
    // That is a few matrices of 2,000 × 64, where 16 layers side by side have over 64.
    assert!(activity(16) < 20 * 2000 * 64 * 4, "{}", activity(16));

    let resnet = KppcNetworkConfig::resnet(56, [3, 32, 32], 16, 10).unwrap();
    let activity = |cuts: backburn::pc::Cuts| resnet.clone().with_cuts(cuts).unwrap().memory::<B>(128).activity;
    assert!(2 * activity(4.into()) < activity(0.into()));
}

#[test]
fn a_fit_needs_only_the_wavefront_to_fit_the_memory_limit() {
    let config = KppcNetworkConfig::residual(4, 8, 60, 3).unwrap();
    let parameters = config.memory::<B>(1).parameters;
    // Beside six copies of the parameters, there is room for 60 matrices of a batch. Side by side, 240 are needed.
    let config = config.with_memory_limit(6 * parameters + 60 * 50 * 8 * 4);
    let fit = |wavefront: bool| {
        let mut trainer = trainer::<B>(&config);
        trainer.set_wavefront(Some(wavefront));
        trainer.fit(&examples(&config), None, &FitConfig::new().with_epochs(1), |_| Ok(()))
    };
    assert_refused(fit(false), &["batches of 50"]);
    fit(true).unwrap();
}

#[test]
fn hidden_layers_wait_for_their_readouts_and_a_resumed_fit_is_exact() {
    let (config, folder) = (dense(), tempfile::tempdir().unwrap());
    let (examples, path) = (examples(&config), folder.path().join("run.safetensors"));
    let settings = FitConfig::new().with_epochs(2).with_batch_size(10).with_check_interval(1).with_readouts_first(0.3);
    let mut whole = trainer::<B>(&config);
    let start = whole.network().state_dict();
    let fitted = whole.fit(&examples, None, &settings, |progress| {
        let now = progress.trainer.network().state_dict();
        if progress.report.steps == 2 {
            progress.trainer.save(&path, &Default::default())?;
        }
        for (name, values) in now.iter().filter(|_| progress.report.steps >= 2) {
            let is_held = progress.report.steps <= 3 && !name.contains("feedback") && !name.contains(".5.");
            assert_eq!(*values == start[name], is_held, "{name} after step {}", progress.report.steps);
        }
        Ok(())
    });
    fitted.unwrap();
    let (mut resumed, _) = Trainer::<B>::load(&path, &Default::default()).unwrap();
    resumed.set_wavefront(Some(true));
    resumed.resume(&examples, None, |_| Ok(())).unwrap();
    assert_same_parameters(&resumed.network().state_dict(), &whole.network().state_dict(), TOLERANCE);

    for share in [-0.1, 1.5, f64::NAN] {
        let refused = whole.fit(&examples, None, &settings.with_readouts_first(share), |_| Ok(()));
        assert_refused(refused, &["readouts_first", "from 0 to 1"]);
    }
}
