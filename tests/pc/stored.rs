//! Files of every released format version must open, and go on as they would have.
//!
//! `tests/stored/N` was written by version N. Each run there stopped half-way, and the model beside
//! it is what that version made of the rest. Never write these files again: add a folder.

use std::path::{Path, PathBuf};

use backburn::{
    batch::{Examples, Samples},
    data::Loader,
    gan::{Evolution, flatten},
    pc::{KppcNetwork, Trainer},
    tasks::{Classifier, ClassifierConfig, Synthesizer},
};
use burn::backend::Autodiff;

use crate::common::*;

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/stored/{name}.safetensors"))
}

fn examples() -> Examples {
    let samples =
        Samples::new((0..12 * 42).map(|at| f64::from(at * at % 17) / 8.0 - 1.0).collect(), &[1, 7, 6]).unwrap();
    Examples::labeled(samples, (0..12).map(|index| index % 3).collect(), ["a", "b", "ç"]).unwrap()
}

/// Returns the steps before and after.
fn resumes_to_its_model(name: &str, tolerance: f64) -> (u64, usize) {
    let (mut trainer, _) = Trainer::<B>::load(stored(&format!("{name}-run")), &Default::default()).unwrap();
    let steps = (trainer.steps_taken(), trainer.resume(&examples(), None, |_| Ok(())).unwrap().steps);
    let (model, _) = KppcNetwork::<B>::load(stored(&format!("{name}-model")), &Default::default()).unwrap();
    let mut found = trainer.network().state_dict();
    found.retain(|name, _| !name.ends_with("feedback"));
    assert_same_parameters(&found, &model.state_dict(), tolerance);
    steps
}

#[test]
fn version_1_of_predictive_coding_resumes_to_its_model() {
    let (_, data) = Trainer::<B>::load(stored("1/pc-run"), &Default::default()).unwrap();
    assert_eq!((&data.class_names[2][..], data.standardizer.is_some()), ("ç", true));
    assert_eq!(resumes_to_its_model("1/pc", 1e-4).0, 3);
}

#[test]
fn version_1_resumes_under_every_rule_and_option() {
    // The last has a skip between images of different shapes, which a new network may not.
    for name in ["gated", "plain", "nudged", "swept", "reshaped"] {
        assert_eq!(resumes_to_its_model(&format!("1/pc-{name}"), 2e-5), (2, 6));
    }
}

/// The run has every kind of norm, a block, a projection, dropout, a frozen layer, augmentation and a weighted loss.
#[test]
fn version_2_resumes_to_its_model() {
    assert_eq!(resumes_to_its_model("2/pc", 1e-3), (3, 6));
}

/// The run has noise, reverse layers, and fixed and learned precisions.
#[test]
fn version_2_resumes_its_noise() {
    assert_eq!(resumes_to_its_model("2/pc-sampling", 1e-4), (3, 6));
}

/// The model learned price = 1000 + 200 for sand + 400 for loam + 50 if not fenced + 10 (width − 0.5).
#[test]
fn version_2_predicts_by_its_schema() {
    let table = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&table, "width,id,fenced,soil\n2.5,a,no,loam\n8.5,b,yes,sand\n").unwrap();
    let found = backburn::pc::predict::<B>(stored("2/table-model"), &table, &Default::default()).unwrap();
    assert_close(&[found.values[0][0] / 1470.0, found.values[1][0] / 1280.0], &[1.0; 2], 1e-3, "the prices");
}

/// The table has an id, dates, amounts, missing cells, an outlier and a rare category.
#[test]
fn version_3_of_a_classifier_resumes_on_its_table() {
    let (folder, device) = (tempfile::tempdir().unwrap(), Default::default());
    let path = folder.path().join("run");
    std::fs::copy(stored("3/classifier-run"), &path).unwrap();
    assert_eq!(Trainer::<B>::load(&path, &device).unwrap().0.steps_taken(), 12);

    let config = ClassifierConfig::new().with_checkpoint(&path).with_resume(true);
    let data = config.loader(Loader::new()).unwrap().load(stored("3/plots").with_extension("csv")).unwrap();
    let resumed = config.fit::<B>(&data, &device).unwrap();
    assert_eq!(resumed.history().steps, 24);
    let [found, expected] = [resumed, Classifier::load(stored("3/classifier-model"), &device).unwrap()].map(|model| {
        let mut parameters = model.network().state_dict();
        parameters.retain(|name, _| !name.ends_with("feedback"));
        parameters
    });
    assert_same_parameters(&found, &expected, 1e-4);
}

/// The model has embeddings, and a target on a log scale. It learned a price of 100 that doubles with each year since
/// 2021 began, and is twice as high for loam, and four times above 5 ha. That gives 1,600 and 400.
#[test]
fn version_3_predicts_by_its_dates_embeddings_and_logarithms() {
    let table = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&table, "soil,area,sold\nloam,7 ha,2022-01-01\nclay,2.5 ha,2023-01-01\n").unwrap();
    let found = backburn::pc::predict::<B>(stored("3/regressor-model"), &table, &Default::default()).unwrap();
    assert_close(&[found.values[0][0] / 1595.622, found.values[1][0] / 389.706], &[1.0; 2], 1e-4, "the prices");
}

#[test]
fn version_3_of_a_synthesizer_gives_the_rows_that_it_gave() {
    let synthesizer = Synthesizer::<B>::load(stored("3/synthesizer-model"), &Default::default()).unwrap();
    assert_eq!(synthesizer.header().join(","), "sown,depth,cost,soil,fenced,crop");
    let rows: Vec<String> = synthesizer.rows(4, 0).unwrap().iter().map(|row| row.join(",")).collect();
    assert_eq!(
        rows,
        [
            "2022-02-03,3.7,$61,loam,no,oats",
            "2021-09-15,2.9,$43,sand,yes,oats",
            "2021-08-31,3,$72,clay,no,oats",
            "2022-03-09,4.8,$64,clay,no,beet"
        ]
    );
}

#[test]
fn version_3_of_a_table_learned_by_likelihood_gives_the_rows_that_it_gave() {
    let synthesizer = Synthesizer::<B>::load(stored("3/likelihood-run"), &Default::default()).unwrap();
    let rows: Vec<String> = synthesizer.rows(3, 0).unwrap().iter().map(|row| row.join(",")).collect();
    assert_eq!(
        rows,
        ["2022-06-07,3.1,$55,clay,no,oats", "2022-03-31,3.9,$49,loam,no,beet", "2022-01-27,6.6,$31,clay,yes,beet"]
    );
}

#[test]
fn configs_of_version_1_open_and_missing_fields_take_their_defaults() {
    use backburn::{gan::*, pc::*};
    use serde_json::{Value, from_value, json, to_value};
    /// Without the fields that have been added since.
    fn as_then(now: &Value, then: &Value) -> Value {
        match (now, then) {
            (Value::Object(now), Value::Object(then)) => {
                then.iter().map(|(key, value)| (key.clone(), as_then(&now[key], value))).collect()
            }
            (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
                now.iter().zip(then).map(|(now, then)| as_then(now, then)).collect()
            }
            _ => now.clone(),
        }
    }
    fn check<T: burn::config::Config>(stored: &Value) {
        assert_eq!(&as_then(&to_value(from_value::<T>(stored.clone()).unwrap()).unwrap(), stored), stored);
    }
    let all: Value =
        serde_json::from_slice(&std::fs::read(stored("1/configs").with_extension("json")).unwrap()).unwrap();
    check::<KppcNetworkConfig>(&all["network"]);
    check::<LearningConfig>(&all["learning"]);
    check::<InferenceConfig>(&all["inference"]);
    check::<FitConfig>(&all["fit"]);
    check::<AssociativeMemoryConfig>(&all["memory"]);
    check::<TrackerConfig>(&all["tracker"]);
    check::<EvolutionConfig>(&all["evolution"]);
    check::<MlpConfig>(&all["mlp"]);

    assert_eq!(from_value::<FitConfig>(json!({"epochs": 3, "schedule": {}})).unwrap(), FitConfig::new().with_epochs(3));
    assert_eq!(from_value::<EvolutionConfig>(json!({})).unwrap(), EvolutionConfig::new());
    let network = from_value::<KppcNetworkConfig>(json!({"layers": [{"d_input": 4, "d_output": 2}]}));
    assert_eq!(network.unwrap(), KppcNetworkConfig::from_sizes(&[4, 2]));
    assert!(from_value::<KppcLayerConfig>(json!({"d_input": 4})).unwrap_err().to_string().contains("d_output"));
}

#[test]
fn version_1_of_an_evolution_resumes_to_its_model() {
    let [mut run, model] = ["1/gan-run", "1/gan-model"]
        .map(|name| Evolution::<Autodiff<B>, 2>::load(stored(name), &Default::default()).unwrap().0);
    assert_eq!([run.generations(), model.generations()], [2, 4]);
    run.resume(&examples(), |_| Ok(())).unwrap();
    assert_close(&values(flatten(&run.population())), &values(flatten(&model.population())), 1e-4, "the population");
    assert_close(&values(run.sample(3, 0).unwrap()), &values(model.sample(3, 0).unwrap()), 1e-3, "the samples");
}
