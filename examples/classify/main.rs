//! Trains a DKP-PC classifier: `cargo run --release --example classify -- --help`.

#[path = "../common/mod.rs"]
mod common;
mod flags;

use std::{path::Path, process::ExitCode};

use backburn::{
    DefaultBackend as B,
    pc::{FitConfig, InferenceConfig, KppcNetworkConfig, Metrics, Trainer},
};
use clap::Parser;
use common::{
    Outcome,
    plot::{self, Line},
    progress::Bar,
};
use flags::Flags;

/// What either way of training reports after an epoch.
struct Epoch {
    test: Metrics,
    seconds: f64,
    energies: Vec<f64>,
}

impl Epoch {
    fn accuracy(&self) -> f64 {
        self.test.accuracy.expect("labelled examples have an accuracy")
    }
}

fn main() -> ExitCode {
    common::report(run(&Flags::parse()))
}

fn run(flags: &Flags) -> Outcome {
    flags.plot.as_deref().map(plot::check_path).transpose()?;
    let device = common::device()?;
    let mut data = flags.data.load(flags.seed)?;
    if flags.validate {
        (data.train, data.test) = data.train.hold_out(0.1, 0)?;
    }
    data.standardize()?;

    let sizes = [&[data.train.d_input()], &flags.hidden[..], &[data.train.d_target()]].concat();
    let network = KppcNetworkConfig::from_sizes(&sizes)
        .with_activation(flags.activation)
        .with_direct(flags.direct)
        .with_output(flags.output)
        .with_seed(flags.seed)
        .init::<B>(&device)?;
    let mut trainer = Trainer::new(network)?;
    trainer.configure(.., |layer| flags.rates.apply(layer))?;
    trainer.set_inference(InferenceConfig::new().with_steps(flags.steps))?;
    let config = FitConfig::new().with_epochs(flags.epochs).with_batch_size(flags.batch).with_seed(flags.seed);

    let (rates, set) = (trainer.learning()[0], if flags.validate { "validation" } else { "test" });
    eprintln!(
        "{} training and {} {set} samples, sizes {sizes:?}",
        data.train.samples().count(),
        data.test.samples().count()
    );
    let count = |class: usize| data.train.labels().iter().filter(|&&label| label == class).count();
    let classes: Vec<String> = data
        .train
        .class_names()
        .iter()
        .enumerate()
        .take(30)
        .map(|(class, name)| format!("{name:?} {}", count(class)))
        .collect();
    eprintln!("classes: {}", classes.join(", "));
    eprintln!(
        "W by {} at {} (decay {}), Ψ by {} at {}, inference rate {}, direct rate {}",
        rates.weights.kind,
        rates.weights.rate,
        rates.weights.decay,
        rates.feedback.kind,
        rates.feedback.rate,
        rates.inference_rate,
        rates.direct_rate
    );

    let (bar, mut epochs) = (Bar::new(), Vec::new());
    let mut record = |epoch: Epoch| {
        let (number, accuracy) = (epochs.len() + 1, 100.0 * epoch.accuracy());
        bar.line(format!(
            "epoch {number:>3}  {set} loss {:.4}  accuracy {accuracy:.2}%  {:.2} s",
            epoch.test.loss, epoch.seconds
        ));
        epochs.push(epoch);
    };
    if flags.backprop {
        common::backprop::fit(trainer.network(), &data.train, &config, rates.weights, |network, seconds| {
            record(Epoch { test: network.evaluate(&data.test)?, seconds, energies: Vec::new() });
            Ok(())
        })?;
    } else {
        trainer.fit(&data.train, Some(&data.test), &config, |progress| {
            bar.update(
                progress.report.steps,
                progress.report.total_steps,
                format!("loss {:.4}", progress.running.loss),
            );
            if let Some((epoch, test)) = progress.finished.and_then(|epoch| Some((epoch, epoch.held_out?))) {
                record(Epoch { test, seconds: epoch.train_seconds, energies: epoch.energies.clone() });
            }
            Ok(())
        })?;
    }
    drop(bar);

    let last = epochs.last().ok_or("the number of epochs is 0, but must be at least 1")?;
    let ms_per_step = 1e3 * last.seconds / (flags.epochs * data.train.samples().count().div_ceil(flags.batch)) as f64;
    println!(
        "{set} accuracy {:.2}% after {:.2} s of training ({ms_per_step:.3} ms a step)",
        100.0 * last.accuracy(),
        last.seconds
    );
    if flags.json {
        let history: Vec<_> = epochs
            .iter()
            .map(|epoch| serde_json::json!({"accuracy": epoch.accuracy(), "seconds": epoch.seconds}))
            .collect();
        println!(
            "{}",
            serde_json::json!({
                format!("{set}_accuracy"): last.accuracy(),
                format!("{set}_loss"): last.test.loss,
                "train_seconds": last.seconds,
                "ms_per_step": ms_per_step,
                "epochs": history,
            })
        );
    }
    flags.plot.as_deref().map_or(Ok(()), |path| draw(path, set, &epochs))
}

fn draw(path: &Path, set: &str, epochs: &[Epoch]) -> Outcome {
    let energy = |layer: usize| {
        Line::counted(format!("layer {layer}"), epochs.iter().map(|epoch| epoch.energies[layer].log10()))
    };
    let energies: Vec<Line> = (0..epochs[0].energies.len()).map(energy).collect();
    plot::figure(path, if energies.is_empty() { 1 } else { 2 }, |panels| {
        plot::lines(
            &panels[0],
            "Accuracy (%)",
            "epoch",
            &[Line::counted(set, epochs.iter().map(|epoch| 100.0 * epoch.accuracy()))],
        )?;
        panels.get(1).map_or(Ok(()), |panel| plot::lines(panel, "Energy (log10)", "epoch", &energies))
    })
}
