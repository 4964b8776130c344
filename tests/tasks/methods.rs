use backburn::{
    Activation, OptimizerKind,
    pc::{DirectFeedback, Method, NetworkBuilder, NormKind, Output},
    tasks::{Architecture, Rates},
};

use crate::{common::*, *};

#[test]
fn every_method_learns_and_is_announced_by_its_name() {
    let data = halves();
    for &method in Method::ALL {
        let (model, notes) = fit_with_notes(&quick().with_epochs(20).with_method(method), &data);
        assert!(accuracy(&model) > 0.85, "{method}: {}", accuracy(&model));
        let announcement = if method == Method::Backprop { "backprop by".into() } else { format!("rule {method}:") };
        assert!(notes.iter().any(|note| note.starts_with(&announcement)), "{method}: {notes:?}");
    }
}

#[test]
fn the_default_is_primed_and_the_direct_feedback_can_be_set_alone() {
    let data = halves();
    assert_eq!(parameters(&fit(&quick(), &data)), parameters(&fit(&quick().with_method(Method::Primed), &data)));
    let trainer = quick().with_direct(DirectFeedback::None).trainer::<B>(&data, &Default::default()).unwrap();
    assert_eq!((trainer.network_config().direct, trainer.inference().steps), (DirectFeedback::None, 1));
    assert!(trainer.plan().starts_with("stage 1"));
    let both = quick().with_direct(DirectFeedback::Plain).with_method(Method::Gated);
    assert_refused(both.fit::<B>(&data, &Default::default()), &["`plain`", "`gated`"]);
}

/// `sweep` computes backprop's gradient by hand, so the two are references for one another.
#[test]
fn backprop_trains_as_sweep_does_under_each_loss() {
    let data = split_of_points(200, &[4], |sample, _| sample[0] > 0.4);
    let network = NetworkBuilder::new(&[4]).dense(8).norm(NormKind::Layer).dense(2).build().unwrap();
    let rates = Rates::new().with_optimizer(Some(OptimizerKind::Sgd)).with_decay(Some(0.1));
    let config =
        quick().with_architecture(Architecture::from(network)).with_activation(Activation::Tanh).with_rates(rates);
    for (output, balances) in [(Output::CrossEntropy, true), (Output::Sigmoid, true), (Output::Squared, false)] {
        let config = config.clone().with_output(output).with_balance(balances);
        let [sweep, backprop] =
            [Method::Sweep, Method::Backprop].map(|method| fit(&config.clone().with_method(method), &data));
        assert_same_parameters(&parameters(&backprop), &parameters(&sweep), 2e-3);
        let losses =
            |model: &Classifier<B>| Vec::from_iter(model.history().epochs.iter().map(|epoch| epoch.train.loss));
        assert_close(&losses(&backprop), &losses(&sweep), 2e-3, "the training losses");
    }
}

#[test]
fn backprop_refuses_what_it_would_train_wrongly_or_could_not_save() {
    let (folder, data, device) = (Folder::new(), halves(), Default::default());
    let config = quick().with_method(Method::Backprop);
    let hidden = || NetworkBuilder::new(&[4]).dense(8);
    for (network, cause) in [(hidden().batch_norm(), "batch norm"), (hidden().dropout(0.5), "dropout")] {
        let config = config.clone().with_architecture(Architecture::from(network.dense(2).build().unwrap()));
        assert_refused(config.fit::<B>(&data, &device), &[cause, "`sweep`"]);
    }
    assert_refused(config.clone().with_checkpoint(folder.path("run")).fit::<B>(&data, &device), &["`sweep`"]);
    let too_fast = Rates::new().with_optimizer(Some(OptimizerKind::Sgd)).with_learning_rate(Some(1e20));
    assert_refused(config.clone().with_rates(too_fast).fit::<B>(&data, &device), &["diverged", "learning rate"]);
    let negative = Rates::new().with_learning_rate(Some(-1.0));
    assert_refused(config.with_rates(negative).fit::<B>(&data, &device), &["learning rate", "-1"]);
}
