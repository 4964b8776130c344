//! The peak memory and the time of a step under cuts, beside PyTorch's backprop with and without checkpointing. Run it by
//! `benches/run memory`, on Linux.

mod common;

use backburn::pc::Cuts;
use common::{
    Pace, memory,
    peer::peer,
    race_at,
    training::{Job, Model},
};
use serde_json::json;

const WIDTH: usize = 16;

fn name(job: &Job) -> String {
    let which = if job.cuts.is_some() { "" } else { "preset, " };
    let cuts = match job.cuts {
        Some(Cuts::All) => "all cuts".into(),
        _ => format!("cuts {:?}", job.network().cuts()),
    };
    format!("{which}{cuts}, T = {}", job.steps)
}

/// Compares these jobs on one model with PyTorch's backprop, and with checkpointing at whichever of these numbers of
/// segments takes the least memory.
fn compare(title: &str, jobs: &[Job], segments: &[usize]) {
    if !cfg!(target_os = "linux") {
        return println!("peak memory is measured on Linux alone");
    }
    let checkpointed: Vec<(usize, f64)> =
        segments.iter().map(|&count| (count, memory::torch(&jobs[0], count))).collect();
    let best = checkpointed.iter().min_by(|a, b| a.1.total_cmp(&b.1)).map(|&(count, _)| count);
    let torch_name = |segments: usize| match segments {
        0 => "PyTorch backprop".into(),
        _ => format!("PyTorch checkpointing, {segments} segments"),
    };
    let torch = |segments: usize| {
        peer(&torch_name(segments), &jobs[0].json(), json!({"peer": "torch_backprop", "segments": segments}), &[])
    };
    let contenders = [0].into_iter().chain(best).map(torch).chain(jobs.iter().map(|job| job.ours(&name(job))));
    race_at(Pace::BRIEF, &format!("{title} of width {WIDTH}, 3 x 32 x 32, batch 128"), contenders.collect());

    let theirs = [(0, memory::torch(&jobs[0], 0))].into_iter().chain(checkpointed);
    let theirs = theirs.map(|(segments, bytes)| (torch_name(segments), bytes));
    memory::print(&theirs.chain(jobs.iter().map(|job| (name(job), memory::ours(job)))).collect::<Vec<_>>());
}

fn resnet18() {
    compare("ResNet-18", &[Job::images(Model::Resnet18, WIDTH)], &[3, 4, 6, 10]);
}

fn cuts() {
    let preset = Job::images(Model::Resnet18, WIDTH);
    compare("ResNet-18", &[1.into(), 2.into(), 3.into(), Cuts::All].map(|cuts| preset.with_cuts(cuts)), &[]);
}

fn resnet56() {
    compare("ResNet-56", &[Job::images(Model::Resnet56, WIDTH)], &[5, 7, 9, 14]);
}

fn main() {
    common::run(&[("resnet18", resnet18), ("cuts", cuts), ("resnet56", resnet56)]);
}
