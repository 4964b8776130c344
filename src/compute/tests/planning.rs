//! Planning random examples, and what the passes must achieve.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use super::generator::{Example, SCALARS, Step};
use crate::compute::{
    Granularity, Onto, Operation, Scalar, Shape, Slot, Transform,
    plan::{Draft, Facts, Name, Plan, Setting, Slots, Sum},
};

/// An example after it has gone through drafts.
pub struct Planned {
    pub slots: Slots,
    pub plans: Vec<Plan>,
    /// The facts that hold after the last plan.
    pub facts: Facts,
    /// The slot of each of the example's variables that is not temporary.
    pub named: HashMap<Slot, Slot>,
}

impl Planned {
    /// A plan that `recycles` has its temporaries overlaid, and a fence after every fifth step.
    pub fn new(example: &Example, is_distributed: bool, recycles: bool) -> Self {
        let variables = || (0..).map(Slot).zip(&example.variables);
        let mut slots = Slots::default();
        let named: HashMap<Slot, Slot> = variables()
            .filter(|(_, variable)| !variable.is_temporary)
            .map(|(number, variable)| (number, slots.named(Name("x", number.index()), variable.shape)))
            .collect();
        let mut facts = Facts::default();
        let mut plans = Vec::new();
        for steps in &example.plans {
            let mut draft = Draft::new(&mut slots, facts, is_distributed);
            for index in 0..SCALARS {
                draft.setting(Setting::InferenceRate(index as usize));
            }
            let mut places = named.clone();
            for (number, variable) in variables() {
                if variable.is_temporary {
                    places.insert(number, draft.temporary(Name("t", number.index()), variable.shape));
                } else if variable.given.is_some() && plans.is_empty() {
                    draft.given(named[&number]);
                }
            }
            for (index, step) in steps.iter().enumerate() {
                if recycles && index.is_multiple_of(5) {
                    draft.fence();
                }
                match step {
                    Step::Share { out, source } => draft.share(places[out], places[source]),
                    Step::Run(operation) => {
                        let mut operation = operation.clone();
                        operation.visit_mut(|slot, _| *slot = places[&*slot]);
                        append(&mut draft, operation);
                    }
                }
            }
            if recycles {
                draft.recycle(&named.values().copied().collect::<Vec<_>>());
            }
            let (plan, next_facts) = draft.finish();
            plans.push(plan);
            facts = next_facts;
        }
        Self { slots, plans, facts, named }
    }
}

/// Appends an operation as a rule would, so that the draft may leave it out.
fn append(draft: &mut Draft<'_>, operation: Operation) {
    match operation {
        Operation::Sum { out, terms } => {
            let terms = terms.iter().map(|term| term.scale * term.slot.gated(term.gate));
            draft.set(out, terms.fold(Sum::default(), |sum, term| sum + term));
        }
        Operation::Product { out, left, right, scale, onto } => draft.product(out, onto, scale, left, right),
        Operation::SumRows { out, source, scale } => draft.sum_rows(Some(out), scale, source),
        Operation::Activate { z, f, value, slope, change } => draft.activate(z, f, value, [slope, change]),
        Operation::Descend { parameter, gradient, moments, descent } => {
            draft.descend(descent as usize, parameter, gradient, moments)
        }
        Operation::Convolve { ref how, .. } if how.bias.is_none() => draft.linear(operation.clone(), &how.operands),
        Operation::Transform { how, inputs, outputs } => match *how {
            Transform::Shrink(_) | Transform::Spread(_) | Transform::Unpool(_) | Transform::Drop(_) => {
                draft.transform_error(*how, inputs[0], &inputs, &outputs)
            }
            _ => draft.transform(*how, &inputs, &outputs),
        },
        other => draft.push(other),
    }
}

/// Otherwise the tests on random examples could pass without trying the optimisations.
#[test]
fn random_examples_reach_every_optimisation() {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    for seed in 0..40 {
        let Planned { plans, facts, named, slots } = Planned::new(&Example::new(seed), true, seed.is_multiple_of(2));
        let stages = || plans.iter().flat_map(|plan| &plan.program.stages);
        let chains = || stages().flat_map(|stage| &stage.chains);
        let fused = |granularity: Granularity| {
            chains().filter(|chain| chain.operations.len() > 1 && chain.granularity() == granularity).count()
        };
        let scratch = || plans.iter().flat_map(|plan| &plan.program.written).filter(|&&slot| slots.is_scratch(slot));
        for (feature, count) in [
            ("stages by rows", stages().filter(|stage| stage.by_rows).count()),
            ("chains side by side", stages().filter(|stage| !stage.by_rows && stage.chains.len() > 1).count()),
            ("fused elementwise chains", fused(Granularity::Element)),
            ("fused products", fused(Granularity::Tile)),
            ("fused transforms", fused(Granularity::Sample)),
            ("private slots", chains().map(|chain| chain.private.len()).sum()),
            ("scratch slots", scratch().count()),
            ("overlaid slots", plans.iter().map(|plan| plan.program.overlaid.len()).sum()),
            ("averages", chains().filter(|chain| matches!(chain.head(), Operation::Average(_))).count()),
            ("unwritten zeros", named.values().filter(|&&slot| facts.is_zero(slot)).count()),
            ("copies that are put off", named.values().filter(|&&slot| facts.holder(slot) != slot).count()),
        ] {
            *counts.entry(feature).or_default() += count;
        }
    }
    assert!(counts.values().all(|&count| count >= 5), "{counts:?}");
}

/// Plans layers that each have a setting, read the same target, average a mean over the ranks and need scratch at once.
fn time_to_plan(depth: usize) -> Duration {
    let mut slots = Slots::default();
    let shape = Shape::batch(2);
    let target = slots.named(Name("y", 0), shape);
    let weight = slots.named(Name("W", 0), Shape::fixed([2, 2]));
    let total = slots.named(Name("Σ", 0), shape);
    let errors: Vec<Slot> = (0..depth).map(|layer| slots.named(Name("e", layer), shape)).collect();

    let start = Instant::now();
    let mut draft = Draft::new(&mut slots, Facts::default(), true);
    for (layer, &error) in errors.iter().enumerate() {
        let rate = draft.setting(Setting::InferenceRate(layer));
        let difference = draft.temporary(Name("δ", layer), shape);
        let mean = draft.temporary(Name("mean", layer), Shape::fixed([1, 2]));
        draft.set(difference, target - error);
        draft.sum_rows(Some(mean), Scalar::ONE, difference);
        draft.derive(error, &[target], |draft| draft.product(error, Onto::Row(mean), rate, difference, weight));
    }
    for &error in &errors {
        draft.set(total, total + error);
    }
    let (plan, _) = draft.finish();
    let time = start.elapsed();
    assert_eq!(plan.program.chains().map(|chain| chain.operations.len()).sum::<usize>(), 5 * depth);
    time
}

#[test]
fn planning_time_is_linear_in_the_depth() {
    // Linear time is the same for both, and quadratic time is 32 times as long for the deep plan. Both take long enough
    // to feel a busy machine alike, and the best of three leaves out pauses.
    let shallow = (0..3).map(|_| (0..32).map(|_| time_to_plan(500)).sum::<Duration>()).min().unwrap();
    let deep = (0..3).map(|_| time_to_plan(16_000)).min().unwrap();
    println!("32 plans of depth 500: {shallow:?}; one of depth 16,000: {deep:?}");
    assert!(deep < 4 * shallow, "one deep plan takes {deep:?}, and 32 shallow ones take {shallow:?}");
}
