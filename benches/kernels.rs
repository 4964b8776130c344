//! What the tuned kernels gain, how near they come to the machine's limit, and how they scale.

mod common;

use std::hint::black_box;

use backburn::pc::KppcLayerConfig;
use burn::{prelude::*, tensor::Distribution};
use common::{Contender, race, training::Job};
use peak_alloc::PeakAlloc;

type B = backburn::DefaultBackend;

#[global_allocator]
static ALLOCATOR: PeakAlloc = PeakAlloc;

fn portable() {
    for (title, job) in [
        ("plain, 784-512-10", Job::plain()),
        ("gated, 784-512-512-10", Job::gated(&[512; 2])),
        ("gated, 8 hidden layers of 128", Job::gated(&[128; 8])),
    ] {
        race(title, vec![job.ours("tuned kernels"), job.stepping("portable kernels", job.trainer(), true)]);
    }
}

fn by_gemm([rows, depth, columns]: [usize; 3]) -> Contender {
    let (left, right, mut out) =
        (vec![0.5f32; rows * depth], vec![0.25f32; depth * columns], vec![0f32; rows * columns]);
    Contender::self_timed(format!("the gemm crate, {rows} x {depth} x {columns}"), move |count| {
        let started = std::time::Instant::now();
        let (depth_step, column_step) = (depth as isize, columns as isize);
        rayon::scope(|_| {
            for _ in 0..count {
                // SAFETY: the three vectors have the sizes and row-major strides that are passed.
                unsafe {
                    gemm::gemm(
                        rows,
                        columns,
                        depth,
                        out.as_mut_ptr(),
                        1,
                        column_step,
                        false,
                        left.as_ptr(),
                        1,
                        depth_step,
                        right.as_ptr(),
                        1,
                        column_step,
                        0.0,
                        1.0,
                        false,
                        false,
                        false,
                        gemm::Parallelism::Rayon(0),
                    );
                }
            }
        });
        started.elapsed().as_secs_f64()
    })
}

fn by_forward([rows, depth, columns]: [usize; 3]) -> Contender {
    let layer = KppcLayerConfig::new(depth, columns).init::<B>(&Default::default()).unwrap();
    let input = Tensor::<B, 2>::random([rows, depth], Distribution::Default, &Default::default());
    Contender::self_timed(format!("a layer's forward, {rows} x {depth} x {columns}"), move |count| {
        let started = std::time::Instant::now();
        rayon::scope(|_| (0..count).for_each(|_| drop(black_box(layer.forward(input.clone())))));
        started.elapsed().as_secs_f64()
    })
}

fn products() {
    let shapes = [[1024; 3], [250, 784, 512], [128; 3], [250, 512, 10]];
    let mut contenders: Vec<Contender> =
        shapes.into_iter().flat_map(|shape| [by_forward(shape), by_gemm(shape)]).collect();
    let mut multiplications: Vec<usize> = shapes.iter().flat_map(|shape| [shape.iter().product(); 2]).collect();
    // Only the full-size products count: two for the plain rule; for the gated one four in the first
    // layer and six in each other hidden one; and half of that for the primed one.
    contenders.extend([
        Job::plain().ours("a plain step, 784-512-10"),
        Job::gated(&[512; 2]).ours("a gated step, 784-512-512-10"),
        Job::gated(&[128; 8]).ours("a gated step, 8 layers of 128"),
        Job::primed(&[512; 2]).ours("a primed step, 784-512-512-10"),
        Job::primed(&[128; 8]).ours("a primed step, 8 layers of 128"),
    ]);
    multiplications.extend([2 * 250 * 784 * 512, 128 * 512 * (4 * 784 + 6 * 512), 128 * 128 * (4 * 784 + 7 * 6 * 128)]);
    multiplications.extend([128 * 512 * (2 * 784 + 3 * 512), 128 * 128 * (2 * 784 + 7 * 3 * 128)]);

    let names: Vec<String> = contenders.iter().map(|contender| contender.name.clone()).collect();
    let rates: Vec<f64> = race("matrix products", contenders)
        .into_iter()
        .zip(multiplications)
        .map(|(seconds, count)| 2e-9 * count as f64 / seconds)
        .collect();
    let best = rates.iter().copied().fold(0.0, f64::max);
    names
        .iter()
        .zip(rates)
        .for_each(|(name, rate)| println!("  {name:<52}{rate:>7.0} GFLOP/s {:>4.0}% of the best", 100.0 * rate / best));
}

fn scaling() {
    let jobs = [
        ("8 layers of 128, batch 128", Job::gated(&[128; 8])),
        ("80 layers", Job::gated(&[128; 80])),
        ("batch 1280", Job { batch: 1280, ..Job::gated(&[128; 8]) }),
    ];
    race("gated, at ten times the depth and the batch", jobs.iter().map(|(name, job)| job.ours(name)).collect());
    for (name, job) in jobs {
        let before = ALLOCATOR.current_usage();
        ALLOCATOR.reset_peak_usage();
        let (mut trainer, (input, target)) = (job.trainer(), job.batch());
        (0..3).for_each(|_| drop(trainer.step(input.clone(), target.clone()).unwrap()));
        println!("  {name:<52}{:>10.1} MB at the peak", (ALLOCATOR.peak_usage() - before) as f64 / 1e6);
    }
}

fn main() {
    common::run(&[("portable", portable), ("products", products), ("scaling", scaling)]);
}
