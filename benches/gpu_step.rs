//! A training step on a GPU: its launches and reads, and its time beside PyTorch's. See `benches/gpu`.

mod common;

use backburn::{DefaultBackend as B, pc::DirectFeedback};
use common::{counter::count, peer::torch_variants, race, training::Job};

/// The launches and the reads of a whole step.
fn counts(job: &Job) -> [usize; 2] {
    let (mut trainer, (input, target)) = (job.trainer(), job.batch());
    // Burn's fusion settles on its plans in the first steps.
    (0..3).for_each(|_| drop(trainer.step(input.clone(), target.clone()).unwrap()));
    count::<B, _>(|| trainer.step(input, target).unwrap())
}

fn launches() {
    if !cfg!(feature = "wgpu") || cfg!(any(feature = "cuda", feature = "rocm")) {
        return println!("\nlaunches are counted on wgpu alone");
    }
    println!("\nlaunches and reads in a whole step at T = 1, with 64 inputs and batch 32");
    let mut most = 0;
    for (direct, depth) in [DirectFeedback::Primed, DirectFeedback::Gated]
        .into_iter()
        .flat_map(|direct| [4, 32, 128].map(|depth| (direct, depth)))
    {
        let job = |hidden: Vec<usize>, residual: bool| Job {
            sizes: [&[64], &hidden[..], &[10]].concat(),
            direct,
            residual,
            batch: 32,
            ..Job::gated(&[])
        };
        let unequal = [256, 24, 100, 57].into_iter().cycle().take(depth).collect();
        let found =
            [job(vec![32; depth], false), job(vec![32; depth], true), job(unequal, false)].map(|job| counts(&job));
        most = found.iter().fold(most, |most, [launches, _]| most.max(*launches));
        let [equal, residual, unequal] = found.map(|[launches, reads]| format!("{launches}, {reads}"));
        println!(
            "  {:<7}{depth:>4} hidden layers   of 32: {equal:<8} with skips: {residual:<8} of 24 to 256: {unequal}",
            direct.to_string()
        );
    }
    println!("most launches: {most}");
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
