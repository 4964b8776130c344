//! Faulty programs and faulty runs, which must be refused. Most are valid random programs with one mutation.

use std::sync::Arc;

use burn::{prelude::*, tensor::DType};

use super::{
    executors::{ADAM, SGD, read},
    generator::{self, Example},
    planning::Planned,
};
use crate::{
    DefaultBackend, Result,
    compute::{
        Arena, Chain, Convolution, ConvolutionPass, Frame, Granularity, Nonlinearity, NormPass, NormShape, Onto,
        Operation, PoolShape, Pooling, Program, Rows, Scalar, ScaledConvolution, Shape, Shrinking, Slot, Stage, Term,
        Transform, Window,
        plan::{Draft, Facts, Name, Setting, Slots},
        runner::Alone,
        verify::Declarations,
    },
};

/// All that the verifier takes, in a form that a test can change.
#[derive(Clone)]
struct Candidate {
    stages: Vec<Stage>,
    shapes: Vec<Shape>,
    scratch: Vec<Slot>,
    scalars: usize,
    descents: usize,
}

impl Candidate {
    /// One chain in the shape of its last output, on slots of these shapes.
    fn chain(shapes: &[Shape], operations: Vec<Operation>) -> Self {
        let shape = shapes[operations[operations.len() - 1].last_output().unwrap().index()];
        let stage = Stage { chains: vec![Chain { operations, shape, private: Vec::new() }], by_rows: false };
        Self { stages: vec![stage], shapes: shapes.into(), scratch: Vec::new(), scalars: 0, descents: 0 }
    }

    fn verify(self) -> Result<Program> {
        let Self { stages, shapes, scratch, scalars, descents } = self;
        let is_scratch = &|slot: Slot| scratch.contains(&slot);
        Program::verify(
            stages,
            &Declarations { shapes: &shapes, is_scratch, is_overlaid: &|_| false, scalars, descents },
        )
    }

    /// Asserts that a mutated copy is refused, with an error that contains one of these phrases.
    #[track_caller]
    fn assert_refused(&self, phrases: &[&str], mutate: impl FnOnce(&mut Self)) {
        let mut mutant = self.clone();
        mutate(&mut mutant);
        match mutant.verify() {
            Ok(program) => panic!("a program with the fault {phrases:?} was accepted: {program:?}"),
            Err(error) => assert!(phrases.iter().any(|phrase| error.to_string().contains(phrase)), "{error}"),
        }
    }

    /// Each chain, with the index of its stage and its index there.
    fn chains(&self) -> impl Iterator<Item = ([usize; 2], &Chain)> {
        let stages = self.stages.iter().enumerate();
        stages.flat_map(|(number, stage)| (0..).map(move |index| [number, index]).zip(&stage.chains))
    }

    /// Each operation, with the indices of its stage, its chain and itself.
    fn operations(&self) -> impl Iterator<Item = ([usize; 3], &Operation)> {
        self.chains().flat_map(|([stage, chain], contents)| {
            (0..).map(move |index| [stage, chain, index]).zip(&contents.operations)
        })
    }

    /// Replaces the operand with this index in the operation's accesses.
    fn replace(&mut self, [stage, chain, operation]: [usize; 3], operand: usize, replacement: Slot) {
        let mut index = 0;
        self.stages[stage].chains[chain].operations[operation].visit_mut(|slot, _| {
            if index == operand {
                *slot = replacement;
            }
            index += 1;
        });
    }
}

/// Calls `mutate` on the plans of random examples. It returns how many mutants it has tried.
fn for_random_programs(mutate: impl Fn(&Candidate) -> usize) {
    let mut mutants = 0;
    for seed in 0..32 {
        let Planned { slots, plans, .. } = Planned::new(&Example::new(seed), seed.is_multiple_of(3), false);
        for plan in plans {
            let candidate = Candidate {
                stages: plan.program.stages.clone(),
                shapes: slots.shapes().into(),
                scratch: (0..slots.shapes().len() as u32).map(Slot).filter(|&slot| slots.is_scratch(slot)).collect(),
                scalars: plan.settings.len(),
                descents: plan.updates.len(),
            };
            candidate.clone().verify().unwrap();
            mutants += mutate(&candidate);
        }
    }
    assert!(mutants >= 20, "only {mutants} mutants were tried");
}

#[test]
fn any_operand_of_another_shape_is_refused() {
    for_random_programs(|candidate| {
        let mut mutants = 0;
        for (position, operation) in candidate.operations() {
            for (operand, (slot, access)) in operation.accesses().into_iter().enumerate() {
                // These take operands of many shapes.
                let is_free = match operation {
                    Operation::Call { .. } | Operation::Average(_) => true,
                    Operation::Sum { terms, .. } => terms.is_empty(),
                    Operation::SumRows { .. } => access.reads(),
                    _ => false,
                };
                if is_free {
                    continue;
                }
                let shape = candidate.shapes[slot.index()];
                let wider = Shape { columns: shape.columns + 1009, ..shape };
                for wrong in [wider, Shape { rows: Rows::Fixed(1013), ..shape }] {
                    candidate.assert_refused(&["shape", "width"], |mutant| {
                        mutant.replace(position, operand, Slot(mutant.shapes.len() as u32));
                        mutant.shapes.push(wrong);
                    });
                    mutants += 1;
                }
            }
        }
        mutants
    });
}

#[test]
fn indices_out_of_range_are_refused() {
    for_random_programs(|candidate| {
        let mut mutants = 0;
        for (position, operation) in candidate.operations() {
            let missing = Slot(candidate.shapes.len() as u32);
            candidate.assert_refused(&["there is no slot"], |mutant| mutant.replace(position, 0, missing));
            let scale = match *operation {
                Operation::Product { scale, .. } | Operation::SumRows { scale, .. } => scale,
                Operation::Convolve { ref how, .. } => how.scale,
                Operation::Sum { ref terms, .. } => terms.last().map_or(Scalar::ONE, |term| term.scale),
                Operation::Descend { descent, .. } => {
                    candidate.assert_refused(&["there is no descent"], |mutant| mutant.descents = descent as usize);
                    continue;
                }
                _ => continue,
            };
            if let Some(index) = scale.variable {
                candidate.assert_refused(&["there is no scalar"], |mutant| mutant.scalars = index as usize);
                mutants += 1;
            }
        }
        mutants
    });
}

#[test]
fn an_output_that_aliases_another_operand_is_refused() {
    for_random_programs(|candidate| {
        let mut mutants = 0;
        for (position, operation) in candidate.operations().filter(|(_, found)| !matches!(found, Operation::Sum { .. }))
        {
            let output = operation.last_output().unwrap();
            for operand in 0..operation.accesses().len() - 1 {
                candidate.assert_refused(&["aliases"], |mutant| mutant.replace(position, operand, output));
                mutants += 1;
            }
        }
        mutants
    });
}

#[test]
fn a_chain_that_is_not_of_one_shape_is_refused() {
    for_random_programs(|candidate| {
        for ([stage, index], chain) in candidate.chains() {
            candidate.assert_refused(&["shape"], |mutant| mutant.stages[stage].chains[index].shape.columns += 1);
            candidate.assert_refused(&["shape", "cannot be fused"], |mutant| {
                let out = Slot(mutant.shapes.len() as u32);
                mutant.shapes.push(Shape { columns: chain.shape.columns + 1, ..chain.shape });
                mutant.stages[stage].chains[index].operations.push(Operation::Sum { out, terms: Vec::new() });
            });
            if !matches!(chain.granularity(), Granularity::Element | Granularity::Sample) {
                candidate.assert_refused(&["cannot be fused"], |mutant| {
                    mutant.stages[stage].chains[index].operations.push(chain.head().clone());
                });
            }
        }
        candidate.chains().count()
    });
}

#[test]
fn dependent_chains_in_one_stage_are_refused() {
    for_random_programs(|candidate| {
        let mut mutants = 0;
        for (index, stage) in candidate.stages.iter().enumerate() {
            // Convolutions wait for one another even if they are independent. Other chains wait only if they must.
            if stage.chains.iter().any(|chain| matches!(chain.head(), Operation::Convolve { .. })) {
                continue;
            }
            if stage.by_rows {
                candidate.assert_refused(&["at the same time"], |mutant| mutant.stages[index].by_rows = false);
            } else if candidate.stages.get(index + 1).is_some_and(|next| !next.by_rows) {
                candidate.assert_refused(&["at the same time"], |mutant| {
                    let next = mutant.stages.remove(index + 1);
                    mutant.stages[index].chains.extend(next.chains);
                });
                mutants += 1;
            }
        }
        mutants
    });
}

#[test]
fn a_stage_by_rows_that_mixes_samples_is_refused() {
    for_random_programs(|candidate| {
        let mixes = |chain: &Chain| {
            chain.shape.rows != Rows::Batch || matches!(chain.granularity(), Granularity::Sample | Granularity::Whole)
        };
        let mut mutants = 0;
        for ([stage, _], _) in candidate.chains().filter(|(_, chain)| mixes(chain)) {
            candidate.assert_refused(&["runs by rows"], |mutant| mutant.stages[stage].by_rows = true);
            mutants += 1;
        }
        mutants
    });
}

#[test]
fn a_private_slot_that_is_needed_outside_its_chain_is_refused() {
    for_random_programs(|candidate| {
        let mut mutants = 0;
        for ([stage, index], chain) in candidate.chains() {
            // An output that the plan has not made private is a named slot, or is used by another chain.
            let output = chain.head().last_output().unwrap();
            if !chain.private.contains(&output) {
                candidate
                    .assert_refused(&["private"], |mutant| mutant.stages[stage].chains[index].private.push(output));
            }
            for &slot in &chain.private {
                candidate.assert_refused(&["private to another chain"], |mutant| {
                    let shape = mutant.shapes[slot.index()];
                    let operations = vec![copy(Slot(mutant.shapes.len() as u32), slot)];
                    mutant.shapes.push(shape);
                    let chains = vec![Chain { operations, shape, private: Vec::new() }];
                    mutant.stages.insert(stage + 1, Stage { chains, by_rows: false });
                });
                mutants += 1;
            }
        }
        mutants
    });
}

fn copy(out: Slot, slot: Slot) -> Operation {
    Operation::Sum { out, terms: vec![Term { scale: Scalar::ONE, slot, gate: None }] }
}

#[test]
fn hazards_within_a_chain_are_refused() {
    let [x, weight, y] = [0, 1, 2].map(Slot);
    let shapes = [Shape::batch(4), Shape::fixed([4, 4]), Shape::batch(4)];
    let product =
        Operation::Product { out: y, left: x.into(), right: weight.into(), scale: Scalar::ONE, onto: Onto::Zero };
    let valid = Candidate::chain(&shapes, vec![product]);
    valid.clone().verify().unwrap();

    valid.assert_refused(&["other blocks"], |mutant| mutant.stages[0].chains[0].operations.push(copy(x, y)));
    valid.assert_refused(&["read before it is written"], |mutant| mutant.scratch.push(x));
    valid.assert_refused(&["read before it is written"], |mutant| {
        mutant.scratch.push(x);
        mutant.stages[0].chains[0].private.push(x);
    });
    valid.assert_refused(&["does not write it"], |mutant| {
        mutant.shapes.push(Shape::batch(4));
        mutant.scratch.push(Slot(3));
        mutant.stages[0].chains[0].private.push(Slot(3));
    });
    valid.assert_refused(&["no operation"], |mutant| mutant.stages[0].chains[0].operations.clear());
    valid.assert_refused(&["at least 1"], |mutant| mutant.shapes[0].columns = 0);
}

#[test]
fn operations_that_no_kernel_computes_are_refused() {
    let [a, b, c] = [0, 1, 2].map(Slot);
    let transform = |how: Transform| Operation::Transform { how: how.into(), inputs: vec![a], outputs: vec![c] };
    let convolve = |pass: ConvolutionPass, shape: Convolution, bias: Option<Slot>| {
        let how = Box::new(ScaledConvolution { pass, shape, operands: [a, b], scale: Scalar::ONE, bias });
        Operation::Convolve { out: c, how }
    };
    let pool = |pooling: Pooling| transform(Transform::Pool(PoolShape { channels: 1, image: [4, 4], pooling }));
    let convolution = Convolution::new([1, 4, 4], 2, 3);
    let norm = NormShape { channels: 4, pixels: 4, groups: 3, epsilon: 0.1 };
    let grid = Shrinking { channels: 1, image: [4, 4], grid: [8, 2], sums: false };
    let faults = [
        (
            "its slope too",
            Operation::Activate { z: a, f: Nonlinearity::IDENTITY, value: b, slope: None, change: Some(c) },
        ),
        ("a row for each sample", Operation::Average(vec![c])),
        ("a divisor of 16", Operation::SumRows { out: Slot(3), source: a, scale: Scalar::ONE }),
        ("pooling", convolve(ConvolutionPass::Forward, convolution.with_max_pool(2), None)),
        ("the stride", convolve(ConvolutionPass::Forward, convolution.with_stride(0), None)),
        ("cannot take a bias", convolve(ConvolutionPass::WeightGradient, convolution, Some(Slot(3)))),
        ("1 inputs and 1 outputs", pool(Pooling::Max(Window::new([2; 2], [2; 2], [0; 2])))),
        ("within its image", pool(Pooling::Average(Window::new([5; 2], [1; 2], [0; 2])))),
        ("the number of groups", transform(Transform::Norm(norm, NormPass::Measure))),
        ("no larger than the image", transform(Transform::Shrink(grid))),
    ];
    let shapes = [Shape::batch(16), Shape::batch(16), Shape::batch(16), Shape::fixed([1, 3])];
    for (phrase, operation) in faults {
        Candidate::chain(&shapes, vec![operation]).assert_refused(&[phrase], |_| {});
    }
}

#[test]
#[should_panic(expected = "the shape of slot 0, a term of a sum, is [batch, 2], but must be [batch, 3]")]
fn a_draft_with_a_wrong_shape_gives_no_plan() {
    let mut slots = Slots::default();
    let [narrow, wide] = [2, 3].map(|columns| slots.named(Name("x", columns), Shape::batch(columns)));
    let mut draft = Draft::new(&mut slots, Facts::default(), false);
    draft.set(wide, narrow);
    draft.finish();
}

/// Burn 0.21's fusion panics on a reduction of `Tensor::ones`.
fn ones(dims: [usize; 2]) -> Tensor<DefaultBackend, 2> {
    Tensor::from_data(TensorData::ones::<f32, _>(dims), (&Default::default(), DType::F32))
}

fn arenas() -> [Arena<DefaultBackend>; 2] {
    [Arena::new, Arena::borrowing].map(|new| new(&Default::default(), DType::F32))
}

#[test]
fn a_run_that_differs_from_what_was_verified_is_refused() {
    let mut slots = Slots::default();
    let x = slots.named(Name("x", 0), Shape::batch(3));
    let bias = slots.named(Name("b", 0), Shape::fixed([1, 3]));
    let mut draft = Draft::new(&mut slots, Facts::default(), false);
    let gradient = draft.temporary(Name("∇b", 0), Shape::fixed([1, 3]));
    let mean = draft.setting(Setting::Mean);
    draft.sum_rows(Some(gradient), mean, x);
    draft.descend(0, bias, gradient, None);
    let program = draft.finish().0.program;
    let frame = Frame { scalars: &[0.5], descents: &[SGD], ..Frame::bare(slots.shapes(), 2) };

    for mut arena in arenas() {
        let refuses = |arena: &mut Arena<DefaultBackend>, frame: &Frame<'_>, phrase: &str| {
            let error = arena.run(&program, frame, &Alone).unwrap_err().to_string();
            assert!(error.contains(phrase), "{error}");
        };
        arena.write(bias, ones([1, 3]));
        refuses(&mut arena, &frame, "slot 0, which has no value");
        arena.write(x, ones([3, 2]));
        refuses(&mut arena, &frame, "has shape [3, 2], but [2, 3] is needed");
        arena.write(x, ones([2, 3]));
        refuses(&mut arena, &Frame { batch: 1, ..frame }, "has shape [2, 3], but [1, 3] is needed");
        // The third slot is the private one.
        for slot in 0..3 {
            let mut shapes = frame.shapes.to_vec();
            shapes[slot].columns += 1;
            refuses(&mut arena, &Frame { shapes: &shapes, ..frame }, &format!("the frame's shape of slot {slot}"));
        }
        refuses(&mut arena, &Frame { shapes: &frame.shapes[..2], ..frame }, "missing");
        refuses(&mut arena, &Frame { scalars: &[], ..frame }, "scalars");
        refuses(&mut arena, &Frame { descents: &[], ..frame }, "there is no descent 0");
        refuses(&mut arena, &Frame { descents: &[ADAM], ..frame }, "is Adam, but must be SGD");

        // None of those has changed the bias, so one run gives `keep − rate · (1 + penalty)`.
        arena.run(&program, &frame, &Alone).unwrap();
        assert!(read(&arena, bias).iter().all(|value| (value - (0.9 - 0.3 * 1.05)).abs() < 1e-6));
    }
}

#[test]
fn a_call_that_returns_a_wrong_shape_is_an_error() {
    let shapes = [Shape::batch(3), Shape::batch(4)];
    let (inputs, outputs) = (vec![Slot(0); 2], vec![Some(Slot(1))]);
    let call = Operation::Call { callee: generator::callee(), stream: 0, inputs, outputs };
    let program = Arc::new(Candidate::chain(&shapes, vec![call]).verify().unwrap());
    for mut arena in arenas() {
        arena.write(Slot(0), ones([2, 3]));
        let error = arena.run(&program, &Frame::bare(&shapes, 2), &Alone).unwrap_err().to_string();
        assert!(error.contains("has shape [2, 3], but [2, 4] is needed"), "{error}");
    }
}
