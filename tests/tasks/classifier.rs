use backburn::{
    batch::Samples,
    data::{Loader, Split, digits},
    pc::{self, KppcNetwork, KppcNetworkConfig, Output},
    tasks::{Architecture, Classifier, ClassifierConfig, Regressor, RegressorConfig},
};

use crate::{common::*, *};

#[test]
fn a_table_becomes_a_saved_model_that_predicts_from_raw_rows() {
    let (folder, device) = (Folder::new(), Default::default());
    let (data, path) = (folder.trees(), folder.path("model.safetensors"));
    let model = fit(&ClassifierConfig::new(), &data);
    assert!(model.score(&data.test).unwrap().accuracy() > Some(0.9));
    model.save(&path).unwrap();

    let rows = folder.write("new.csv", "price,width,soil\n90000,0.5,clay\n98000,8.5,sand\n");
    let loaded = Classifier::<B>::load(&path, &device).unwrap();
    let predictions = loaded.predict(&rows).unwrap();
    assert_eq!(predictions.labels, ["a;=3+3", "oak"]);
    assert_eq!(predictions.values, model.predict(&rows).unwrap().values);
    assert_eq!(predictions.values, pc::predict::<B>(&path, &rows, &device).unwrap().values);
    assert_eq!(KppcNetwork::<B>::load(&path, &device).unwrap().1, *model.info());
    assert_eq!(loaded.score(&data.test).unwrap().loss(), model.score(&data.test).unwrap().loss());
    assert_refused(loaded.score_held_out(), &["no held-out set"]);
    assert_refused(Regressor::<B>::load(&path, &device), &["model.safetensors", "`Classifier`"]);
}

#[test]
fn predictions_are_written_under_the_labels_own_name_with_their_ids() {
    let folder = Folder::new();
    let predictions = fit(&ClassifierConfig::new(), &folder.trees()).predict(folder.path("trees.csv")).unwrap();
    let mut csv = Vec::new();
    predictions.write_csv(&mut csv).unwrap();
    let csv = String::from_utf8(csv).unwrap();
    let lines: Vec<&str> = csv.lines().collect();
    assert_eq!((lines.len(), lines[0]), (101, "kind,\"p(a;'=3+3)\",p(oak),id"));
    assert!(lines[1].starts_with("\"a;'=3+3\",0.") || lines[1].starts_with("\"a;'=3+3\",1,"), "{}", lines[1]);
    assert!(lines[1].ends_with(",0") && lines[100].starts_with("oak,") && lines[100].ends_with(",99"), "{csv}");
}

#[test]
fn digits_are_learned_through_32_hidden_layers_with_nothing_else_set() {
    let (model, notes) = fit_with_notes(&ClassifierConfig::new().with_hidden([64; 32]), &digits());
    assert!(notes.contains(&"sizes [33 of 64, 10]".to_string()), "{notes:?}");
    assert!(accuracy(&model) > 0.9, "{}", accuracy(&model));
    assert_eq!(model.history().warning, None);
}

#[test]
fn the_units_of_the_data_do_not_matter() {
    let data = halves();
    let in_other_units = |examples: &Examples| {
        let values = examples.samples().iter().flat_map(|sample| sample.to_vec()).map(|value| 5e4 + 1e3 * value);
        Examples::labeled(Samples::new(values.collect(), &[4]).unwrap(), examples.labels().to_vec(), ["no", "yes"])
            .unwrap()
    };
    let config = quick().with_epochs(10);
    let other = Split::new(in_other_units(&data.train), in_other_units(&data.test));
    let (model, other_model) = (fit(&config, &data), fit(&config, &other));
    assert_same_parameters(&parameters(&other_model), &parameters(&model), 1e-3);

    let classes = other_model.classes(other.test.samples()).unwrap();
    let hits = classes.iter().zip(other.test.labels()).filter(|(guess, truth)| guess == truth).count();
    assert_eq!(hits as f64 / 200.0, accuracy(&other_model));
    assert!(hits > 170, "{hits}");
}

#[test]
fn the_last_layer_takes_the_features_to_the_prediction() {
    let data = halves();
    let model = fit(&quick().with_output(Output::Squared), &data);
    let features = model.features(data.test.samples()).unwrap();
    assert_eq!(features.dims(), [200, 8]);
    let predictions = model.predict_samples(data.test.samples()).unwrap().values.concat();
    assert_close(&values(model.network().layers()[2].forward(features)), &predictions, 1e-5, "the predictions");
}

#[test]
fn balance_weighs_each_class_by_its_rarity_and_finds_more_of_a_rare_one() {
    // The rare class is never the likelier one, but is far more likely where the first value is positive.
    let data = split_of_points(2000, &[2], |sample, chance| chance < if sample[0] > 0.0 { 0.2 } else { 0.01 });
    let [plain, balanced] = [false, true].map(|balances| fit(&quick().with_epochs(8).with_balance(balances), &data));
    let rare = data.train.labels().iter().sum::<usize>() as f64;
    assert_eq!(balanced.network().config().class_weights, [1000.0 / (2000.0 - rare), 1000.0 / rare]);
    let recall = |model: &Classifier<B>| model.score_held_out().unwrap().confusion().unwrap().recall(1).unwrap();
    assert!(recall(&plain) < 0.1 && recall(&balanced) > 0.8, "{} and {}", recall(&plain), recall(&balanced));
}

#[test]
fn folds_score_every_row_once() {
    let folder = Folder::new();
    let run = |config: ClassifierConfig, folds: usize| {
        config.cross_validate::<B>(&Loader::new(), folder.path("trees.csv"), folds, &Default::default(), |_| Ok(()))
    };
    let scores = run(ClassifierConfig::new().with_balance(true), 3).unwrap();
    let confusion = scores.confusion().unwrap();
    assert_eq!((confusion.support(0), confusion.support(1), scores.folds().len()), (30, 70, 3));
    assert!(scores.accuracy() > Some(0.95), "{scores}");
    assert_refused(run(quick(), 1), &["the number of folds is 1"]);
    assert_refused(run(quick().with_checkpoint(folder.path("run")), 3), &["without a checkpoint"]);
}

#[test]
fn validation_leaves_the_test_set_untouched() {
    let data = halves();
    let other_test = Split::new(data.train.clone(), points(50, &[4], 9, |_, chance| chance < 0.5));
    let [first, second] = [data, other_test].map(|data| fit(&quick().with_validation(true), &data));
    assert_eq!(parameters(&first), parameters(&second));
    let [first, second] = [first, second].map(|model| model.score_held_out().unwrap());
    assert_eq!(first.confusion(), second.confusion());
    assert_eq!(first.confusion().map(|confusion| confusion.support(0) + confusion.support(1)), Some(20));
    assert!(first.to_json()["validation_accuracy"].is_f64() && first.to_string().contains("\nvalidation accuracy"));
}

#[test]
fn a_network_of_your_own_keeps_its_settings_unless_the_task_sets_them() {
    let network = KppcNetworkConfig::from_sizes(&[4, 6, 2]).with_direct(pc::DirectFeedback::Gated).with_seed(5);
    let config = quick().with_architecture(Architecture::from(network.clone()));
    assert_eq!(fit(&config, &halves()).network().config(), &network);
    let changed = fit(&config.with_seed(1).with_method(pc::Method::Primed), &halves());
    assert_eq!(changed.network().config(), &network.with_seed(1).with_direct(pc::DirectFeedback::Primed));
}

#[test]
fn what_does_not_fit_is_refused() {
    let (data, device) = (halves(), Default::default());
    let refused = |config: ClassifierConfig, parts: &[&str]| assert_refused(config.fit::<B>(&data, &device), parts);
    refused(quick().with_epochs(0), &["the number of epochs is 0"]);
    refused(quick().with_batch_size(0), &["batch size is 0"]);
    refused(quick().with_patience(0), &["the patience is 0"]);
    refused(quick().with_resume(true), &["no checkpoint"]);
    refused(quick().with_architecture(Architecture::Convolutional { width: 2 }), &["[4]", "no images"]);
    refused(quick().with_architecture(Architecture::from(KppcNetworkConfig::from_sizes(&[5, 2]))), &["[4]", "[5]"]);
    refused(quick().with_hidden([1 << 24, 1 << 24]), &["more than the limit"]);
    refused(quick().with_architecture(Architecture::Deep { depth: 1 << 40, width: 1 }), &["more than the limit"]);

    assert_refused(RegressorConfig::new().fit::<B>(&data, &device), &["with_regression"]);
    let unlabeled = Examples::unlabeled(data.train.samples().clone());
    assert_refused(quick().fit::<B>(&Split::new(unlabeled.clone(), unlabeled), &device), &["no classes"]);
    let renamed = Examples::labeled(data.test.samples().clone(), data.test.labels().to_vec(), ["yes", "no"]).unwrap();
    assert_refused(fit(&quick(), &data).score(&renamed), &["the list of classes"]);
}
