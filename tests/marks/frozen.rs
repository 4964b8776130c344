//! Models whose top layers are frozen, and so cannot adapt to what direct feedback teaches the layers below.

use backburn::{
    batch::DenseBreeder,
    pc::{MarkConfig, Method},
};
use burn::{
    module::AutodiffModule,
    nn::{LayerNorm, LayerNormConfig},
    optim::AdamConfig,
    tensor::activation::gelu,
};

use super::*;

/// A chain of these sizes whose last so many layers are frozen.
fn frozen_chain(sizes: &[usize], frozen: usize) -> Chain {
    let mut model = chain(sizes);
    let top = model.split_off(model.len() - frozen);
    model.extend(top.no_grad());
    model
}

fn run_on<B: Backend>(chain: &[Linear<B>], input: Tensor<B, 2>, states: &mut States<B>) -> Tensor<B, 2> {
    chain[1..].iter().fold(chain[0].forward(input), |z, layer| layer.forward(gelu(states.mark(z))))
}

/// The share of the test digits that are right after so many epochs.
fn accuracy_on_digits(config: MarkedRuleConfig, frozen: usize, epochs: usize) -> f64 {
    let device = Default::default();
    let mut digits = backburn::data::digits();
    digits.standardize().unwrap();
    let batches = DenseBreeder::new(32).unwrap().breed::<A, _>(&digits.train, &device).unwrap();
    let test = DenseBreeder::new(1000).unwrap().breed::<Flex, _>(&digits.test, &device).unwrap().remove(0);

    A::seed(&device, 0);
    let sizes: Vec<usize> = [64].into_iter().chain(vec![48; frozen + 2]).chain([10]).collect();
    let mut model = frozen_chain(&sizes, frozen);
    let mut optimizer = AdamConfig::new().with_epsilon(1e-8).init();
    let rule = config.init().unwrap();
    for batch in batches.iter().cycle().take(epochs * batches.len()) {
        let forward = |model: &Chain, states: &mut States<A>| run_on(model, batch.inputs.clone(), states);
        let loss = |logits: Tensor<A, 2>| -(log_softmax(logits, 1) * batch.targets.clone()).sum_dim(1).mean();
        assert_eq!(rule.step(&mut model, &mut optimizer, 3e-3, forward, loss).unwrap().warnings, []);
    }
    let logits = run_on(&model.valid(), test.inputs, &mut States::off());
    values(logits.argmax(1).equal(test.targets.argmax(1)).float().mean())[0]
}

/// Chance is 10%.
fn assert_learns_nearly_as_backprop(frozen: usize, epochs: usize, allowance: f64) {
    let backprop = accuracy_on_digits(MarkedRuleConfig::new().with_method(Method::Backprop), frozen, epochs);
    assert!(backprop > 0.85, "backprop reaches only {backprop}");
    for (direct, steps) in [(DirectFeedback::Primed, 0), (DirectFeedback::Primed, 1), (DirectFeedback::Gated, 1)] {
        let accuracy = accuracy_on_digits(config(direct, steps), frozen, epochs);
        println!("{direct} at T = {steps} reaches {accuracy}, and backprop {backprop}");
        assert!(accuracy > backprop - allowance, "{direct} at T = {steps} is too far behind");
    }
}

#[test]
fn direct_feedback_learns_under_a_frozen_head() {
    let _turn = turn();
    assert_learns_nearly_as_backprop(1, 2, 0.05);
}

/// Three random layers shrink the signal thirtyfold, so all methods are still on their way after four epochs.
#[test]
fn direct_feedback_learns_under_three_frozen_layers() {
    let _turn = turn();
    assert_learns_nearly_as_backprop(3, 4, 0.15);
}

/// The gradient of one matrix.
fn gradient_of(layer: &Linear<A>, gradients: &GradientsParams) -> Vec<f64> {
    values(gradients.get::<Flex, 2>(layer.weight.id).unwrap())
}

/// Asserts for each layer whether `primed` at T = 0 gives it backprop's gradient.
#[track_caller]
fn assert_learns_from_the_output<M: AutodiffModule<A>, O: backburn::pc::Outputs<A>>(
    model: &M,
    layers: &[(&Linear<A>, bool)],
    forward: impl Fn(&M, &mut States<A>) -> O,
    loss: impl Fn(O) -> Tensor<A, 1>,
) {
    let exact = GradientsParams::from_grads(loss(forward(model, &mut States::off())).backward(), model);
    for frees_graphs in [true, false] {
        let rule = config(DirectFeedback::Primed, 0).with_frees_graphs(frees_graphs).init().unwrap();
        let found = rule.gradients(model, &forward, &loss).unwrap().gradients;
        for (index, &(layer, is_exact)) in layers.iter().enumerate() {
            let pairs = gradient_of(layer, &found).into_iter().zip(gradient_of(layer, &exact));
            let difference = pairs.map(|(found, exact)| (found - exact).abs()).fold(0.0, f64::max);
            assert_eq!(difference < 1e-6, is_exact, "layer {index} is {difference} from backprop");
        }
    }
}

#[test]
fn only_the_last_block_that_learns_gets_the_error_of_the_output() {
    let _turn = turn();
    let model = frozen_chain(&[3, 4, 4, 4, 4, 3], 3);
    assert_learns_from_the_output(&model, &[(&model[0], false), (&model[1], true)], run_chain, cross_entropy);
    let model = chain(&[3, 4, 4, 3]);
    assert_learns_from_the_output(&model, &[(&model[1], false), (&model[2], true)], run_chain, cross_entropy);

    let without_head = |model: &Chain, states: &mut States<A>| {
        let logits = run_chain(model, states);
        states.mark(logits)
    };
    assert_learns_from_the_output(&model, &[(&model[1], false), (&model[2], true)], without_head, cross_entropy);
}

#[test]
fn a_norm_that_learns_does_not_make_up_for_a_frozen_head() {
    let _turn = turn();
    let model = (frozen_chain(&[3, 4, 4, 3], 1), LayerNormConfig::new(4).init::<A>(&Default::default()));
    let forward = |(layers, norm): &(Chain, LayerNorm<A>), states: &mut States<A>| {
        let top = run_on(&layers[..2], uniform([6, 3], 1), states);
        layers[2].forward(norm.forward(states.mark(top)))
    };
    assert_learns_from_the_output(&model, &[(&model.0[0], false), (&model.0[1], true)], forward, cross_entropy);
}

#[test]
fn a_frozen_head_beside_one_that_learns_gets_its_error_through_but_a_penalty_does_not() {
    let _turn = turn();
    let model = vec![linear(3, 4), linear(4, 4), linear(4, 3), linear(4, 3).no_grad()];
    let top = |model: &Chain, states: &mut States<A>| {
        let prediction = run_on(&model[..2], uniform([6, 3], 1), states);
        states.mark(prediction)
    };
    let two_heads = |model: &Chain, states: &mut States<A>| {
        let state = top(model, states);
        [model[2].forward(state.clone()), model[3].forward(state)]
    };
    let loss = |[first, second]: [Tensor<A, 2>; 2]| cross_entropy(first) + cross_entropy(second);
    assert_learns_from_the_output(&model, &[(&model[0], false), (&model[1], true)], two_heads, loss);

    let penalized = |model: &Chain, states: &mut States<A>| {
        let state = top(model, states);
        (model[2].forward(state.clone()), state.square().mean())
    };
    let loss = |(logits, penalty): (Tensor<A, 2>, Tensor<A, 1>)| cross_entropy(logits) + penalty;
    assert_learns_from_the_output(&model, &[(&model[1], false)], penalized, loss);
}

#[test]
fn a_series_under_a_frozen_head_learns_from_the_output() {
    let _turn = turn();
    let model = frozen_chain(&[3, 4, 4, 3], 1);
    let forward = |model: &Chain, states: &mut States<A>| {
        let input = states.mark(model[0].forward(uniform([6, 3], 1)));
        let mut hidden = input.zeros_like();
        for _ in 0..3 {
            let prediction = model[1].forward(input.clone() + hidden).tanh();
            hidden = states.mark_as(MarkConfig::new().with_series(Some(0)), prediction);
        }
        model[2].forward(hidden)
    };
    assert_learns_from_the_output(&model, &[(&model[0], false), (&model[1], true)], forward, cross_entropy);
}

#[test]
fn a_head_can_be_frozen_and_unfrozen_within_a_run() {
    let _turn = turn();
    let (rule, model) = (primed(0), chain(&[3, 4, 4, 3]));
    let frozen = vec![model[0].clone(), model[1].clone(), model[2].clone().no_grad()];
    for (model, top_is_cut) in [(&model, true), (&frozen, false), (&model, true)] {
        let energies = rule.gradients(model, run_chain, cross_entropy).unwrap().energies;
        assert_eq!([energies[0] > 0.0, energies[1] > 0.0], [true, top_is_cut]);
        assert_eq!(rule.feedback().len(), 2);
    }
}

#[test]
fn a_model_in_which_no_mark_is_left_to_cut_is_told_so() {
    let _turn = turn();
    let warnings = primed(0).gradients(&frozen_chain(&[3, 4, 3], 1), run_chain, cross_entropy).unwrap().warnings;
    assert!(warnings[0].symptom.contains("plain backprop"), "{warnings:?}");
}
