//! Applies a model that `classify`, `regress` or `convolve` saved to new rows or images, and writes CSV.

mod common;

use std::path::PathBuf;

use backburn::pc::{KppcNetwork, Predictions};
use common::{Outcome, data_flags::FileFlags};

/// Writes each row's predicted label and class probabilities, or its predicted targets, to standard output as CSV.
/// The last columns are those that training ignored, such as an id, or else name each image's file.
#[derive(clap::Parser)]
struct Flags {
    /// A checkpoint or a saved model
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
    /// The rows, in any format that `classify` reads, with or without labels; or a flat folder of images, or one
    #[arg(long, value_name = "PATH", required_unless_present = "export")]
    data: Option<PathBuf>,
    /// Stop at this cut of a checkpoint, counted from 0, and answer by its readout
    #[arg(long, value_name = "N")]
    exit: Option<usize>,
    /// Save what predicting needs to this file; with --exit, only that part
    #[arg(long, value_name = "FILE")]
    export: Option<PathBuf>,
    #[command(flatten)]
    file: FileFlags,
}

fn run(flags: &Flags) -> Outcome {
    let (network, info) = KppcNetwork::<backburn::DefaultBackend>::load(&flags.model, &common::device()?)?;
    let network = flags.exit.map(|cut| network.exit(cut)).unwrap_or(Ok(network))?;
    if let Some(path) = &flags.export {
        backburn::checkpoint::check_output(path, &[&flags.model])?;
        network.export(path, &info)?;
    }
    let Some(data) = &flags.data else { return Ok(()) };
    let predictions = Predictions::read(&network, &info, data, &flags.file.loader())?;
    predictions.notes.iter().for_each(common::note);
    Ok(predictions.write_csv(std::io::stdout().lock())?)
}

fn main() -> std::process::ExitCode {
    common::main(run)
}
