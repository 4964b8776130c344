//! Every executor on optimised random programs, against the plain list of their operations.

use std::{panic::catch_unwind, sync::Arc};

use burn::{prelude::*, tensor::DType};

use super::{
    generator::{Example, Reference, SCALARS, Step},
    planning::Planned,
};
use crate::compute::{
    Adam, Arena, Buffer, Chain, Descent, Frame, Operation, Program, RandomKey, Scalar, Shape, Slot, Stage, Term,
    runner::Alone, to_f64s, verify::Declarations,
};

const SCALAR_VALUES: [f64; SCALARS as usize] = [0.8, -1.1];
pub const SGD: Descent = Descent { rate: 0.3, penalty: 0.05, keep: 0.9, adam: None };
pub const ADAM: Descent =
    Descent { adam: Some(Adam { beta_1: 0.8, beta_2: 0.9, epsilon: 1e-3, root_correction: 1.3 }), ..SGD };
const KEY: RandomKey = RandomKey { seed: 5, step: 2, first_row: 3, normals: 1, hashes_noise: true };

/// The largest error, over the largest value of a slot or 1. On CUDA, Burn's products and convolutions round to TF32.
const TOLERANCE: f64 = if cfg!(feature = "cuda") { 3e-2 } else { 2e-4 };

/// Writes an example's given values, each to the slot that `place` names.
fn write_given<B: Backend>(arena: &mut Arena<B>, example: &Example, place: impl Fn(Slot) -> Slot) {
    for (number, variable) in (0..).map(Slot).zip(&example.variables) {
        if let Some(values) = &variable.given {
            let [rows, columns] = variable.shape.dims(example.batch);
            let data = TensorData::new(values.clone(), [rows, columns]);
            arena.write(place(number), Tensor::from_data(data, (&Default::default(), DType::F32)));
        }
    }
}

pub fn read<B: Backend>(arena: &Arena<B>, slot: Slot) -> Vec<f64> {
    let mut out = Buffer::default();
    arena.read(slot, &mut out);
    to_f64s(out.into_tensor())
}

/// Runs each step as a stage of its own on the portable kernels, with no draft, no pass and no scratch.
fn run_unoptimised(example: &Example) -> Arena<Reference> {
    let shapes: Vec<Shape> = example.variables.iter().map(|variable| variable.shape).collect();
    let stage = |step: &Step| {
        let operation = match *step {
            Step::Run(ref operation) => operation.clone(),
            Step::Share { out, source } => {
                Operation::Sum { out, terms: vec![Term { scale: Scalar::ONE, slot: source, gate: None }] }
            }
        };
        let shape = shapes[operation.last_output().unwrap().index()];
        Stage { chains: vec![Chain { operations: vec![operation], shape, private: Vec::new() }], by_rows: false }
    };
    let declared = Declarations {
        shapes: &shapes,
        is_scratch: &|_| false,
        is_overlaid: &|_| false,
        scalars: SCALAR_VALUES.len(),
        descents: 2,
    };
    let program = Program::verify(example.plans.iter().flatten().map(stage).collect(), &declared).unwrap();

    let mut arena = Arena::tracking(&Default::default(), DType::F32);
    write_given(&mut arena, example, |number| number);
    let frame =
        Frame { scalars: &SCALAR_VALUES, descents: &[SGD, ADAM], draw: KEY, ..Frame::bare(&shapes, example.batch) };
    arena.run(&Arc::new(program), &frame, &Alone).unwrap();
    arena
}

/// Runs the planned example in each kind of arena of a backend, and compares every variable that lasts.
fn compare<B: Backend>(seed: u64, example: &Example, planned: &Planned, expected: &Arena<Reference>) {
    let device = &Default::default();
    let arenas = [
        ("the backend's executor", Arena::<B>::new(device, DType::F32)),
        ("the eager executor on tuned kernels", Arena::borrowing(device, DType::F32)),
        ("the eager executor on portable kernels", Arena::tracking(device, DType::F32)),
    ];
    for (executor, mut arena) in arenas {
        write_given(&mut arena, example, |number| planned.named[&number]);
        for plan in &planned.plans {
            let descents: Vec<Descent> = plan.updates.iter().map(|&number| [SGD, ADAM][number]).collect();
            let bare = Frame::bare(planned.slots.shapes(), example.batch);
            let frame = Frame { scalars: &SCALAR_VALUES, descents: &descents, draw: KEY, ..bare };
            arena.run(&plan.program, &frame, &Alone).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        }
        for number in (0..example.variables.len() as u32).map(Slot) {
            let Some(&slot) = planned.named.get(&number) else { continue };
            let expected = read(expected, number);
            let found = if planned.facts.is_zero(slot) {
                vec![0.0; expected.len()]
            } else {
                read(&arena, planned.facts.holder(slot))
            };
            assert_eq!(found.len(), expected.len(), "seed {seed}, {executor}, {number}");
            let size = expected.iter().fold(1.0, |size: f64, value| size.max(value.abs()));
            for (found, expected) in found.into_iter().zip(expected) {
                assert!(
                    expected.is_finite() && (found - expected).abs() <= TOLERANCE * size,
                    "seed {seed}, {executor}, {number}: {found} is not {expected}"
                );
            }
        }
    }
}

#[test]
fn all_executors_agree_with_the_unoptimised_operations() {
    // With three threads, stages are split unevenly, and in the same way on every machine.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    let agrees = |seed: u64| {
        let example = Example::new(seed);
        let expected = run_unoptimised(&example);
        // A process that runs alone averages nothing, so a distributed plan must give the same values.
        let planned = Planned::new(&example, seed.is_multiple_of(3), seed.is_multiple_of(2));
        compare::<crate::DefaultBackend>(seed, &example, &planned, &expected);
        #[cfg(all(feature = "flex", any(feature = "ndarray", feature = "_gpu")))]
        compare::<Reference>(seed, &example, &planned, &expected);
    };
    let seeds = 0..if cfg!(feature = "_gpu") { 24 } else { 200 };
    let failed: Vec<u64> = pool.install(|| seeds.filter(|&seed| catch_unwind(|| agrees(seed)).is_err()).collect());
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}
