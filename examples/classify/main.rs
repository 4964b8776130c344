//! Trains a predictive-coding classifier: `cargo run --release --example classify -- --help`.

#[path = "../common/mod.rs"]
mod common;
mod flags;
mod saving;

use std::{io::Write, path::Path, process::ExitCode};

use backburn::{
    DefaultBackend as B,
    batch::Examples,
    pc::{FitConfig, InferenceConfig, KppcNetworkConfig, Trainer},
};
use clap::Parser;
use common::{
    Outcome,
    plot::{self, Line},
    results::Epoch,
};
use flags::Flags;

fn main() -> ExitCode {
    common::report(run(&Flags::parse()))
}

fn run(flags: &Flags) -> Outcome {
    let cluster = common::join()?;
    if flags.backprop && cluster.size() > 1 {
        return Err("--backprop runs in one process".into());
    }
    let plot = flags.plot.as_deref().filter(|_| common::leads());
    plot.map(plot::check_path).transpose()?;
    let device = common::device()?;
    let data = flags.run.load()?;

    let sizes = [&[data.train.d_input()], &flags.hidden[..], &[data.train.d_target()]].concat();
    let network = KppcNetworkConfig::from_sizes(&sizes)
        .with_activation(flags.activation)
        .with_direct(flags.direct.unwrap_or(common::rates::BEST_RULE))
        .with_output(flags.output)
        .with_seed(flags.run.seed)
        .init::<B>(&device)?;
    let mut trainer = Trainer::new(network)?;
    trainer.set_cluster(cluster.clone());
    trainer.set_inference(InferenceConfig::new().with_steps(flags.steps))?;
    common::note(format_args!("sizes {sizes:?}, classes: {}", class_counts(&data.train)));
    let config = FitConfig::new().with_epochs(flags.epochs).with_batch_size(flags.batch).with_seed(flags.run.seed);
    let resumed = flags.checkpoint.as_deref().filter(|path| flags.resume && path.exists());
    match resumed {
        Some(path) => saving::restore(flags, path, &mut trainer, &data, &config)?,
        None => flags.rates.configure(&mut trainer)?,
    }
    if flags.show_plan {
        let plan = if common::leads() { trainer.plan() } else { String::new() };
        return Ok(std::io::stdout().write_all(plan.as_bytes())?);
    }
    if !flags.backprop {
        common::rates::announce(&trainer);
    }
    let epochs = match &flags.checkpoint {
        Some(path) => saving::fit(flags, path, trainer, resumed.is_some(), &data, &config)?,
        None if flags.backprop => {
            flags.run.fit_by_backprop(&trainer, flags.rates.for_backprop(3e-3), &data, &config)?
        }
        None => flags.run.fit(&mut trainer, &data, &config)?,
    };
    if cluster.size() > 1 {
        common::note(format_args!("{} ranks, of which the first sent {} bytes", cluster.size(), cluster.bytes_sent()));
    }
    if common::leads() {
        flags.run.conclude(&epochs, &data, &config)?;
    }
    plot.map_or(Ok(()), |path| draw(path, flags.run.set(), &epochs))
}

fn class_counts(train: &Examples) -> String {
    let count = |class: usize| train.labels().iter().filter(|&&label| label == class).count();
    let classes = train.class_names().iter().enumerate().take(30);
    classes.map(|(class, name)| format!("{name:?} {}", count(class))).collect::<Vec<_>>().join(", ")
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
