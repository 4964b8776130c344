//! A checkpoint replaces only a checkpoint.

use std::{collections::HashMap, fs, path::Path};

use backburn::{
    Result,
    checkpoint::{self, DataInfo},
    pc::KppcNetworkConfig,
};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};

use crate::common::{B, assert_refused};

pub fn export(path: &Path) -> Result<()> {
    KppcNetworkConfig::from_sizes(&[3, 2]).init::<B>(&Default::default())?.export(path, &DataInfo::default())
}

/// Files of other programs, some of which mention this crate's marks.
pub fn foreign_files() -> Vec<Vec<u8>> {
    let safetensors = |metadata: Option<HashMap<String, String>>| {
        safetensors::serialize([("weight", TensorView::new(Dtype::F32, vec![1], &[0; 4]).unwrap())], metadata).unwrap()
    };
    let texts = [
        "x",
        r#"Notes on {"__metadata__":{"backburn_version":"2"}}"#,
        r#"<html><svg data-software="backburn"></svg></html>"#,
        r#"<svg width="480" height="420" xmlns="http://www.w3.org/2000/svg"></svg>"#,
    ];
    let note = ("note".into(), r#"made from "backburn_version":"2""#.into());
    let mut files: Vec<Vec<u8>> = texts.map(Vec::from).into();
    files.extend([safetensors(None), safetensors(Some([note].into()))]);
    files
}

#[test]
fn a_file_of_another_program_is_never_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    for bytes in foreign_files() {
        fs::write(&path, &bytes).unwrap();
        assert_refused(checkpoint::check_output(&path, &[]), &["model.safetensors", "would overwrite"]);
        assert_refused(checkpoint::keep_previous(&path), &["would overwrite"]);
        assert_refused(export(&path), &["stays as it was", "would overwrite"]);
        assert_eq!(fs::read(&path).unwrap(), bytes);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}

#[test]
fn an_empty_file_and_a_checkpoint_of_any_version_or_condition_are_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model");
    for name in ["1/gan-run", "2/pc-model"] {
        let whole = fs::read(format!("tests/stored/{name}.safetensors")).unwrap();
        let (header, _) = SafeTensors::read_metadata(&whole).unwrap();
        for bytes in [&whole[..], &whole[..whole.len() - 1], &whole[..header - 1], &[]] {
            fs::write(&path, bytes).unwrap();
            checkpoint::check_output(&path, &[]).unwrap();
            export(&path).unwrap();
            let (_, header) = SafeTensors::read_metadata(&fs::read(&path).unwrap()).unwrap();
            assert_eq!(header.metadata().as_ref().unwrap()["backburn_version"], "3");
        }
    }
}

#[test]
fn a_bad_place_is_refused_before_training() {
    let folder = tempfile::tempdir().unwrap();
    let place = |name: &str| folder.path().join(name);
    assert_refused(checkpoint::check_output(place("missing/run"), &[]), &["folder does not exist"]);
    assert_refused(checkpoint::check_output(place("missing/"), &[]), &["folder does not exist"]);
    assert_refused(checkpoint::check_output(folder.path(), &[]), &["no regular file"]);
    assert_refused(checkpoint::check_output(place("./run"), &[&place("run")]), &["which this run needs"]);
    // The name itself is short enough, but that of the partial file is not.
    assert_refused(checkpoint::check_output(place(&"n".repeat(250)), &[]), &["cannot be written"]);
    checkpoint::check_output(place("run"), &[&place("data")]).unwrap();
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[cfg(unix)]
#[test]
fn links_hide_no_file_from_the_guards() {
    use std::os::unix::fs::symlink;
    let folder = tempfile::tempdir().unwrap();
    let place = |name: &str| folder.path().join(name);
    export(&place("input")).unwrap();
    fs::hard_link(place("input"), place("hard")).unwrap();
    symlink("input", place("soft")).unwrap();
    for name in ["hard", "soft"] {
        assert_refused(checkpoint::check_output(place(name), &[&place("input")]), &["which this run needs"]);
    }

    fs::write(place("letter"), "Dear reader").unwrap();
    symlink("letter", place("link")).unwrap();
    symlink("letter", place("run.partial")).unwrap();
    assert_refused(export(&place("link")), &["would overwrite"]);
    assert_refused(export(&place("run")), &["run.partial is a link"]);
    assert_eq!(fs::read_to_string(place("letter")).unwrap(), "Dear reader");
}

#[test]
fn every_earlier_run_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    let place = |name: &str| folder.path().join(name);
    assert_eq!(checkpoint::keep_previous(place("run")).unwrap(), None);
    let runs = ["1/pc-run", "1/gan-run", "2/pc-run"];
    let runs = runs.map(|name| fs::read(format!("tests/stored/{name}.safetensors")).unwrap());
    for run in &runs {
        fs::write(place("run"), run).unwrap();
        assert_eq!(checkpoint::keep_previous(place("run")).unwrap(), Some(place("run.previous")));
    }
    assert!(["run.previous.1", "run.previous.2", "run.previous"].map(|name| fs::read(place(name)).unwrap()) == runs);
    assert!(fs::read(place("run")).unwrap() == runs[2]);
}
