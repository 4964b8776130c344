//! Classifiers and regressors, from a file to a saved model.

mod advice;
mod classifier;
#[path = "../common/mod.rs"]
mod common;
mod cuts;
mod files;
mod images;
mod methods;
mod pretrained;
mod rates;
mod regressor;
mod resume;
mod scores;
mod tables;

use std::path::PathBuf;

use backburn::{
    batch::{Examples, Samples},
    data::{Loader, Split},
    pc::StateDict,
    tasks::{Classifier, ClassifierConfig, Model, Task},
};
use common::B;
use files::trees;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use tempfile::TempDir;

/// A temporary folder with `trees.csv` in it.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("trees.csv", trees());
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    fn trees(&self) -> Split {
        Loader::new().load(self.path("trees.csv")).unwrap()
    }
}

/// Samples that are uniform in `[−1, 1)`, in two classes. `label` gets a sample and a uniform number of its own.
fn points(count: usize, shape: &[usize], seed: u64, label: impl Fn(&[f64], f64) -> bool) -> Examples {
    let mut generator = Xoshiro256PlusPlus::seed_from_u64(seed);
    let width: usize = shape.iter().product();
    let values: Vec<f64> = (0..count * width).map(|_| generator.random_range(-1.0..1.0)).collect();
    let labels = values.chunks(width).map(|sample| usize::from(label(sample, generator.random()))).collect();
    Examples::labeled(Samples::new(values, shape).unwrap(), labels, ["no", "yes"]).unwrap()
}

fn split_of_points(count: usize, shape: &[usize], label: impl Fn(&[f64], f64) -> bool) -> Split {
    Split::new(points(count, shape, 0, &label), points(count, shape, 1, &label))
}

/// 200 training samples whose class is the sign of their first value.
fn halves() -> Split {
    split_of_points(200, &[4], |sample, _| sample[0] > 0.0)
}

/// A fit that takes a few milliseconds.
fn quick() -> ClassifierConfig {
    ClassifierConfig::new().with_hidden([12, 8]).with_epochs(3).with_batch_size(20)
}

#[track_caller]
fn fit(config: &ClassifierConfig, data: &Split) -> Classifier<B> {
    config.fit(data, &Default::default()).unwrap()
}

/// The model, and all notes of its fit.
#[track_caller]
fn fit_with_notes(config: &ClassifierConfig, data: &Split) -> (Classifier<B>, Vec<String>) {
    let mut notes = Vec::new();
    let model = config.fit_with(data, &Default::default(), |progress| {
        notes.extend_from_slice(progress.notes);
        Ok(())
    });
    (model.unwrap(), notes)
}

#[track_caller]
fn accuracy(model: &Classifier<B>) -> f64 {
    model.score_held_out().unwrap().accuracy().unwrap()
}

fn parameters<T: Task>(model: &Model<B, T>) -> StateDict {
    model.network().state_dict()
}
