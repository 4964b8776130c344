//! The time of a training step, beside Deepity, PyTorch and PCX. Run it by `benches/run step`.

mod common;

use backburn::pc::DirectFeedback;
use common::{
    peer::{peer, torch_variants},
    race,
    training::Job,
};
use serde_json::json;

fn plain() {
    let job = Job::plain();
    let mut contenders = vec![job.ours("backburn"), peer("Deepity", &job.json(), json!({"peer": "deepity"}), &[])];
    contenders.push(peer(
        "Deepity, bound threads",
        &job.json(),
        json!({"peer": "deepity"}),
        &[("OMP_PROC_BIND", "true")],
    ));
    contenders.extend(torch_variants("PyTorch backprop", &job.json(), "torch_backprop"));
    race("plain, 784-512-10, sigmoid, Adam, batch 250, T = 2", contenders);
}

fn gated() {
    for (title, hidden) in [("784-512-512-10", &[512; 2][..]), ("8 hidden layers of 128", &[128; 8])] {
        let job = Job::gated(hidden);
        let mut contenders = vec![job.ours("backburn")];
        contenders.extend(torch_variants("the same rule in PyTorch", &job.json(), "torch_dkp"));
        race(&format!("gated, {title}, batch 128, T = 1"), contenders);
    }
}

fn primed() {
    for (title, hidden) in [("784-512-512-10", &[512; 2][..]), ("8 hidden layers of 128", &[128; 8])] {
        let job = Job::primed(hidden);
        let mut contenders = vec![job.ours("backburn")];
        contenders.extend(torch_variants("PyTorch backprop", &job.json(), "torch_backprop"));
        race(&format!("primed, {title}, batch 128, T = 1"), contenders);
    }
}

fn phases() {
    for (title, job) in [
        ("primed, 784-512-512-10", Job::primed(&[512; 2])),
        ("primed, 8 hidden layers of 128", Job::primed(&[128; 8])),
        ("gated, 8 hidden layers of 128", Job::gated(&[128; 8])),
        ("gated, 32 hidden layers of 32, batch 32", Job { batch: 32, ..Job::gated(&[32; 32]) }),
    ] {
        race(title, vec![job.ours("step"), job.by_hand("its phases, called by hand")]);
    }
}

fn none() {
    let job = Job { direct: DirectFeedback::None, steps: 8, ..Job::gated(&[128; 3]) };
    let pcx = |name: &str, environment: &[(&str, &str)]| peer(name, &job.json(), json!({"peer": "pcx"}), environment);
    let older_runtime = [("XLA_FLAGS", "--xla_cpu_use_thunk_runtime=false")];
    race(
        "none, 784-128-128-128-10, batch 128, T = 8",
        vec![job.ours("backburn"), pcx("PCX", &[]), pcx("PCX, XLA's older runtime", &older_runtime)],
    );
}

fn convolution() {
    let job = Job { sizes: vec![1568, 128, 10], convolutions: vec![16, 32], batch: 64, ..Job::gated(&[]) };
    let mut contenders = vec![job.ours("backburn")];
    for (layout, channels_last) in [("channels first", false), ("channels last", true)] {
        let mut json = job.json();
        json["channels_last"] = channels_last.into();
        contenders.extend(torch_variants(&format!("PyTorch, {layout}"), &json, "torch_dkp"));
    }
    race("gated, convolutions of 16 and 32 channels, then 1568-128-10, batch 64, T = 1", contenders);
}

fn main() {
    common::run(&[
        ("plain", plain),
        ("gated", gated),
        ("primed", primed),
        ("phases", phases),
        ("none", none),
        ("convolution", convolution),
    ]);
}
