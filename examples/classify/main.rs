//! Trains a DKP-PC classifier: `cargo run --release --example classify -- --help`.

#[path = "../common/mod.rs"]
mod common;
mod flags;
mod saving;

use std::{path::Path, process::ExitCode};

use backburn::{
    DefaultBackend as B,
    checkpoint::DataInfo,
    data::Split,
    pc::{FitConfig, InferenceConfig, KppcNetworkConfig, Metrics, Progress, Report, Trainer},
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
    fn new(epoch: &backburn::pc::Epoch) -> Option<Self> {
        Some(Self { test: epoch.held_out?, seconds: epoch.train_seconds, energies: epoch.energies.clone() })
    }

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

    let bar = Bar::new();
    let announce = |number: usize, epoch: &Epoch| {
        let accuracy = 100.0 * epoch.accuracy();
        bar.line(format!(
            "epoch {number:>3}  {set} loss {:.4}  accuracy {accuracy:.2}%  {:.2} s",
            epoch.test.loss, epoch.seconds
        ));
    };
    let mut epochs = Vec::new();
    if flags.backprop {
        common::backprop::fit(trainer.network(), &data.train, &config, rates.weights, |network, seconds| {
            epochs.push(Epoch { test: network.evaluate(&data.test)?, seconds, energies: Vec::new() });
            announce(epochs.len(), &epochs[epochs.len() - 1]);
            Ok(())
        })?;
    } else {
        let report = fit(flags, trainer, &data, &config, |progress| {
            bar.update(
                progress.report.steps,
                progress.report.total_steps,
                format!("loss {:.4}", progress.running.loss),
            );
            progress.finished.and_then(Epoch::new).inspect(|epoch| announce(progress.report.epochs.len(), epoch));
        })?;
        epochs.extend(report.epochs.iter().filter_map(Epoch::new));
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

fn fit(
    flags: &Flags,
    mut trainer: Trainer<B>,
    data: &Split,
    config: &FitConfig,
    mut show: impl FnMut(&Progress<'_, B>),
) -> Outcome<Report> {
    let info = DataInfo::new(&data.train, &data.feature_names);
    let on_progress = |progress: &mut Progress<'_, B>| {
        show(progress);
        flags.checkpoint.iter().try_for_each(|path| saving::save_if_due(progress, path, &info))
    };
    flags.checkpoint.iter().try_for_each(|_| saving::catch_interrupts())?;
    let report = match flags.checkpoint.as_ref().filter(|path| flags.resume && path.exists()) {
        Some(path) => {
            saving::load(path, &trainer, config, &info)?.resume(&data.train, Some(&data.test), on_progress)?
        }
        None => trainer.fit(&data.train, Some(&data.test), config, on_progress)?,
    };
    if report.steps < report.total_steps {
        return Err(format!("interrupted and saved at step {}; go on with --resume", report.steps).into());
    }
    Ok(report)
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
