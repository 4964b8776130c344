//! A checkpoint with valid checksums and impossible sizes is an error: never a panic, an abort or a hang.
//!
//! The whole numbers, nulls and lists in each kind of file are changed in turn. The cases run in a child process with
//! limited memory, because a failed allocation cannot be caught.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs, io,
    path::Path,
    process::Command,
    sync::mpsc::{self, TryRecvError},
    time::Duration,
};

use backburn::{
    Result,
    batch::{Examples, Samples},
    checkpoint,
    data::{Label, Loader},
    gan::{Coevolution, Evolution},
    pc::{self, KppcNetwork, Trainer},
    tasks::{ClassifierConfig, RegressorConfig, Synthesizer, SynthesizerConfig},
};
use burn::backend::Autodiff;
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use serde_json::{Value, json};

use crate::common::{B, assert_refused};

const STORED: [&str; 10] = [
    "1/pc-run",
    "1/gan-run",
    "1/gan-model",
    "2/pc-run",
    "2/pc-model",
    "2/pc-sampling-run",
    "2/table-model",
    "2/coevolution-dcgan",
    "2/coevolution-perceptrons",
    "3/likelihood-run",
];
const FRESH: [&str; 3] = ["table-classifier", "table-regressor", "table-synthesizer"];
/// A size whose square overflows, and one whose successor does.
const HUGE: [u64; 2] = [1 << 32, u64::MAX];
const MEMORY_LIMIT: u64 = 4 << 30;
const TIME_LIMIT: Duration = Duration::from_secs(20);
/// Tells the child process the number of its first case.
const FIRST_CASE: &str = "BACKBURN_FIRST_CASE";

struct Case {
    file: &'static str,
    /// JSON pointers into the file's description, which all get the same value.
    places: Vec<String>,
    value: Value,
}

fn stored(name: &str) -> Vec<u8> {
    fs::read(format!("tests/stored/{name}.safetensors")).unwrap()
}

/// Writes the files of the present format, and the rows that models are applied to.
fn prepare(folder: &Path) -> Result<()> {
    let device = Default::default();
    let row = |index: usize| {
        let width = if index == 7 { String::new() } else { format!("{}.5", index % 10) };
        let (soil, fenced) = (["clay", "sand", "loam"][index % 3], ["yes", "no"][index % 2]);
        format!("{width},{index},{fenced},{soil},2021-03-{},${}\n", 10 + index % 19, 1 << (index % 13))
    };
    let table = folder.join("table.csv");
    fs::write(&table, format!("width,id,fenced,soil,day,price\n{}", (0..150).map(row).collect::<String>()))?;
    fs::write(folder.join("images.csv"), format!("{}1\n", "0,".repeat(41)).repeat(2))?;

    let [classifier, regressor, synthesizer] = FRESH.map(|name| folder.join(name));
    let data = Loader::new().with_label(Label::Column("soil".into())).load(&table)?;
    ClassifierConfig::new().with_hidden([4]).with_epochs(1).with_checkpoint(classifier).fit::<B>(&data, &device)?;
    let data = Loader::new().with_regression(true).load(&table)?;
    RegressorConfig::new().with_hidden([4]).with_epochs(1).fit::<B>(&data, &device)?.save(regressor)?;
    SynthesizerConfig::new().with_population(1).with_generations(1).fit::<B>(&table, &device)?.save(synthesizer)
}

fn original(folder: &Path, file: &str) -> Vec<u8> {
    if FRESH.contains(&file) { fs::read(folder.join(file)).unwrap() } else { stored(file) }
}

/// The file with another description or another tensor, and with checksums that match.
fn rewritten(bytes: &[u8], state: &Value, tensor: Option<(&str, TensorView<'_>)>) -> Vec<u8> {
    let mut metadata = SafeTensors::read_metadata(bytes).unwrap().1.metadata().clone().unwrap();
    let file = SafeTensors::deserialize(bytes).unwrap();
    let tensors: BTreeMap<&str, TensorView<'_>> = file.iter().chain(tensor).collect();
    let state = state.to_string();
    let contents = tensors.iter().map(|(&name, view)| (name, view.data())).chain([("state", state.as_bytes())]);
    let checksums: BTreeMap<&str, u32> = contents.map(|(name, bytes)| (name, crc32fast::hash(bytes))).collect();
    metadata.extend([("checksums".into(), json!(checksums).to_string()), ("state".into(), state)]);
    safetensors::serialize(tensors, Some(metadata)).unwrap()
}

fn state(bytes: &[u8]) -> Value {
    let (_, header) = SafeTensors::read_metadata(bytes).unwrap();
    serde_json::from_str(&header.metadata().as_ref().unwrap()["state"]).unwrap()
}

/// Every value within `value`, with its pointer. Of a long list, only the first items are visited.
fn visit<'a>(value: &'a Value, pointer: String, found: &mut Vec<(String, &'a Value)>) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(key, field)| visit(field, format!("{pointer}/{key}"), found)),
        Value::Array(items) => {
            items.iter().take(3).zip(0..).for_each(|(item, index)| visit(item, format!("{pointer}/{index}"), found))
        }
        _ => {}
    }
    found.push((pointer, value));
}

fn cases(folder: &Path) -> Vec<Case> {
    let mut cases = Vec::new();
    for file in STORED.into_iter().chain(FRESH) {
        let (state, mut values) = (state(&original(folder, file)), Vec::new());
        visit(&state, String::new(), &mut values);
        let mut places_of_number: BTreeMap<u64, Vec<String>> = BTreeMap::new();
        let mut groups = BTreeSet::new();
        for (pointer, value) in values {
            if let Some(number) = value.as_u64() {
                groups.insert((number, vec![pointer.clone()]));
                places_of_number.entry(number).or_default().push(pointer);
            } else if value.is_null() {
                // A size that was left open may be set.
                groups.insert((1, vec![pointer]));
            } else if let Some(items @ [.., last]) = value.as_array().map(Vec::as_slice) {
                let lists = [json!([]), json!(items[1..]), json!([items, std::slice::from_ref(last)].concat())];
                cases.extend(lists.map(|value| Case { file, places: vec![pointer.clone()], value }));
            }
        }
        // Changing a size in all its places at once gets past the checks that compare them.
        groups.extend(places_of_number);
        for (number, places) in groups {
            let numbers = [0, number.wrapping_add(1)].into_iter().chain(HUGE).filter(|&other| other != number);
            cases.extend(numbers.map(|other| Case { file, places: places.clone(), value: json!(other) }));
        }
    }
    cases
}

/// Uses a file as a program would. `trains` also takes a training step, which a huge count of steps may make endless.
fn use_file(path: &Path, rows: &Path, trains: bool) -> Result<()> {
    let device = Default::default();
    let examples = |shape: &[usize], count: usize| {
        let values = (0..count * shape.iter().product::<usize>()).map(|index| (index % 17) as f64 / 8.0 - 1.0);
        let labels = (0..count).map(|index| index % 3).collect();
        Examples::labeled(Samples::new(values.collect(), shape)?, labels, ["a", "b", "ç"])
    };
    let kind = checkpoint::kind(path)?;
    if kind.starts_with("pc") {
        // Rows that do not fit the model are an error too, which must not keep the run from being tried.
        _ = pc::predict::<B>(path, rows, &device).and_then(|predictions| predictions.write_csv(io::sink()));
        KppcNetwork::<B>::load(path, &device)?;
        if kind == "pc-run" {
            let (mut trainer, _) = Trainer::<B>::load(path, &device)?;
            if trains {
                trainer.resume(&examples(&[1, 7, 6], 12)?, None, |progress| {
                    progress.stop();
                    Ok(())
                })?;
            }
        }
        return Ok(());
    }
    _ = Synthesizer::<B>::load(path, &device).and_then(|synthesizer| synthesizer.write_csv(io::sink(), 2, 0));
    if kind.starts_with("gan") {
        let (mut evolution, _) = Evolution::<Autodiff<B>, 2>::load(path, &device)?;
        evolution.sample(2, 0).and_then(|_| evolution.sample_mixture(2, 0))?;
        if trains && kind == "gan-run" {
            evolution.resume(&examples(&[1, 7, 6], 12)?, |_| Ok(()))?;
        }
    } else if kind.starts_with("coevolution") {
        let (mut coevolution, _) = Coevolution::<Autodiff<B>>::load(path, &device)?;
        coevolution.sample::<2>(2, 0)?;
        if trains && kind == "coevolution-run" {
            let samples = examples(&[1, 8, 8], 20)?.samples().clone();
            coevolution.resume(&Examples::unlabeled(samples), |progress| {
                progress.stop();
                Ok(())
            })?;
        }
    }
    Ok(())
}

/// The child process. It prints each case's number before it runs, and ends at the first one that fails.
fn run_cases(first: usize, folder: &Path) {
    rlimit::Resource::AS.set(MEMORY_LIMIT, MEMORY_LIMIT).unwrap();
    let (alive, watchdog) = mpsc::channel();
    std::thread::spawn(move || {
        while watchdog.recv_timeout(TIME_LIMIT).is_ok() {}
        if watchdog.try_recv() == Err(TryRecvError::Empty) {
            eprintln!("it hangs");
            std::process::exit(1);
        }
    });
    let [path, table, images] = ["file", "table.csv", "images.csv"].map(|name| folder.join(name));
    for (number, case) in cases(folder).iter().enumerate().skip(first) {
        println!("\n{number}");
        alive.send(()).unwrap();
        let bytes = original(folder, case.file);
        let mut state = state(&bytes);
        for place in &case.places {
            *state.pointer_mut(place).unwrap() = case.value.clone();
        }
        fs::write(&path, rewritten(&bytes, &state, None)).unwrap();
        let is_huge = case.value.as_u64().is_some_and(|number| HUGE.contains(&number));
        // Some changes, as of a seed, leave a sound file.
        _ = use_file(&path, if case.file.contains("table") { &table } else { &images }, !is_huge);
    }
}

#[test]
fn no_description_makes_a_panic() {
    if let Ok(first) = env::var(FIRST_CASE) {
        return run_cases(first.parse().unwrap(), &env::temp_dir());
    }
    let folder = tempfile::tempdir().unwrap();
    prepare(folder.path()).unwrap();
    let cases = cases(folder.path());
    let (mut first, mut failures) = (0, Vec::new());
    loop {
        let child = Command::new(env::current_exe().unwrap())
            .args(["no_description_makes_a_panic", "--nocapture"])
            .envs([(FIRST_CASE, first.to_string()), ("RAYON_NUM_THREADS", "1".into()), ("RUST_BACKTRACE", "0".into())])
            .env("TMPDIR", folder.path())
            .output()
            .unwrap();
        if child.status.success() {
            break;
        }
        let message = String::from_utf8_lossy(&child.stderr).replace('\n', " ");
        let last = String::from_utf8_lossy(&child.stdout).lines().rev().find_map(|line| line.parse::<usize>().ok());
        let failed = last.unwrap_or_else(|| panic!("no case ran: {message}"));
        let Case { file, places, value } = &cases[failed];
        failures.push(format!("{file}: {:.100} = {:.30}: {message:.250}", places.join(" "), value.to_string()));
        first = failed + 1;
    }
    assert!(failures.is_empty(), "{} of {} cases failed:\n{}", failures.len(), cases.len(), failures.join("\n"));
}

#[test]
fn the_cases_start_from_files_that_work() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    for file in STORED {
        let bytes = stored(file);
        fs::write(&path, rewritten(&bytes, &state(&bytes), None)).unwrap();
        use_file(&path, &folder.path().join("none"), true).unwrap();
    }
}

#[test]
fn a_tensor_of_an_impossible_shape_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let (path, bytes) = (folder.path().join("file"), stored("2/table-model"));
    for shape in [vec![0], vec![0, 1 << 40, 1 << 40], vec![0; 100]] {
        let tensor = ("layers.0.bias", TensorView::new(Dtype::F32, shape, &[]).unwrap());
        fs::write(&path, rewritten(&bytes, &state(&bytes), Some(tensor))).unwrap();
        assert_refused(KppcNetwork::<B>::load(&path, &Default::default()), &["`layers.0.bias`", "shape"]);
    }
}
