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
    #[arg(long, value_name = "PATH")]
    data: PathBuf,
    #[command(flatten)]
    file: FileFlags,
}

fn run(flags: &Flags) -> Outcome {
    let (network, info) = KppcNetwork::<backburn::DefaultBackend>::load(&flags.model, &common::device()?)?;
    let predictions = Predictions::read(&network, &info, &flags.data, &flags.file.loader())?;
    predictions.notes.iter().for_each(common::note);
    Ok(predictions.write_csv(std::io::stdout().lock())?)
}

fn main() -> std::process::ExitCode {
    common::main(run)
}
