//! Whole runs: Burn's optimisers and recorders, and memory.

use burn::{
    grad_clipping::GradientClippingConfig,
    optim::{GradientsAccumulator, Optimizer, SgdConfig},
    record::{CompactRecorder, DefaultRecorder},
};

use super::{common::assert_close, *};

#[test]
fn gradients_can_be_accumulated_and_clipped() {
    let _turn = turn();
    let (model, rule, mut accumulator) = (chain(&[3, 4, 4, 3]), primed(1), GradientsAccumulator::new());
    let mut expected = weights(&model);
    let parts = [0, 1].map(|_| {
        let gradients = rule.gradients(&model, run_chain, cross_entropy).unwrap().gradients;
        let part: Vec<f64> = contents(&model, &gradients).1.into_iter().flatten().flatten().collect();
        accumulator.accumulate(&model, gradients);
        part
    });
    (0..expected.len()).for_each(|at| expected[at] -= (parts[0][at] + parts[1][at]).clamp(-0.05, 0.05));
    let mut optimizer = SgdConfig::new().with_gradient_clipping(Some(GradientClippingConfig::Value(0.05))).init();
    assert_close(&weights(&optimizer.step(1.0, model, accumulator.grads())), &expected, 1e-6, "weights");
}

/// Its weights are the same on every machine.
fn fixed_chain() -> Chain {
    let layer = |(from, to): (usize, usize)| Linear { weight: Param::from_tensor(uniform([from, to], 0)), bias: None };
    [(3, 4), (4, 5), (5, 3)].map(layer).into()
}

fn train(rule: &MarkedRule<A>, mut model: Chain, steps: usize) -> Chain {
    for _ in 0..steps {
        rule.step(&mut model, &mut SgdConfig::new().init(), 0.1, run_chain, cross_entropy).unwrap();
    }
    model
}

#[test]
fn a_saved_rule_resumes_exactly_even_from_a_compact_recorder() {
    let _turn = turn();
    let (rule, folder) = (primed(1), tempfile::tempdir().unwrap());
    let halfway = train(&rule, fixed_chain(), 3);
    rule.clone().save_file(folder.path().join("rule"), &CompactRecorder::new()).unwrap();
    let loaded = primed(1).load_file(folder.path().join("rule"), &CompactRecorder::new(), &Default::default()).unwrap();
    let [whole, resumed, afresh] = [&rule, &loaded, &primed(1)].map(|rule| weights(&train(rule, halfway.clone(), 3)));
    assert!(resumed == whole && afresh != whole);
    assert_eq!(loaded.steps_taken(), 6);
}

#[test]
fn a_stored_record_resumes() {
    let _turn = turn();
    let (rule, path) = (primed(1), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/marks/rule-1"));
    let halfway = train(&rule, fixed_chain(), 3);
    let stored = primed(1).load_file(path, &DefaultRecorder::new(), &Default::default()).unwrap();
    let [whole, resumed] = [&rule, &stored].map(|rule| weights(&train(rule, halfway.clone(), 3)));
    assert_close(&resumed, &whole, 1e-5, "weights");
}

#[test]
fn memory_is_flat() {
    let _turn = turn();
    let settling = InferenceConfig::new().with_steps(3).with_tolerance(Some(1.0));
    for (config, steps) in [
        (config(DirectFeedback::Primed, 0), 4000),
        (config(DirectFeedback::Primed, 1), 4000),
        (config(DirectFeedback::Gated, 1), 1000),
        (config(DirectFeedback::None, 0).with_inference(settling), 1000),
    ] {
        let rule = config.init().unwrap();
        let model = train(&rule, chain(&[2, 2, 2]), 100);
        let early = ALLOCATOR.current_usage();
        let _model = train(&rule, model, steps);
        let growth = ALLOCATOR.current_usage().saturating_sub(early);
        assert!(growth < 20_000, "{config} grew by {growth} bytes");
    }
}

#[test]
fn without_settling_each_block_has_learned_before_the_next_runs() {
    let _turn = turn();
    let (model, events) = (chain(&[3, 4, 4, 3]), std::cell::RefCell::new(String::new()));
    let forward = |model: &Chain, states: &mut States<A>| {
        events.replace("(".into());
        let output = run_chain(model, states);
        events.borrow_mut().push(')');
        output
    };
    let loss = |logits: Tensor<A, 2>| {
        events.borrow_mut().push('L');
        cross_entropy(logits)
    };
    primed(0).gradients(&model, forward, loss).unwrap();
    assert_eq!(events.take(), "(LL)L");
}

#[test]
fn threads_that_share_a_rule_lose_no_step() {
    let _turn = turn();
    let rule = primed(1);
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| train(&rule, chain(&[2, 2, 2]), 50));
        }
    });
    assert_eq!(rule.steps_taken(), 100);
}

#[test]
fn without_settling_even_the_first_step_holds_only_a_few_blocks() {
    let _turn = turn();
    let (model, input) = (chain(&[32; 18]), uniform([256, 32], 1));
    let forward = |model: &Chain, states: &mut States<A>| {
        let deepen = |z: Tensor<A, 2>| (0..16).fold(z, |z, _| z.clone() * z.tanh());
        model[1..].iter().fold(model[0].forward(input.clone()), |z, layer| layer.forward(deepen(states.mark(z))))
    };
    let peak = |step: &dyn Fn()| {
        let before = ALLOCATOR.current_usage();
        ALLOCATOR.reset_peak_usage();
        step();
        ALLOCATOR.peak_usage() - before
    };
    let backprop = peak(&|| drop(cross_entropy(forward(&model, &mut States::off())).backward()));
    let local = peak(&|| drop(primed(0).gradients(&model, forward, cross_entropy).unwrap()));
    assert!(2 * local < backprop, "{local} bytes against {backprop}");
}
