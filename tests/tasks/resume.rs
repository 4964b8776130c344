//! Stopping, checkpoints and patience.

use backburn::{
    Activation, Error,
    data::Loader,
    pc::{DirectFeedback, KppcNetworkConfig, Method, NetworkBuilder, Output, Trainer},
    tasks::{Architecture, Rates},
};

use crate::{common::*, *};

/// Stops the fit at its first call from this step on.
#[track_caller]
pub fn fit_until(config: &ClassifierConfig, data: &Split, step: usize) -> Classifier<B> {
    let model = config.fit_with(data, &Default::default(), |progress| {
        if progress.steps >= step {
            progress.stop();
        }
        Ok(())
    });
    model.unwrap()
}

fn saved(path: &std::path::Path) -> Trainer<B> {
    Trainer::load(path, &Default::default()).unwrap().0
}

/// A sixth of the labels are wrong, which a wide network soon learns by heart.
fn noisy() -> (ClassifierConfig, Split) {
    let data = split_of_points(300, &[20], |sample, chance| (sample[0] > 0.0) != (chance < 0.16));
    let rates = Rates::new().with_decay(Some(0.0));
    (ClassifierConfig::new().with_hidden([64]).with_epochs(60).with_batch_size(30).with_rates(rates), data)
}

#[test]
fn a_resumed_run_keeps_its_own_settings_and_ends_as_one_that_never_stopped() {
    let (folder, data) = (Folder::new(), halves());
    for method in [Method::Plain, Method::ErrorBased, Method::Bidirectional] {
        let path = folder.path(&method.to_string());
        let config = quick().with_method(method).with_seed(3).with_rates(Rates::new().with_learning_rate(Some(0.004)));
        let stopped = fit_until(&config.clone().with_checkpoint(&path).with_resume(true), &data, 10);
        assert_eq!(stopped.history().interruption.unwrap().to_string(), "interrupted and saved at step 10");

        let resuming = ClassifierConfig::new().with_checkpoint(&path).with_resume(true);
        let (resumed, notes) = fit_with_notes(&resuming, &data);
        assert_eq!(parameters(&resumed), parameters(&fit(&config, &data)), "{method}");
        assert!(notes.iter().any(|note| note.starts_with(&format!("rule {method}: W by adamw at 0.004"))), "{notes:?}");
        assert_eq!((resumed.history().epochs.len(), resumed.history().interruption), (3, None));

        // A finished run resumes to itself, with its settings given again or only its layers.
        for again in [config, quick()] {
            assert_eq!(parameters(&fit(&again.with_checkpoint(&path).with_resume(true), &data)), parameters(&resumed));
        }
    }
}

#[test]
fn a_run_of_the_first_format_resumes_by_its_own_rule() {
    let folder = Folder::new();
    let path = folder.write("run", include_bytes!("../stored/1/pc-run.safetensors"));
    let samples = Samples::new((0..12 * 42).map(|at| f64::from(at * at % 17) / 8.0 - 1.0).collect(), &[1, 7, 6]);
    let examples = Examples::labeled(samples.unwrap(), (0..12).map(|at| at % 3).collect(), ["a", "b", "ç"]).unwrap();

    let (mut trainer, info) = Trainer::<B>::load(&path, &Default::default()).unwrap();
    trainer.resume(&examples.standardized(&info.standardizer.unwrap()).unwrap(), None, |_| Ok(())).unwrap();
    let config = ClassifierConfig::new().with_checkpoint(&path).with_resume(true);
    let model = fit(&config, &Split::new(examples.clone(), examples));
    assert_eq!(parameters(&model), trainer.network().state_dict());
    assert_ne!(model.network().config().direct, DirectFeedback::Primed);
}

#[test]
fn a_network_of_your_own_resumes_on_a_table_with_or_without_being_given_again() {
    let folder = Folder::new();
    let data = folder.trees();
    let network = KppcNetworkConfig::from_sizes(&[data.train.d_input(), 6, 2]);
    let config = quick().with_architecture(Architecture::from(network));
    for (name, resuming) in [("given", config.clone()), ("unset", ClassifierConfig::new())] {
        fit_until(&config.clone().with_checkpoint(folder.path(name)), &data, 4);
        let resumed = fit(&resuming.with_checkpoint(folder.path(name)).with_resume(true), &data);
        assert_eq!(parameters(&resumed), parameters(&fit(&config, &data)));
    }
}

#[test]
fn a_run_without_direct_feedback_is_not_taken_for_the_method_pc() {
    let (folder, data) = (Folder::new(), halves());
    let config = quick().with_checkpoint(folder.path("run")).with_resume(true);
    let (_, notes) = fit_with_notes(&config.clone().with_direct(DirectFeedback::None), &data);
    assert!(notes.iter().any(|note| note.starts_with("rule none with T = 1:")), "{notes:?}");
    let as_pc = config.with_method(Method::Pc);
    assert_refused(as_pc.fit::<B>(&data, &Default::default()), &["inference.steps"]);
    assert_refused(as_pc.with_steps(1).fit::<B>(&data, &Default::default()), &["inference_rate"]);
}

#[test]
fn a_resume_refuses_other_settings_and_other_data() {
    let (folder, device) = (Folder::new(), Default::default());
    let config = quick().with_checkpoint(folder.path("run")).with_resume(true);
    fit(&config, &folder.trees());
    let changes = [
        (config.clone().with_hidden([12, 9]), "network.layers"),
        (config.clone().with_activation(Activation::Relu), "activation"),
        (config.clone().with_output(Output::Squared), "network.output"),
        (config.clone().with_balance(true), "network.class_weights"),
        (config.clone().with_method(Method::Gated), "network.direct"),
        (config.clone().with_direct(DirectFeedback::None), "network.direct"),
        (config.clone().with_seed(1), "seed"),
        (config.clone().with_steps(2), "inference.steps"),
        (config.clone().with_rates(Rates::new().with_feedback_rate(Some(0.5))), "feedback.rate"),
        (config.clone().with_epochs(4), "fit.epochs"),
        (config.clone().with_batch_size(10), "fit.batch_size"),
        (config.clone().with_patience(2), "without a patience"),
    ];
    for (changed, cause) in changes {
        assert_refused(changed.fit::<B>(&folder.trees(), &device), &[cause]);
    }
    let edited = folder.write("edited.csv", files::trees().replace(",99000,", ",99001,"));
    let edited = config.loader(Loader::new()).unwrap().load(edited).unwrap();
    assert_refused(config.fit::<B>(&edited, &device), &["set have changed"]);
}

#[test]
fn a_new_run_keeps_the_earlier_ones_and_replaces_no_other_file() {
    let (folder, data) = (Folder::new(), halves());
    let models = [0, 1, 2].map(|seed| fit(&quick().with_seed(seed).with_checkpoint(folder.path("run")), &data));
    for (model, name) in models.iter().zip(["run.previous.1", "run.previous", "run"]) {
        assert_eq!(saved(&folder.path(name)).network().state_dict(), parameters(model), "{name}");
    }
    let onto_data =
        quick().with_checkpoint(folder.path("trees.csv")).fit_with::<B>(&data, &Default::default(), |progress| {
            assert_eq!(progress.steps, 0, "the refusal comes before training");
            Ok(())
        });
    assert_refused(onto_data, &["trees.csv"]);
    assert_eq!(std::fs::read_to_string(folder.path("trees.csv")).unwrap(), files::trees());
}

#[test]
fn patience_stops_after_the_best_epoch_and_keeps_it() {
    let (folder, (config, data)) = (Folder::new(), noisy());
    for method in [Method::Primed, Method::Backprop] {
        let mut config = config.clone().with_patience(3).with_method(method);
        if method != Method::Backprop {
            config = config.with_checkpoint(folder.path("run"));
        }
        let model = fit(&config, &data);
        let history = model.history();
        let losses: Vec<f64> = history.epochs.iter().map(|epoch| epoch.held_out.unwrap().loss).collect();
        let kept = history.kept_epoch.unwrap();
        assert_eq!((losses.len(), history.interruption, history.set), (kept + 4, None, "validation"));
        assert!(losses.iter().all(|&loss| loss >= losses[kept]), "{losses:?}");

        let (_, held_out) = data.train.hold_out(0.1, 0).unwrap();
        assert_close(&[model.score(&held_out).unwrap().loss()], &[losses[kept]], 1e-6, "the kept epoch's loss");
        if method != Method::Backprop {
            assert_eq!(saved(&folder.path("run")).network().state_dict(), parameters(&model));
        }
    }
}

#[test]
fn a_stop_under_patience_says_what_the_checkpoint_holds() {
    let (folder, (config, data)) = (Folder::new(), noisy());
    // An epoch has 135 steps, so the first call comes before its end.
    let config = config.with_batch_size(2).with_patience(3);
    let whole = fit(&config, &data);
    let best_step = 135 * (whole.history().kept_epoch.unwrap() + 1);
    for (step, saved_step) in [(100, 100), (best_step + 100, best_step)] {
        let path = folder.path(&step.to_string());
        let config = config.clone().with_checkpoint(&path).with_resume(true);
        let interruption = fit_until(&config, &data, step).history().interruption.unwrap();
        assert_eq!((interruption.step, interruption.saved_step), (step, Some(saved_step)));
        assert_eq!(saved(&path).steps_taken(), saved_step as u64);
        assert_eq!(parameters(&fit(&config, &data)), parameters(&whole));
    }
}

#[test]
fn a_callback_sees_every_epoch_and_can_end_the_fit() {
    let (data, device) = (halves(), Default::default());
    for method in [Method::Primed, Method::Backprop] {
        let config = quick().with_method(method);
        let mut ends = Vec::new();
        let model = config.fit_with::<B>(&data, &device, |progress| {
            ends.extend(progress.epoch.map(|_| (progress.steps, progress.total_steps)));
            Ok(())
        });
        assert_eq!((ends, model.unwrap().history().steps), (vec![(10, 30), (20, 30), (30, 30)], 30));
        let interruption = fit_until(&config, &data, 20).history().interruption.unwrap();
        assert_eq!(interruption.to_string(), "interrupted at step 20, with nothing saved");
        assert_refused(config.fit_with::<B>(&data, &device, |_| Err(Error::other("no more"))), &["no more"]);
    }
}

#[test]
fn a_fit_that_leaves_out_a_last_batch_of_one_row_is_not_interrupted() {
    let network = NetworkBuilder::new(&[4]).dense(8).batch_norm().dense(2).build().unwrap();
    let config = quick().with_architecture(Architecture::from(network)).with_batch_size(199);
    let model = fit(&config, &halves());
    assert_eq!((model.history().steps, model.history().interruption), (3, None));
}
