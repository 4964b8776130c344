//! Runs the example programs briefly, as a user would.
//!
//! `cargo test` builds them. `cargo test --test examples` does not, so run `cargo build --examples` before that.
#![cfg(feature = "plot")]

mod common;
#[path = "tasks/files.rs"]
mod files;

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Output},
};

use backburn::{
    data::{GaussianMixture, Label, Loader, digits},
    pc::{KppcNetwork, Method, StateDict},
    tasks::{ClassifierConfig, RegressorConfig, Synthesizer, SynthesizerConfig},
};
use common::B;
use serde_json::Value;

fn program(name: &str) -> PathBuf {
    let test = std::env::current_exe().unwrap();
    let path =
        test.ancestors().nth(2).unwrap().join("examples").join(name).with_extension(std::env::consts::EXE_EXTENSION);
    assert!(path.is_file(), "{} is not built; run `cargo build --examples`", path.display());
    path
}

/// A temporary working folder with `trees.csv` in it. A command line is an example's name and its flags, split at spaces.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        fs::write(folder.path("trees.csv"), files::trees()).unwrap();
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(program(words.next().unwrap()));
        command.args(words).current_dir(self.0.path());
        command
    }

    /// The standard output and the standard error of a run that succeeds.
    #[track_caller]
    fn streams(&self, line: &str) -> (String, String) {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        let (stdout, stderr) = (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap());
        assert!(status.success(), "`{line}` ended with {status}:\n{stdout}{stderr}");
        println!("{line}\n{stdout}");
        (stdout, stderr)
    }

    #[track_caller]
    fn run(&self, line: &str) -> String {
        self.streams(line).0
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        serde_json::from_str(self.run(&format!("{line} --json")).lines().last().unwrap()).unwrap()
    }

    #[track_caller]
    fn accuracy(&self, line: &str) -> f64 {
        self.json(line)["test_accuracy"].as_f64().unwrap()
    }

    /// The last number of each line of the output.
    #[track_caller]
    fn last_numbers(&self, line: &str) -> Vec<f64> {
        self.run(line).lines().map(|line| *numbers(line).last().unwrap()).collect()
    }

    #[track_caller]
    fn assert_refused(&self, line: &str, cause: &str) {
        assert_fails(&mut self.command(line), cause);
    }
}

/// The program must end with an error message, and not with a panic or a signal.
#[track_caller]
fn assert_fails(command: &mut Command, cause: &str) {
    let Output { status, stderr, .. } = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&stderr);
    assert!(
        matches!(status.code(), Some(1 | 2)) && stderr.contains(cause),
        "{command:?} ended with {status}: {stderr}"
    );
}

fn numbers(line: &str) -> Vec<f64> {
    line.split_whitespace().filter_map(|word| word.trim_matches(['%', ',', '(', ')']).parse().ok()).collect()
}

fn saved_parameters(path: &Path) -> StateDict {
    KppcNetwork::<B>::load(path, &Default::default()).unwrap().0.state_dict()
}

#[test]
fn classify_with_no_flags_gives_the_model_of_the_library_with_nothing_set() {
    let (folder, device) = (Folder::new(), Default::default());
    let table = Loader::new().load(folder.path("trees.csv")).unwrap();
    for (flags, data, file) in [("", digits(), "digits"), ("--data trees.csv", table, "table")] {
        let accuracy = folder.accuracy(&format!("classify {flags} --checkpoint {file} --resume"));
        let model = ClassifierConfig::new().fit::<B>(&data, &device).unwrap();
        assert_eq!(saved_parameters(&folder.path(file)), model.network().state_dict());
        assert_eq!(Some(accuracy), model.score(&data.test).unwrap().accuracy());
        assert!(accuracy > 0.9, "{accuracy}");
    }
}

#[test]
fn regress_with_no_flags_gives_the_model_of_the_library_with_nothing_set() {
    let folder = Folder::new();
    assert!(folder.json("regress --data trees.csv --label price --checkpoint run")["test_r2"].as_f64() > Some(0.9));
    let loader = Loader::new().with_regression(true).with_label(Label::Column("price".into()));
    let model = RegressorConfig::new().fit::<B>(&loader.load(folder.path("trees.csv")).unwrap(), &Default::default());
    assert_eq!(saved_parameters(&folder.path("run")), model.unwrap().network().state_dict());

    let predictions = folder.run("predict --model run --data trees.csv");
    let price: f64 = predictions.lines().nth(5).unwrap().split(',').next().unwrap().parse().unwrap();
    assert!((price - 94_000.0).abs() < 1000.0, "{price}");
    fs::write(folder.path("edited.csv"), files::trees().replace(",99000,", ",99001,")).unwrap();
    folder.assert_refused("regress --data edited.csv --label price --checkpoint run --resume", "set have changed");
}

#[test]
fn regress_compares_itself_with_backprop_on_the_digits() {
    let ratio = *Folder::new().last_numbers("regress --epochs 2 --hidden 32").last().unwrap();
    assert!((0.5..1.5).contains(&ratio), "{ratio}");
}

#[test]
fn classify_takes_its_documented_flags() {
    let folder = Folder::new();
    assert!(folder.run("classify --show-plan").lines().nth(1).unwrap().starts_with("stage 1"));
    assert!(folder.accuracy("classify --data trees.csv --folds 3 --balance") > 0.95);
    let (_, notes) = folder.streams("classify --data trees.csv --backprop --epochs 2 --plot run.svg");
    assert!(notes.contains("backprop by adamw") && folder.path("run.svg").is_file(), "{notes}");
    folder.assert_refused("classify --data trees.csv --plot ./trees.csv", "trees.csv");
    assert_eq!(fs::read_to_string(folder.path("trees.csv")).unwrap(), files::trees());

    for _ in 0..3 {
        folder.run("classify --data trees.csv --patience 3 --checkpoint trees");
    }
    assert!(folder.path("trees.previous").is_file() && folder.path("trees.previous.1").is_file());
    let predictions = folder.run("predict --model trees --data trees.csv");
    let lines: Vec<&str> = predictions.lines().collect();
    assert!(lines[0].starts_with("kind,") && lines[1].starts_with("\"a;'=3+3\",") && lines[1].ends_with(",0"));
}

#[test]
fn each_rate_flag_sets_what_the_run_prints_and_a_resumed_run_keeps() {
    let folder = Folder::new();
    let weights = "--optimizer adam --learning-rate 0.004 --decay 0.001";
    let feedback = "--feedback-optimizer sgd --feedback-rate 0.02 --feedback-decay 0.03";
    let rates = format!("--direct plain {weights} {feedback} --inference-rate 0.2 --direct-rate 0.0003");
    let line = "rule plain: W by adam at 0.004 (decay 0.001), Ψ by sgd at 0.02 (decay 0.03), inference rate 0.2, direct rate 0.0003";
    for flags in [&format!("{rates} --seed 3"), "--resume"] {
        let (_, notes) = folder.streams(&format!("classify --data trees.csv --epochs 2 --checkpoint run {flags}"));
        assert!(notes.contains(line), "{notes}");
    }
}

#[cfg(unix)]
#[test]
fn ctrl_c_in_the_first_epoch_under_patience_saves_the_run() {
    use std::io::{BufRead, BufReader};

    let folder = Folder::new();
    let mut command = folder.command("classify --hidden 512,512 --batch 2 --patience 3 --checkpoint run");
    let mut child = command.stderr(std::process::Stdio::piped()).spawn().unwrap();
    let mut notes = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(notes.any(|note| note.starts_with("rule")));
    let signal = Command::new("sh").args(["-c", "kill -INT $0", &child.id().to_string()]).status();
    assert!(signal.unwrap().success());

    let last = notes.last().unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(1));
    let (trainer, _) = backburn::pc::Trainer::<B>::load(folder.path("run"), &Default::default()).unwrap();
    assert_eq!(last, format!("error: interrupted and saved at step {}; go on with --resume", trainer.steps_taken()));
}

/// A GPU's driver maps more address space than such a limit leaves.
#[cfg(all(target_os = "linux", not(feature = "_gpu")))]
#[test]
fn networks_beyond_the_memory_limit_are_refused() {
    let networks = [
        "deep --depth 10000000 --width 1",
        "deep --depth 1000000 --width 1 --network dense",
        "classify --hidden 20000,20000",
    ];
    for line in networks {
        let (name, flags) = line.split_once(' ').unwrap();
        let mut command = Command::new("sh");
        command.args(["-c", &format!("ulimit -v 3000000 && exec \"$0\" {flags}")]).arg(program(name));
        assert_fails(&mut command, "more than the limit");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_under_standard_output_is_an_error() {
    let folder = Folder::new();
    for line in ["classify --data trees.csv --epochs 1 --checkpoint run", "predict --model run --data trees.csv"] {
        let full = fs::OpenOptions::new().write(true).open("/dev/full").unwrap();
        assert_fails(folder.command(line).stdout(full), "cannot be written");
    }
}

#[test]
fn convolve_trains_resumes_and_predicts() {
    let folder = Folder::new();
    assert!(folder.accuracy("convolve --epochs 1") > 0.8);
    fs::create_dir(folder.path("cifar")).unwrap();
    for name in ["cifar/data_batch_1.bin", "cifar/test_batch.bin"] {
        fs::write(folder.path(name), files::cifar_batch()).unwrap();
    }
    let vgg = "convolve --data cifar --model vgg5 --width 4 --batch 8 --epochs 10 --checkpoint vgg --resume";
    let (_, notes) = folder.streams(&format!("{vgg} --plot vgg.svg"));
    assert!(notes.contains("augmentation: flips, and crops") && folder.path("vgg.svg").is_file(), "{notes}");
    assert_eq!(folder.accuracy(vgg), 1.0);
    let predictions = folder.run("predict --model vgg --data cifar/test_batch.bin");
    let labels = predictions.lines().take(3).map(|line| line.split(',').next().unwrap());
    assert_eq!(Vec::from_iter(labels), ["label", "airplane", "automobile"]);
}

#[test]
fn convolve_fine_tunes_and_predict_exits_early() {
    let folder = Folder::new();
    let tiny = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases/pretrained/resnet18.safetensors");
    fs::copy(tiny, folder.path("tiny")).unwrap();
    fs::write(folder.path("data_batch_1.bin"), files::cifar_batch()).unwrap();
    let convolve = "convolve --data data_batch_1.bin --epochs 1 --model";
    let results = folder.json(&format!("{convolve} resnet18 --pretrained tiny --cuts-at 3,5 --checkpoint run"));
    assert_eq!(results["exits"][1]["state"], 5);

    let predict = |flags: &str| folder.run(&format!("predict --data data_batch_1.bin {flags}"));
    assert_eq!(folder.run("predict --model run --exit 0 --export part"), "");
    assert_eq!(predict("--model part"), predict("--model run --exit 0"));
    assert_ne!(predict("--model part"), predict("--model run"));
    folder.assert_refused("predict --model part --exit 0 --export other", "An export has none");
    folder.assert_refused("predict --model run --export run", "run");
    folder.assert_refused(&format!("{convolve} vgg5 --pretrained tiny"), "--pretrained needs");
    folder.assert_refused(&format!("{convolve} resnet50"), "needs --pretrained");
    folder.assert_refused(&format!("{convolve} resnet56 --cuts 2 --method sweep"), "Only `primed` has cuts");
    assert!(folder.run(&format!("{convolve} resnet56 --width 2 --show-plan")).starts_with("schedule: "));
}

#[test]
fn deep_trains_by_every_method() {
    let folder = Folder::new();
    for method in Method::ALL {
        // Guessing gives 10%.
        let accuracy = folder.accuracy(&format!("deep --depth 3 --width 16 --batch 16 --method {method}"));
        assert!(accuracy > 0.4, "{method}: {accuracy}");
    }
    assert!(folder.accuracy("deep --network convolutional --width 2") > 0.3);
    folder.run("deep --network dense --depth 3 --width 16 --plot deep.svg");
    assert!(fs::read_to_string(folder.path("deep.svg")).unwrap().contains("Angle to backprop"));
}

#[test]
fn feedback_alignment_learns_the_digits() {
    assert!(Folder::new().last_numbers("feedback_alignment")[0] > 90.0);
}

#[test]
fn the_autoencoder_halves_the_error_of_the_mean_image() {
    let errors = Folder::new().last_numbers("autoencode --epochs 3");
    assert!(errors[1] < errors[0] / 2.0);
}

#[test]
fn language_beats_guessing_by_each_method() {
    let folder = Folder::new();
    for method in ["primed", "pc", "backprop"] {
        let output = folder
            .run(&format!("language --method {method} --blocks 2 --width 16 --context 8 --updates 60 --sample 20"));
        // Guessing evenly among the 76 characters costs 4.33 nats.
        let line = output.lines().rfind(|line| line.starts_with("validation loss")).unwrap();
        assert!(numbers(line)[0] < 3.6, "{method}: {line}");
    }
}

const SMALL_LANGUAGE: &str = "language --blocks 3 --width 16 --context 8 --sample 20";

#[test]
fn language_learns_with_each_readout_at_its_cuts() {
    let folder = Folder::new();
    let losses = ["--cuts all", "--cuts 2", "--cuts 2 --readout linear", "--cuts 2 --readout block"].map(|flags| {
        folder.json(&format!("{SMALL_LANGUAGE} --updates 60 {flags}"))["validation_loss"].as_f64().unwrap()
    });
    assert!(losses.iter().all(|&loss| loss < 3.6) && losses.windows(2).all(|pair| pair[0] != pair[1]), "{losses:?}");
    folder.assert_refused(&format!("{SMALL_LANGUAGE} --cuts 4"), "the number of cuts");
}

#[cfg(unix)]
#[test]
fn language_resumes_exactly_after_ctrl_c_and_writes_from_a_prompt() {
    use std::io::{BufRead, BufReader};

    let (folder, line) = (Folder::new(), format!("{SMALL_LANGUAGE} --updates 150 --readout block --checkpoint run"));
    let mut child = folder.command(&line).stderr(std::process::Stdio::piped()).spawn().unwrap();
    let mut notes = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(notes.any(|note| note.contains("training characters")));
    assert!(Command::new("sh").args(["-c", "kill -INT $0", &child.id().to_string()]).status().unwrap().success());
    assert!(notes.last().unwrap().contains("interrupted and saved"));
    assert_eq!(child.wait().unwrap().code(), Some(1));

    folder.assert_refused(&format!("{line} --resume --batch 8"), "flags.batch");
    folder.assert_refused(&format!("{line} --resume --data trees.csv"), "the text's checksum");
    let [resumed, whole] = [format!("{line} --resume"), line].map(|line| folder.json(&line));
    assert!(resumed["validation_loss"] == whole["validation_loss"] && resumed["sample"] == whole["sample"]);

    let written = folder.run("language --checkpoint run --prompt License --sample 30");
    assert!(written.starts_with("License") && written.chars().count() == 7 + 30 + 1, "{written}");
    folder.assert_refused("language --checkpoint run --prompt é", "'é'");
    folder.assert_refused("language --checkpoint run --prompt=", "a value is required");
}

#[test]
fn an_encoder_that_learns_beats_a_frozen_one() {
    let accuracies = Folder::new().last_numbers("head --epochs 3");
    assert!(accuracies[1] > accuracies[0]);
}

#[test]
fn tracking_by_prediction_beats_repeating() {
    let errors = Folder::new().last_numbers("track");
    assert!(errors[2] < errors[1] && errors[1] < errors[0] && errors[4] < errors[3]);
}

#[test]
fn most_images_are_recalled() {
    let output = Folder::new().run("recall --images 20");
    let recalled = |line: &str| line.split_whitespace().rev().nth(3)?.parse::<usize>().ok();
    assert_eq!(output.lines().filter_map(recalled).filter(|&count| count >= 17).count(), 2);
}

#[test]
fn vowels_identifies_most_speakers() {
    let output = Folder::new().run("vowels");
    let percentage = output.split_whitespace().rfind(|word| word.contains('%')).unwrap();
    assert!(numbers(percentage)[0] > 85.0);
}

#[test]
fn generate_completes_images_and_draws_each_label() {
    let folder = Folder::new();
    let output = folder.run("generate --epochs 4");
    let completions = output.lines().filter(|line| line.starts_with("top halves"));
    let kept: Vec<f64> = completions.map(|line| *numbers(line).last().unwrap()).collect();
    assert!(kept[1] > kept[0]);
    assert!(folder.run("generate --method bidirectional").contains("10 of 10"));
}

#[test]
fn evolve_with_no_flags_gives_the_model_of_the_library_with_nothing_set() {
    let (folder, device) = (Folder::new(), Default::default());
    let config = SynthesizerConfig::new().with_generations(5);
    let ring = config.fit::<B>(GaussianMixture::Ring, &device).unwrap();
    let table = config.fit::<B>(&folder.path("trees.csv"), &device).unwrap();
    for (flags, file, library, score) in
        [("", "ring", ring, "high_quality"), ("--data trees.csv", "table", table, "mmd")]
    {
        let scores = folder.json(&format!("evolve {flags} --generations 5 --checkpoint {file}"));
        let example = Synthesizer::<B>::load(folder.path(file), &device).unwrap();
        assert_eq!(example.rows(50, 0).unwrap(), library.rows(50, 0).unwrap());
        assert_eq!(scores[score].as_f64().unwrap(), library.score_held_out().unwrap().to_json()[score]);
    }
}

#[test]
fn evolve_saves_resumes_and_samples() {
    let folder = Folder::new();
    folder.run("evolve --generations 50 --checkpoint ring --resume");
    assert_eq!(folder.run("evolve --checkpoint ring --sample 7").lines().count(), 7);
    // The checkpoint of an E-GAN is resumed as one.
    folder.run("evolve --generations 20 --scheme egan --checkpoint egan --plot egan.svg");
    folder.run("evolve --generations 20 --checkpoint egan --resume");
    folder.assert_refused("evolve --plain-gan", "--scheme egan");
    folder.assert_refused("evolve --control --checkpoint egan --resume", "--scheme coevolution");
    folder
        .run("evolve --data digits --model dcgan --population 2 --generations 3 --discriminators 2 --plot digits.png");
    assert!(fs::read(folder.path("digits.png")).unwrap().starts_with(b"\x89PNG"));
}

#[test]
fn evolve_samples_rows_of_a_table() {
    let folder = Folder::new();
    folder.run("evolve --data trees.csv --generations 20 --checkpoint table");
    let samples = folder.run("evolve --checkpoint table --sample 50").replace('"', "");
    let rows: Vec<Vec<&str>> = samples.lines().map(|line| line.split(',').collect()).collect();
    assert_eq!((rows.len(), &rows[0][..]), (51, &["soil", "width", "price", "kind"][..]));
    let given = folder.run("evolve --checkpoint table --sample 9 --given soil=sand");
    assert_eq!(given.lines().filter(|line| line.starts_with("sand,")).count(), 9);
    folder.assert_refused("evolve --checkpoint table --sample 9 --given soil", "has no `=`");
    for row in &rows[1..] {
        let price: u32 = row[2].parse().unwrap();
        assert!(["clay", "sand"].contains(&row[0]) && (90_000..=99_000).contains(&price) && price.is_multiple_of(1000));
    }
}
