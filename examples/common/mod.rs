//! What the examples share. Each uses a part of it.
#![allow(dead_code)]

pub mod backprop;
pub mod data_flags;
pub mod plot;
pub mod progress;

use std::process::ExitCode;

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Runs an example, and turns its error into one line and a failing exit code.
pub fn report(outcome: Outcome) -> ExitCode {
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// The default device of the backend that the Cargo features choose.
pub fn device() -> Outcome<burn::tensor::Device<backburn::DefaultBackend>> {
    use burn::prelude::Backend;
    let device = Default::default();
    eprintln!("backend {} on {device:?}", backburn::DefaultBackend::name(&device));
    Ok(device)
}
