//! The time of a training step, beside Deepity, PyTorch and PCX. Run it by `benches/run step`.

mod common;

use backburn::pc::{Cuts, DirectFeedback};
use common::{
    Pace, memory,
    peer::{pcx_variants, peer, torch_variants},
    race, race_at,
    training::{Job, Model},
};
use serde_json::json;

/// That of standard predictive coding with cross-entropy, in PCX's own settings for VGG-5 on CIFAR-10.
const PCX_STEPS: usize = 8;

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
        let mut contenders = vec![job.ours("backburn"), job.swept("sweep: backprop on the same kernels")];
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
    let mut contenders = vec![job.ours("backburn")];
    contenders.extend(pcx_variants("PCX", &job.json()));
    race("none, 784-128-128-128-10, batch 128, T = 8", contenders);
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

fn images(name: &str, model: Model, width: usize) {
    let job = Job::images(model, width);
    let mut contenders = vec![job.ours("backburn")];
    if model == Model::Separable {
        contenders.push(job.with_cuts(Cuts::Count(2)).ours("with 2 cuts"));
    }
    contenders.extend(torch_variants("PyTorch backprop", &job.json(), "torch_backprop"));
    if model == Model::Vgg5 {
        let standard = Job { direct: DirectFeedback::None, steps: PCX_STEPS, ..job.clone() };
        contenders.extend(pcx_variants(&format!("PCX, no batch norm, T = {PCX_STEPS}"), &standard.json()));
    }
    let title = format!("primed, {name} of width {width}, 3 x 32 x 32, batch 128, T = {}", job.steps);
    race_at(Pace::BRIEF, &title, contenders);
    memory::compare(&job);
}

fn main() {
    common::run(&[
        ("plain", plain),
        ("gated", gated),
        ("primed", primed),
        ("phases", phases),
        ("none", none),
        ("convolution", convolution),
        ("vgg", || images("VGG-5", Model::Vgg5, 32)),
        ("resnet", || images("ResNet-18", Model::Resnet18, 16)),
        ("separable", || images("MobileNet", Model::Separable, 32)),
    ]);
}
