//! What the examples share. Each uses a part of it.
#![allow(dead_code)]

pub mod data_flags;
pub mod images;
pub mod progress;
pub mod rates;
pub mod training;

use std::{fmt::Display, io::Write, panic::AssertUnwindSafe, process::ExitCode, sync::OnceLock};

use backburn::{DefaultBackend, cluster::Cluster};
use burn::prelude::*;
use clap::{Arg, value_parser};

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// What the ranks that `mpirun` has started divide among them.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
pub enum Parallelism {
    /// Each rank holds the whole model, and takes a part of every batch
    Batch,
    /// Each rank holds a few segments, and hands their output to the next
    Layers,
}

static CLUSTER: OnceLock<Cluster> = OnceLock::new();
static DEVICE: OnceLock<Option<usize>> = OnceLock::new();
static INTERRUPTED: OnceLock<()> = OnceLock::new();

/// Runs an example on its flags and on `--device`, and turns its error into one line and a failing exit code.
pub fn main<F: clap::Parser>(run: impl FnOnce(&F) -> Outcome) -> ExitCode {
    // A closed pipe ends the program quietly, as it does any other.
    sigpipe::reset();
    let help = "The number of the GPU, from 0 [default: the backend's own choice, or under MPI one for each rank]";
    let device = Arg::new("device").long("device").value_name("N").value_parser(value_parser!(usize)).help(help);
    let matches = F::command().arg(device.help_heading(None::<&str>)).get_matches();
    DEVICE.get_or_init(|| matches.get_one("device").copied());
    let flags = F::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let outcome = std::panic::catch_unwind(AssertUnwindSafe(|| run(&flags)));
    match (outcome, CLUSTER.get().filter(|cluster| cluster.size() > 1)) {
        (Ok(Ok(())), None) => {}
        (Ok(Ok(())), Some(cluster)) => cluster.clone().finish(),
        (Ok(Err(error)), None) => {
            say(format_args!("error: {error}"));
            return ExitCode::FAILURE;
        }
        // A rank that fails must end the others, which would wait for it.
        (Ok(Err(error)), Some(cluster)) => {
            say(format_args!("error on {cluster:?}: {error}"));
            cluster.abort(1)
        }
        (Err(panic), None) => std::panic::resume_unwind(panic),
        (Err(_), Some(cluster)) => cluster.abort(101),
    }
    ExitCode::SUCCESS
}

/// The ranks that `mpirun` started, or this process alone.
pub fn join() -> Outcome<Cluster> {
    let cluster = Cluster::join()?;
    Ok(CLUSTER.get_or_init(|| cluster).clone())
}

/// Whether this process is the one that prints and saves.
pub fn leads() -> bool {
    CLUSTER.get().is_none_or(|cluster| cluster.rank() == 0)
}

/// A line on standard output, from the leading rank. Where `println!` panics, as on a full disk, this is an error.
pub fn print(line: impl Display) -> backburn::Result<()> {
    let written = if leads() { writeln!(std::io::stdout(), "{line}") } else { Ok(()) };
    written.map_err(|error| backburn::Error::other(format!("standard output cannot be written: {error}")))
}

/// A line on standard error, from the leading rank.
pub fn note(line: impl Display) {
    if leads() {
        say(line);
    }
}

/// Writes a line in one piece, so that those of several ranks do not mix.
fn say(line: impl Display) {
    _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Announces and gives the device that `--device` names, or else this rank's, on the backend that the features choose.
pub fn device() -> Outcome<Device<DefaultBackend>> {
    let of_rank = || backburn::device_of(CLUSTER.get().unwrap_or(&Cluster::alone()));
    let device = DEVICE.get().copied().flatten().map_or_else(of_rank, backburn::device)?;
    note(format_args!("backend {} on {device:?}", DefaultBackend::name(&device)));
    Ok(device)
}

/// Lets a fit reach a point at which it can be saved after Ctrl-C.
pub fn catch_interrupts() -> Outcome {
    Ok(ctrlc::set_handler(|| _ = INTERRUPTED.set(()))?)
}

pub fn interrupted() -> bool {
    INTERRUPTED.get().is_some()
}
