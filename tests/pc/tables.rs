//! From a table to a saved model, and from that to predictions.

use std::path::Path;

use backburn::{
    checkpoint::DataInfo,
    data::{Label, Loader, Split},
    pc::{FitConfig, KppcNetworkConfig, Output, Predictions, Trainer, predict},
    score::{Confusion, Residuals},
};

use crate::common::*;

fn load(loader: Loader, folder: &Path, text: &str) -> Split {
    std::fs::write(folder.join("train"), text).unwrap();
    let mut data = loader.load(folder.join("train")).unwrap();
    data.standardize().unwrap();
    data
}

/// Trains on `text`, and returns what predicts from another.
fn model(loader: Loader, text: &str) -> impl Fn(&str) -> backburn::Result<Predictions> + use<> {
    let (folder, device) = (tempfile::tempdir().unwrap(), Default::default());
    let data = load(loader, folder.path(), text);
    let output = if data.target_names.is_empty() { Output::CrossEntropy } else { Output::Squared };
    let config = KppcNetworkConfig::from_sizes(&[data.train.d_input(), data.train.d_target()]).with_output(output);
    let mut trainer = Trainer::<B>::new(config.init(&device).unwrap()).unwrap();
    trainer.configure(.., |layer| (layer.weights.rate, layer.weights.decay) = (0.05, 0.0)).unwrap();
    trainer.fit(&data.train, None, &FitConfig::new().with_batch_size(8).with_epochs(100), |_| Ok(())).unwrap();
    trainer.network().export(folder.path().join("model"), &DataInfo::of(&data)).unwrap();
    move |rows: &str| {
        std::fs::write(folder.path().join("rows"), rows).unwrap();
        predict::<B>(folder.path().join("model"), folder.path().join("rows"), &device)
    }
}

fn rows(row: impl Fn(usize) -> String) -> String {
    (0..40).map(|at| row(at) + "\n").collect()
}

/// Only the width, far from 0, tells the kinds apart.
fn trees() -> String {
    let row = |at: usize| {
        let (soil, width) = (["clay", "sand", "loam"][at % 3], 1000 + at % 2 * 20 + at % 5);
        format!("{at},{soil},{width}.5,{}", ["ash", "oak"][at % 2])
    };
    format!("id,soil,width,kind\n{}", rows(row))
}

#[test]
fn columns_are_matched_by_name_or_position_and_ids_are_kept() {
    let predict = model(Loader::new(), &trees());
    let named = predict("Width,note,soil,id\n1022.5,a,clay,007\n1002.5,b,sand,x9\n").unwrap();
    assert_eq!(named.labels, ["oak", "ash"]);
    assert_eq!(named.ids, [("id".to_string(), vec!["007".to_string(), "x9".into()])]);
    assert_close(&[named.values[0].iter().sum()], &[1.0], 1e-6, "the sum of the probabilities");
    for text in ["clay,1022.5\nsand,1002.5\n", "7,clay,1022.5,ash\n8,sand,1002.5,ash\n"] {
        assert_eq!(predict(text).unwrap().values, named.values, "{text}");
    }
    assert_eq!(predict("soil,width\npeat,\n").unwrap().notes.len(), 2);
    assert_refused(predict("soil,height\nclay,1.5\n"), &["no column named \"width\""]);
    assert_refused(predict("1,7,3,4,5\n"), &["5 values", "takes 2"]);
    assert_refused(predict("soil,width\nclay,wide\nclay,1\n"), &["line 2", "\"wide\""]);
}

#[test]
fn an_empty_row_gets_a_prediction_too() {
    let predict = model(Loader::new(), &trees());
    let found = predict("soil,width\nclay,1022.5\n,\n\nsand,1002.5\n,\n").unwrap();
    assert_eq!((found.labels.len(), &*found.labels[0], &*found.labels[2]), (4, "oak", "ash"));
    assert_eq!(found.values[1], predict("soil,width\nNA,NA\n").unwrap().values[0]);

    // In a table of one column, an empty row is an empty line.
    let predict = model(Loader::new().with_ignored(["id", "soil"]), &trees());
    let found = predict("width\n1022.5\n\n\"\"\n1002.5\n\n").unwrap();
    assert_eq!((found.labels.len(), &*found.labels[0], &*found.labels[3]), (4, "oak", "ash"));
}

#[test]
fn a_label_in_front_stays_no_feature_without_a_header() {
    let text = rows(|at| format!("{},{}.5,0.{}", at % 2, at % 2 * 20 + at % 5, at % 7));
    let found = model(Loader::new().with_label(Label::Column("0".into())), &text)(&text).unwrap();
    assert_eq!(found.labels, Vec::from_iter((0..40).map(|at| (at % 2).to_string())));
}

#[test]
fn a_header_of_years_is_no_row_to_predict_from() {
    let text = rows(|at| format!("{}.5,0.{},{}", at % 2 * 20 + at % 5, at % 7, ["ash", "oak"][at % 2]));
    let predict = model(Loader::new(), &format!("2019,2020,kind\n{text}"));
    assert_eq!(predict("2020,2019\n0.1,22.5\n").unwrap().labels, ["oak"]);
}

#[test]
fn targets_come_back_in_their_own_units() {
    let text = rows(|at| format!("{}.5,{},{}", at % 10, 200_000 + 5000 * (at % 10), -((at % 10) as f64) / 1000.0));
    let loader = Loader::new().with_regression(true).with_label(Label::Columns(vec!["price".into(), "drift".into()]));
    let found = model(loader, &format!("size,price,drift\n{text}"))("size\n4.0\n").unwrap();
    assert_eq!((found.names, found.labels.len()), (vec!["price".to_string(), "drift".into()], 0));
    assert_close(&[found.values[0][0] / 217_500.0, found.values[0][1] / -0.0035], &[1.0; 2], 1e-2, "the targets");
}

#[test]
fn an_image_of_another_layout_is_refused() {
    let (folder, device) = (tempfile::tempdir().unwrap(), Default::default());
    let network = KppcNetworkConfig::from_sizes(&[64, 10]).init::<B>(&device).unwrap();
    network.export(folder.path().join("model"), &DataInfo::of(&backburn::data::digits())).unwrap();
    let with = |height: u8, width: u8| {
        let header = [0, 0, 8, 3, 0, 0, 0, 1, 0, 0, 0, height, 0, 0, 0, width];
        std::fs::write(folder.path().join("images"), [&header[..], &[1; 64]].concat()).unwrap();
        predict::<B>(folder.path().join("model"), folder.path().join("images"), &device)
    };
    assert_eq!(with(8, 8).unwrap().labels.len(), 1);
    assert_refused(with(4, 16), &["[4, 16]", "8, 8]"]);
}

#[test]
fn a_run_resumes_only_with_its_own_labels_and_test_set() {
    let folder = tempfile::tempdir().unwrap();
    let info = |train: &str, test: &str| {
        std::fs::write(folder.path().join("test"), test).unwrap();
        DataInfo::of(&load(Loader::new().with_test(folder.path().join("test")), folder.path(), train))
    };
    let (same, other) = (trees(), trees().replacen("ash", "oak", 1));
    info(&same, &same).check_resumes_with(&info(&same.replace('\n', "\r\n"), &same)).unwrap();
    assert_refused(info(&same, &same).check_resumes_with(&info(&other, &same)), &["training set", "changed"]);
    assert_refused(info(&same, &same).check_resumes_with(&info(&same, &other)), &["test set", "changed"]);
}

#[test]
fn scores_have_their_textbook_values() {
    let mut confusion = Confusion::new(["a", "b", "c"]);
    [(0, 0), (0, 0), (0, 1), (1, 1), (2, 1)]
        .into_iter()
        .for_each(|(truth, guess)| confusion.add(truth, guess).unwrap());
    assert_eq!([0, 1, 2].map(|class| confusion.precision(class)), [Some(1.0), Some(1.0 / 3.0), None]);
    assert_eq!([0, 1, 2].map(|class| confusion.recall(class)), [Some(2.0 / 3.0), Some(1.0), Some(0.0)]);
    assert_eq!((confusion.accuracy(), confusion.baseline()), (Some(0.6), Some(0.6)));
    assert_close(&[confusion.balanced_accuracy().unwrap()], &[5.0 / 9.0], 1e-12, "the balanced accuracy");
    assert_refused(confusion.add(0, 3), &["class", "3"]);

    let found = Residuals::new(&[1.0, 2.0, 3.0, 6.0], &[1.0, 3.0, 3.0, 4.0]).unwrap();
    let expected = [1.0 - 5.0 / 14.0, 1.25f64.sqrt(), 0.75, 3.5f64.sqrt()];
    assert_close(&[found.r2.unwrap(), found.rmse, found.mae, found.baseline], &expected, 1e-12, "the residuals");
    assert_eq!(Residuals::new(&[0.1; 3], &[0.0; 3]).unwrap().r2, None);
    assert_refused(Residuals::new(&[1.0], &[f64::NAN]), &["finite"]);
}
