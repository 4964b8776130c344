use backburn::{
    OptimizerConfig, OptimizerKind,
    batch::{Examples, Samples},
    data::{Split, digits},
    pc::{DirectFeedback, FitConfig, InferenceConfig, KppcNetworkConfig, LearningConfig, Output, Trainer},
};

use crate::{RULES, common::*};

fn standardized_digits() -> Split {
    let mut digits = digits();
    digits.standardize().unwrap();
    digits
}

fn default_trainer(config: KppcNetworkConfig) -> Trainer<B> {
    Trainer::new(config.init(&Default::default()).unwrap()).unwrap()
}

#[test]
fn every_rule_learns_the_digits_with_its_defaults() {
    let digits = standardized_digits();
    for (direct, output) in
        RULES.into_iter().flat_map(|direct| [(direct, Output::CrossEntropy), (direct, Output::Squared)])
    {
        let mut trainer =
            default_trainer(KppcNetworkConfig::from_sizes(&[64, 64, 64, 10]).with_direct(direct).with_output(output));
        let report =
            trainer.fit(&digits.train, Some(&digits.test), &FitConfig::new().with_epochs(5), |_| Ok(())).unwrap();
        let accuracy = report.epochs[4].held_out.unwrap().accuracy.unwrap();
        assert!(accuracy > 0.85, "{direct} with {output} reached {accuracy}");
        assert_eq!((report.steps, trainer.steps_taken(), report.epochs[4].energies.len()), (300, 300, 3));
    }
}

#[test]
fn a_seed_gives_the_same_run_on_any_number_of_threads() {
    let digits = standardized_digits();
    let run = |seed: u64, threads: usize| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            let mut trainer = default_trainer(KppcNetworkConfig::from_sizes(&[64, 150, 150, 10]));
            trainer
                .fit(&digits.train, None, &FitConfig::new().with_epochs(1).with_batch_size(500).with_seed(seed), |_| {
                    Ok(())
                })
                .unwrap();
            trainer.network().state_dict()
        })
    };
    assert!(run(1, 1) == run(1, 3));
    assert!(run(1, 1) != run(2, 1));
}

#[test]
fn metrics_weight_a_short_batch_by_its_size() {
    // With zero weights and rates, every logit is 0: the squared loss of sample i is i² / 2.
    let count = 503;
    let targets = Samples::new((0..count).map(f64::from).collect(), &[1]).unwrap();
    let examples = Examples::new(Samples::new(vec![0u8; count as usize], &[1]).unwrap(), targets).unwrap();
    let mut trainer = default_trainer(KppcNetworkConfig::from_sizes(&[1, 1]).with_output(Output::Squared));
    trainer.configure(.., |layer| layer.weights.rate = 0.0).unwrap();
    let report = trainer
        .fit(&examples, Some(&examples), &FitConfig::new().with_epochs(1).with_batch_size(500), |_| Ok(()))
        .unwrap();
    let (epoch, expected) = (&report.epochs[0], 502.0 * 1005.0 / 12.0);
    assert_close(&[epoch.train.loss, epoch.held_out.unwrap().loss], &[expected; 2], 0.1, "loss");
    assert_eq!(epoch.train.accuracy, None);
}

#[test]
fn the_callback_sees_every_check_and_can_stop() {
    let (digits, mut seen) = (standardized_digits(), Vec::new());
    let mut trainer = default_trainer(KppcNetworkConfig::from_sizes(&[64, 10]));
    let report = trainer.fit(&digits.train, None, &FitConfig::new().with_check_interval(25), |progress| {
        seen.push((progress.report.steps, progress.finished.is_some()));
        if seen.len() == 4 {
            progress.stop();
        }
        Ok(())
    });
    assert_eq!(seen, [(25, false), (50, false), (60, true), (85, false)]);
    assert_eq!((report.unwrap().total_steps, trainer.steps_taken()), (1200, 85));
}

#[test]
fn divergence_names_the_setting_and_restores_the_last_good_check() {
    let digits = standardized_digits();
    type Change = fn(&mut LearningConfig);
    let culprits: [(&str, Change); 3] = [
        ("learning rate, which is 3", |layer| layer.weights = OptimizerConfig::new(OptimizerKind::Sgd, 3.0)),
        ("inference rate, which is 50", |layer| layer.inference_rate = 50.0),
        ("direct rate, which is 100", |layer| layer.direct_rate = 100.0),
    ];
    for (culprit, change) in culprits {
        let mut trainer = default_trainer(
            KppcNetworkConfig::from_sizes(&[64, 32, 32, 10])
                .with_direct(DirectFeedback::Plain)
                .with_output(Output::Squared),
        );
        trainer.configure(.., change).unwrap();
        trainer.set_inference(InferenceConfig::new().with_steps(12)).unwrap();
        let mut checks = vec![(trainer.network().state_dict(), 0)];
        let outcome = trainer.fit(&digits.train, None, &FitConfig::new().with_check_interval(2), |progress| {
            checks.push((progress.trainer.network().state_dict(), progress.trainer.steps_taken()));
            Ok(())
        });
        assert_refused(outcome, &["diverged at step", culprit]);
        assert!(checks.contains(&(trainer.network().state_dict(), trainer.steps_taken())));
        assert!(trainer.network().evaluate(&digits.train).unwrap().loss < 3.0);

        // The moments came back too, so training goes on with sane settings.
        let usual = LearningConfig::recommended(trainer.network_config(), 0);
        trainer.configure(.., |layer| *layer = usual).unwrap();
        trainer.set_inference(InferenceConfig::new()).unwrap();
        trainer.fit(&digits.train, None, &FitConfig::new().with_epochs(1), |_| Ok(())).unwrap();
    }
}

#[test]
fn a_finite_but_ruined_model_is_no_success_and_earlier_progress_is_kept() {
    let digits = standardized_digits();
    let mut trainer =
        default_trainer(KppcNetworkConfig::from_sizes(&[64, 128, 128, 10]).with_direct(DirectFeedback::Plain));
    trainer.configure(.., |layer| layer.direct_rate = 1.0).unwrap();
    // A long warm-up lets it learn before the rate is too high.
    let config = FitConfig::new().with_check_interval(5).with_schedule(backburn::Schedule::new().with_warm_up(0.9));
    assert_refused(trainer.fit(&digits.train, None, &config, |_| Ok(())), &["the loss went from", "direct rate"]);
    assert!(trainer.steps_taken() > 0 && trainer.network().evaluate(&digits.train).unwrap().loss < 10.0);
}

#[test]
fn data_that_does_not_fit_is_refused_before_training() {
    let digits = digits();
    let fit = |sizes: &[usize], config: FitConfig| {
        default_trainer(KppcNetworkConfig::from_sizes(sizes)).fit(&digits.train, None, &config, |_| Ok(()))
    };
    assert_refused(fit(&[63, 10], FitConfig::new()), &["sample", "[64]", "[63]"]);
    assert_refused(fit(&[64, 9], FitConfig::new()), &["target", "[10]", "[9]"]);
    assert_refused(fit(&[64, 10], FitConfig::new().with_batch_size(0)), &["batch size is 0"]);
    assert_refused(fit(&[64, 10], FitConfig::new().with_epochs(0)), &["epochs is 0"]);
    assert_refused(
        fit(&[64, 10], FitConfig::new().with_schedule(backburn::Schedule::new().with_warm_up(2.0))),
        &["warm-up share is 2"],
    );
}

#[test]
fn a_run_that_ends_near_chance_or_far_below_its_best_says_so() {
    let digits = standardized_digits();
    let warning = |config: KppcNetworkConfig, change: fn(&mut LearningConfig), fit: FitConfig| {
        let mut trainer = default_trainer(config);
        trainer.configure(.., change).unwrap();
        let report = trainer.fit(&digits.train, Some(&digits.test), &fit, |_| Ok(())).unwrap();
        report.warning.map(|warning| warning.to_string()).unwrap_or_default()
    };
    let (small, short) = (KppcNetworkConfig::from_sizes(&[64, 16, 10]), FitConfig::new().with_epochs(2));
    assert_eq!(warning(small.clone(), |_| {}, short), "");
    let idle = warning(small.clone(), |layer| layer.weights.rate = 1e-9, short);
    assert!(idle.contains("of a constant guess") && idle.contains("raise the learning rate"), "{idle}");

    // The rates rise to the very end, and the decay then wipes out what has been learned.
    let rising = short.with_epochs(6).with_schedule(backburn::Schedule::new().with_warm_up(0.99));
    let wiped = warning(small, |layer| layer.weights.decay = 30.0, rising);
    assert!(wiped.contains("far below the") && wiped.contains("lower the decay"), "{wiped}");
}

#[test]
fn a_lucky_early_epoch_is_no_cause_for_a_warning() {
    use backburn::pc::{Metrics, Warning};
    let (network, digits) = (KppcNetworkConfig::from_sizes(&[64, 10]), digits());
    let warns = |loss: f64| {
        let results = [(0.5, 1.0), (loss, 0.85)].map(|(loss, accuracy)| {
            serde_json::from_value::<Metrics>(serde_json::json!({"loss": loss, "accuracy": accuracy})).unwrap()
        });
        Warning::judge(&network, &digits.test, &results).unwrap().is_some()
    };
    assert_eq!([0.2, 0.8].map(warns), [false, true]);
}

#[test]
fn the_advice_for_a_network_that_is_too_deep_for_its_rule_works() {
    let (digits, sizes) = (standardized_digits(), [&[64][..], &[32; 24], &[10]].concat());
    let [failed, advised] = [DirectFeedback::None, DirectFeedback::Primed].map(|direct| {
        let mut trainer = default_trainer(KppcNetworkConfig::from_sizes(&sizes).with_direct(direct));
        trainer.fit(&digits.train, Some(&digits.test), &FitConfig::new().with_epochs(6), |_| Ok(())).unwrap()
    });
    assert!(failed.warning.unwrap().advice.contains("`primed`"));
    assert!(
        advised.warning.is_none() && advised.epochs[5].held_out.unwrap().accuracy > Some(0.85),
        "{:?}",
        advised.epochs[5]
    );
}

#[test]
fn on_the_portable_kernels_a_nan_in_a_batch_is_reported_with_its_step() {
    backburn::with_portable_kernels(crate::spoiled::check::<B>);
}
