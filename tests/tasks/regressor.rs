use backburn::{
    batch::{Examples, Samples},
    data::{Label, Loader, Split},
    tasks::{Regressor, RegressorConfig},
};

use crate::{common::*, *};

#[test]
fn a_regressor_scores_and_predicts_in_the_targets_own_units() {
    let (folder, device) = (Folder::new(), Default::default());
    let (config, path) = (RegressorConfig::new(), folder.path("price.safetensors"));
    let loader = config.loader(Loader::new().with_label(Label::Column("price".into()))).unwrap();
    let data = loader.load(folder.path("trees.csv")).unwrap();
    let model = config.fit::<B>(&data, &device).unwrap();
    let scores = model.score(&data.test).unwrap();
    assert!(scores.r2() > Some(0.9) && scores.accuracy().is_none(), "{scores}");

    let truth = data.test.targets().unwrap().iter().map(|target| target.to_vec()[0]);
    let predictions = model.predict_samples(data.test.samples()).unwrap().values.concat();
    let mae = truth.zip(predictions).map(|(truth, prediction)| (truth - prediction).abs()).sum::<f64>() / 20.0;
    let (name, residuals) = &scores.targets()[0];
    assert_eq!(name, "price");
    assert_close(&[residuals.mae], &[mae], 1e-6, "the mean absolute error");

    model.save(&path).unwrap();
    let price = Regressor::<B>::load(&path, &device).unwrap().predict(folder.path("trees.csv")).unwrap().values[4][0];
    assert!((price - 94_000.0).abs() < 1000.0, "{price}");
    let folded = config.cross_validate::<B>(&loader, folder.path("trees.csv"), 2, &device, |_| Ok(())).unwrap();
    assert!(folded.r2() > Some(0.9) && folded.folds().len() == 2, "{folded}");
}

#[test]
fn several_targets_in_memory_are_named_and_scaled_each_by_itself() {
    let examples = |seed: u64| {
        let samples = points(300, &[2], seed, |_, _| true).samples().clone();
        let targets = |sample: Vec<f64>| [1e6 + 1e4 * sample[0], 1e-3 * sample[1]];
        let targets = samples.iter().flat_map(|sample| targets(sample.to_vec())).collect();
        Examples::new(samples, Samples::new(targets, &[2]).unwrap()).unwrap()
    };
    let data = Split::new(examples(0), examples(1));
    let model = RegressorConfig::new().with_hidden([32]).fit::<B>(&data, &Default::default()).unwrap();
    let scores = model.score_held_out().unwrap();
    assert_eq!(Vec::from_iter(scores.targets().iter().map(|(name, _)| name)), ["target 1", "target 2"]);
    assert!(scores.targets().iter().all(|(_, residuals)| residuals.r2 > Some(0.9)), "{scores}");
    assert_eq!(scores.to_json()["test_r2"].as_f64(), scores.r2());
}
