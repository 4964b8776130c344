//! Files of every released format version must open, and go on as they would have.
//!
//! `tests/stored/N` was written by version N. Each run there stopped half-way, and the model beside
//! it is what that version made of the rest. Never write these files again: add a folder.

use std::path::{Path, PathBuf};

use backburn::{
    batch::{Examples, Samples},
    gan::{Evolution, flatten},
    pc::{KppcNetwork, Trainer},
};
use burn::backend::Autodiff;

use crate::common::*;

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/stored/1/{name}.safetensors"))
}

fn examples() -> Examples {
    let samples =
        Samples::new((0..12 * 42).map(|at| f64::from(at * at % 17) / 8.0 - 1.0).collect(), &[1, 7, 6]).unwrap();
    Examples::labeled(samples, (0..12).map(|index| index % 3).collect(), ["a", "b", "ç"]).unwrap()
}

#[test]
fn version_1_of_predictive_coding_resumes_to_its_model() {
    let (mut trainer, data) = Trainer::<B>::load(stored("pc-run"), &Default::default()).unwrap();
    assert_eq!((trainer.steps_taken(), &data.class_names[2][..], data.standardizer.is_some()), (3, "ç", true));
    trainer.resume(&examples(), None, |_| Ok(())).unwrap();
    let (model, _) = KppcNetwork::<B>::load(stored("pc-model"), &Default::default()).unwrap();
    let mut found = trainer.network().state_dict();
    found.retain(|name, _| !name.ends_with("feedback"));
    assert_same_parameters(&found, &model.state_dict(), 1e-4);
}

#[test]
fn version_1_of_an_evolution_resumes_to_its_model() {
    let [mut run, model] = ["gan-run", "gan-model"]
        .map(|name| Evolution::<Autodiff<B>, 2>::load(stored(name), &Default::default()).unwrap().0);
    assert_eq!([run.generations(), model.generations()], [2, 4]);
    run.resume(&examples(), |_| Ok(())).unwrap();
    assert_close(&values(flatten(&run.population())), &values(flatten(&model.population())), 1e-4, "the population");
    assert_close(&values(run.sample(3, 0).unwrap()), &values(model.sample(3, 0).unwrap()), 1e-3, "the samples");
}
