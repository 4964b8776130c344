//! What a rule from outside the crate works with.

use backburn::{
    Activation,
    checkpoint::DataInfo,
    data::digits,
    pc::{DirectFeedback, FitConfig, InferenceConfig, KppcNetworkConfig, LayerGradient, Order, Trainer, WeightUpdates},
};

use crate::{RULES, batch, common::*, mixed, present, trainer};

fn standard() -> KppcNetworkConfig {
    KppcNetworkConfig::from_sizes(&[4, 6, 5, 3]).with_activation(Activation::Tanh).with_direct(DirectFeedback::None)
}

#[test]
fn backprop_written_as_a_rule_learns_what_a_sweep_at_rate_one_does() {
    let (mut own, mut swept) = (trainer::<B>(&standard()), trainer::<B>(&standard()));
    own.set_rule(|trainer: &mut Trainer<B>| {
        for layer in [2, 1] {
            let sent = trainer.error(layer)?.matmul(trainer.network().layers()[layer].weight().transpose());
            trainer.set_error(layer - 1, trainer.slope(layer)? * sent)?;
        }
        trainer.update_weights(..)
    });
    swept.set_inference(InferenceConfig::new().with_order(Order::Sweep).with_updates(WeightUpdates::InSweep)).unwrap();
    swept.configure(.., |layer| layer.inference_rate = 1.0).unwrap();
    for (input, target) in (0..3).map(|seed| batch::<B>(&standard(), 5, seed)) {
        own.step(input.clone(), target.clone()).and_then(|_| swept.step(input, target)).unwrap();
    }
    assert_same_parameters(&own.network().state_dict(), &swept.network().state_dict(), 1e-5);
    assert_eq!(own.steps_taken(), 3);
}

#[test]
fn a_gradient_that_is_read_and_applied_is_the_learning_phase() {
    for direct in RULES {
        let mut whole = trainer::<B>(&mixed().with_direct(direct));
        present(&mut whole, 3);
        whole.direct_feedback(..).and_then(|()| whole.settle()).unwrap();
        let mut by_hand = whole.clone();
        whole.update_weights(..).unwrap();
        for layer in 0..6 {
            by_hand.layer_gradient(layer).and_then(|gradient| by_hand.apply_gradient(layer, gradient)).unwrap();
        }
        assert_same_parameters(&by_hand.network().state_dict(), &whole.network().state_dict(), 1e-6);
        assert_eq!(by_hand.steps_taken(), 1);
    }
}

#[test]
fn a_state_that_is_set_stays_free_and_has_its_activation_and_error() {
    let (mut trainer, value) = (trainer::<B>(&standard()), uniform::<B, 2>([5, 6], 3));
    present(&mut trainer, 5);
    let prediction = trainer.state(1).unwrap();
    trainer.set_state(1, value.clone()).and_then(|()| trainer.compute_errors(..)).unwrap();
    assert!(!trainer.is_clamped(1).unwrap());
    assert_close(&values(trainer.activation(1).unwrap()), &values(value.clone().tanh()), 1e-6, "a");
    assert_close(&values(trainer.slope(1).unwrap()), &values(-value.clone().tanh().square() + 1.0), 1e-6, "the slope");
    assert_close(&values(trainer.error(0).unwrap()), &values(value - prediction), 1e-6, "the error");
}

#[test]
fn what_does_not_fit_is_refused_and_changes_nothing() {
    let mut trainer = trainer::<B>(&standard());
    assert_refused(trainer.set_error(0, uniform([5, 6], 0)), &["error of layer 0", "compute_errors"]);
    present(&mut trainer, 5);
    let before = trainer.network().state_dict();
    assert_refused(trainer.set_error(0, uniform([5, 4], 0)), &["error of layer 0", "[5, 4]", "[5, 6]"]);
    assert_refused(trainer.set_state(0, uniform([8, 4], 0)), &["the input", "[8, 4]", "[5, 4]"]);
    let mut gradient = LayerGradient::default();
    (gradient.weight, gradient.bias) = (Some(uniform([4, 6], 0)), Some(uniform([4], 0)));
    assert_refused(trainer.apply_gradient(0, gradient.clone()), &["gradient of b in layer 0", "4", "6"]);
    (gradient.bias, gradient.feedback) = (None, Some(uniform([3, 6], 0)));
    assert_refused(trainer.apply_gradient(0, gradient), &["gradient of Ψ", "no such parameter"]);
    assert!(trainer.network().state_dict() == before);
}

/// Only the last layer learns, which no built-in rule does.
fn last_layer_alone(trainer: &mut Trainer<B>) -> backburn::Result<()> {
    trainer.update_weights(trainer.learning().len() - 1)
}

#[test]
fn a_run_that_was_saved_with_a_rule_goes_on_by_that_rule_or_not_at_all() {
    let (folder, train) = (tempfile::tempdir().unwrap(), digits().test);
    let (path, config) = (folder.path().join("run"), FitConfig::new().with_epochs(2));
    let mut whole = trainer::<B>(&KppcNetworkConfig::from_sizes(&[64, 6, 10]).with_activation(Activation::Tanh));
    whole.set_rule(last_layer_alone);
    let mut lender = whole.clone();
    let save_first_epoch = |progress: &mut backburn::pc::Progress<'_, B>| match progress.report.epochs.len() {
        1 => progress.trainer.save(&path, &DataInfo::default()),
        _ => Ok(()),
    };
    whole.fit(&train, None, &config, save_first_epoch).unwrap();

    let mut loaded = Trainer::<B>::load(&path, &Default::default()).unwrap().0;
    // Saving it again does not lose the need for the rule.
    loaded.save(&path, &DataInfo::default()).unwrap();
    loaded = Trainer::<B>::load(&path, &Default::default()).unwrap().0;
    let (input, target) = batch::<B>(loaded.network_config(), 4, 0);
    assert_refused(loaded.resume(&train, None, |_| Ok(())), &["rule of your own", "set_rule"]);
    assert_refused(loaded.step(input.clone(), target.clone()), &["set_rule"]);
    assert_refused(loaded.diagnose(input, target), &["set_rule"]);

    loaded.set_rule(last_layer_alone);
    lender.restore(&path).unwrap();
    for mut resumed in [loaded, lender] {
        resumed.resume(&train, None, |_| Ok(())).unwrap();
        assert!(resumed.network().state_dict() == whole.network().state_dict());
    }
}

#[test]
fn a_diagnosis_is_of_the_rule_that_was_set() {
    let mut trainer = trainer::<B>(&standard().with_direct(DirectFeedback::Gated));
    let (input, target) = batch::<B>(&standard(), 5, 0);
    let built_in = trainer.diagnose(input.clone(), target.clone()).unwrap();
    assert!(built_in.iter().all(|layer| layer.angle.is_some()) && built_in[0].direct_angle.is_some());

    trainer.set_rule(last_layer_alone);
    let layers = trainer.diagnose(input, target).unwrap();
    for hidden in &layers[..2] {
        assert_eq!((hidden.energy, hidden.angle, hidden.direct_angle), (0.0, None, None));
    }
    // Before anything has settled, the last layer's local gradient is backprop's.
    assert!(layers[2].angle.unwrap() < 0.1, "{layers:?}");
}
