//! Replays reference cases, whose values come from PyTorch's autograd in f64.
//!
//! They are read from `tests/cases`, or from the folder in `BACKBURN_CASES`. Those of the image layers and of the methods always
//! come from the former.

mod common;
#[path = "reference/gan.rs"]
mod gan;
#[path = "reference/layers.rs"]
mod layers;
#[cfg(feature = "flex")]
#[path = "reference/marks.rs"]
mod marks;
#[path = "reference/methods.rs"]
mod methods;
#[path = "reference/pc.rs"]
mod pc;

use std::path::{Path, PathBuf};

use burn::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::Value;

const TOLERANCE: f64 = 1e-4;

fn own_cases() -> PathBuf {
    // Relative, since `benches/gpu` runs this program in a checkout on another machine.
    "tests/cases".into()
}

fn load<T: DeserializeOwned>(kinds: &[&str]) -> Vec<(String, T)> {
    load_from(std::env::var_os("BACKBURN_CASES").map_or(own_cases(), PathBuf::from), kinds)
}

/// The cases in those of these subfolders that there are, or in the folder itself if it has one of their names.
fn load_from<T: DeserializeOwned>(root: PathBuf, kinds: &[&str]) -> Vec<(String, T)> {
    let folders = kinds.iter().map(|kind| if root.ends_with(kind) { root.clone() } else { root.join(kind) });
    let mut paths: Vec<PathBuf> = folders
        .filter(|folder| folder.is_dir())
        .flat_map(|folder| std::fs::read_dir(folder).unwrap())
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|ending| ending == "json"))
        .collect();
    assert!(!paths.is_empty(), "no cases of {kinds:?} in {}", root.display());
    paths.sort();
    let parse = |path: &Path| {
        serde_json::from_slice(&std::fs::read(path).unwrap())
            .unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    };
    paths.iter().map(|path| (path.display().to_string(), parse(path))).collect()
}

/// Nested lists as one tensor.
fn data(nested: &Value) -> TensorData {
    let shape: Vec<usize> =
        std::iter::successors(nested.as_array(), |list| list.first()?.as_array()).map(Vec::len).collect();
    TensorData::new(flat(nested), shape)
}

fn flat(nested: &Value) -> Vec<f64> {
    nested.as_array().map_or_else(|| vec![nested.as_f64().unwrap()], |list| list.iter().flat_map(flat).collect())
}

fn matrix<B: Backend>(rows: &Value) -> Tensor<B, 2> {
    Tensor::from_data(data(rows), &Default::default())
}
