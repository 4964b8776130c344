//! How far a few steps raise a process's peak resident memory. `benches/peers/memory.py` does the same for a peer.

use std::process::{Command, Stdio};

use serde_json::json;

use super::{peer, training::Job};

/// Holds the job in the process that measures it.
const JOB: &str = "BACKBURN_MEMORY_JOB";
/// The optimiser's moments exist from the second step on.
const STEPS: usize = 3;

/// Prints our growth and that of eager PyTorch's backprop, each from a process of its own.
pub fn compare(job: &Job) {
    if !cfg!(target_os = "linux") {
        return println!("  peak memory is measured on Linux alone");
    }
    print(&[("backburn".into(), ours(job)), ("PyTorch backprop".into(), torch(job, 0))]);
}

/// Prints each name with its bytes, and their ratio to the first.
pub fn print(peaks: &[(String, f64)]) {
    for (name, bytes) in peaks {
        println!("  peak memory, {name:<39}{:>10.1} MB {:>7.2}x", bytes / 1e6, bytes / peaks[0].1);
    }
}

/// Our growth in bytes, from a process of its own.
pub fn ours(job: &Job) -> f64 {
    let program = std::env::current_exe().expect("the benchmark has a path");
    bytes_printed_by(Command::new(program).env(JOB, job.json().to_string()))
}

/// The growth of eager PyTorch's backprop, under `checkpoint_sequential` unless there are no `segments`.
pub fn torch(job: &Job, segments: usize) -> f64 {
    let torch_job = peer::job_text(&job.json(), json!({"peer": "torch_backprop", "segments": segments}));
    bytes_printed_by(peer::python("memory.py").arg(torch_job).arg(STEPS.to_string()))
}

/// In a process that [`ours`] started, prints the growth and exits.
pub fn serve() {
    let Ok(job) = std::env::var(JOB) else { return };
    let job: Job = serde_json::from_str(&job).expect("the variable holds a job");
    let (input, target) = job.batch();
    // Sets the peak back to what is resident now.
    std::fs::write("/proc/self/clear_refs", "5").expect("the peak can be reset");
    let before = peak_bytes();
    let mut trainer = job.trainer();
    for _ in 0..STEPS {
        trainer.step(input.clone(), target.clone()).unwrap();
    }
    println!("{}", peak_bytes() - before);
    std::process::exit(0)
}

/// Without mapped files, since the first step pages in code.
fn peak_bytes() -> i64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("Linux reports on a process");
    let kilobytes = |field: &str| -> i64 {
        let line = status.lines().find_map(|line| line.strip_prefix(field)).expect("it reports the field");
        line.trim_end_matches("kB").trim().parse().expect("the field is a number")
    };
    1024 * (kilobytes("VmHWM:") - kilobytes("RssFile:"))
}

fn bytes_printed_by(command: &mut Command) -> f64 {
    let output = command.stderr(Stdio::inherit()).output().expect("the process starts");
    String::from_utf8_lossy(&output.stdout).trim().parse().expect("the process prints its bytes")
}
