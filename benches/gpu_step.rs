//! A training step on a GPU: its launches and reads, and its time beside PyTorch's. See `benches/gpu`.

mod common;

use backburn::{DefaultBackend as B, with_portable_kernels};
use common::{counter::count, peer::torch_variants, race, training::Job};

/// The launches of the forward initialisation and of the rest, and the reads of a whole step.
fn counts(job: &Job, stacking: bool) -> [usize; 3] {
    let (mut trainer, (input, target)) = (job.trainer(), job.batch());
    trainer.set_stacking(Some(stacking));
    // Burn's fusion settles on its plans in the first steps.
    (0..3).for_each(|_| drop(trainer.step(input.clone(), target.clone()).unwrap()));
    let [_, reads] = count::<B, _>(|| trainer.step(input.clone(), target.clone()).unwrap());
    let [forward, _] = count::<B, _>(|| {
        trainer
            .reset(..)
            .and_then(|()| trainer.clamp_input(input))
            .and_then(|()| trainer.clamp_target(target))
            .unwrap();
        trainer.initialize(..).unwrap();
    });
    [forward, count::<B, _>(|| trainer.learn().unwrap())[0], reads]
}

fn launches() {
    if !cfg!(feature = "wgpu") || cfg!(any(feature = "cuda", feature = "rocm")) {
        return println!("\nlaunches are counted on wgpu alone");
    }
    println!("\ngated, layers of 32, batch 32, T = 1: launches in the initialisation + in the rest, and reads");
    for depth in [4, 32, 128] {
        let job = Job { batch: 32, ..Job::gated(&vec![32; depth]) };
        let portable = [false, true].map(|stacking| with_portable_kernels(|| counts(&job, stacking)));
        let [single, stacked, tuned] = [portable[0], portable[1], counts(&job, true)]
            .map(|[forward, rest, reads]| format!("{forward} + {rest}, {reads}"));
        println!("  {depth:>3} hidden layers   portable {single:<18} portable, stacked {stacked:<16} tuned {tuned}");
    }
}

fn speed() {
    let beside = |job: &Job, name: &str, module: &str| {
        let mut json = job.json();
        json["device"] = std::env::var("BACKBURN_TORCH_DEVICE").unwrap_or("cuda".into()).into();
        torch_variants(name, &json, module)
    };
    for hidden in [&[512; 2][..], &[256; 4], &[256; 16], &[256; 64]] {
        let job = Job { batch: 256, ..Job::gated(hidden) };
        let mut contenders = vec![job.ours("backburn"), job.stepping("backburn, portable", job.trainer(), true)];
        contenders.extend(beside(&job, "the same rule in PyTorch", "torch_dkp"));
        contenders.extend(beside(&job, "PyTorch backprop", "torch_backprop"));
        race(&format!("gated, {} hidden layers of {}, batch 256, T = 1", hidden.len(), hidden[0]), contenders);
    }
}

fn main() {
    common::run(&[("launches", launches), ("speed", speed)]);
}
