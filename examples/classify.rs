//! Trains a predictive-coding classifier: `cargo run --release --example classify -- --help`.

mod common;

use backburn::{pc::Output, tasks::*};
use common::{Outcome, training::TrainingFlags};

/// Trains a dense classifier by local rules, and prints its test accuracy.
#[derive(clap::Parser)]
#[command(allow_negative_numbers = true)]
struct Flags {
    /// The widths of the hidden layers [default: as suits the data]
    #[arg(long, value_name = "N,N,…", value_delimiter = ',')]
    hidden: Option<Vec<usize>>,
    /// The output loss [default: cross_entropy]
    #[arg(long, value_name = "cross_entropy|squared|sigmoid")]
    output: Option<Output>,
    /// Weigh the loss so that every class counts the same, however few samples it has
    #[arg(long)]
    balance: bool,
    #[command(flatten)]
    training: TrainingFlags,
}

fn run(Flags { hidden, output, balance, training }: &Flags) -> Outcome {
    let config: ClassifierConfig = training.config().with_architecture(hidden.clone().map(Architecture::Dense));
    let model = training.run(config.with_output(*output).with_balance(*balance), backburn::data::digits())?;
    training.plot_history(model.as_ref())
}

fn main() -> std::process::ExitCode {
    common::main(run)
}
