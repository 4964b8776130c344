//! Using only some of the marks, with each kind of readout.

use std::cell::{Cell, RefCell};

use backburn::pc::{Cuts, MarkConfig, Method};
use burn::{
    module::AutodiffModule,
    nn::{BatchNorm, BatchNormConfig},
    optim::SgdConfig,
    record::{BinBytesRecorder, FullPrecisionSettings, Recorder},
    tensor::{
        module::{adaptive_avg_pool2d, conv2d},
        ops::ConvOptions,
    },
};

use super::{
    common::{assert_close, assert_refused, exact_gelu as gelu},
    *,
};

fn with_cuts(cuts: impl Into<Cuts>) -> MarkedRule<A> {
    MarkedRuleConfig::new().with_cuts(cuts).init().unwrap()
}

fn head(model: &Chain, z: Tensor<A, 2>) -> Tensor<A, 2> {
    model[model.len() - 1].forward(z.tanh())
}

fn constant<const D: usize>(tensor: Tensor<A, D>) -> Tensor<A, D> {
    Tensor::from_inner(tensor.inner())
}

/// The loss of [`run_chain`] plus that of the readout at each cut, with no gradient across a cut.
fn local_losses(chain: &Chain, cuts: &[usize], readout: impl Fn(usize, Tensor<A, 2>) -> Tensor<A, 2>) -> Tensor<A, 1> {
    let (mut z, mut losses) = (chain[0].forward(uniform([6, 3], 1)), Vec::new());
    for (mark, layer) in chain[1..].iter().enumerate() {
        if let Some(cut) = cuts.iter().position(|&cut| cut == mark) {
            losses.push(cross_entropy(readout(cut, z.clone())));
            z = constant(z);
        }
        z = layer.forward(z.tanh());
    }
    losses.into_iter().fold(cross_entropy(z), Tensor::add)
}

/// [`run_chain`] with states that are sequences.
fn run_sequences(chain: &Chain, states: &mut States<A>) -> Tensor<A, 2> {
    let first = chain[0].forward(uniform::<A, 3>([2, 3, 3], 1));
    chain[1..].iter().fold(first, |z, layer| layer.forward(states.mark(z).tanh())).flatten(0, 1)
}

#[test]
fn each_segment_learns_from_the_head_at_its_cut() {
    let _turn = turn();
    let model = chain(&[3, 4, 4, 4, 4, 4, 4, 3]);
    let fixed = model.clone().no_grad();
    let cases = [(0.into(), vec![]), (1.into(), vec![2]), (2.into(), vec![1, 3]), (Cuts::At(vec![4, 0]), vec![0, 4])];
    for (cuts, marks) in cases {
        let expected = local_losses(&model, &marks, |_, z| head(&fixed, z));
        let expected = GradientsParams::from_grads(expected.backward(), &model);
        for frees in [true, false] {
            let rule = MarkedRuleConfig::new().with_cuts(cuts.clone()).with_frees_graphs(frees).init().unwrap();
            let step = rule.gradients_by_head(&model, run_chain, head, cross_entropy).unwrap();
            assert_same_gradients(&model, &step.gradients, &expected);
            assert_eq!((rule.cuts(), step.warnings), (Some(marks.clone()), Vec::new()));
            assert_eq!((0..6).filter(|&mark| step.energies[mark] != 0.0).collect::<Vec<_>>(), marks);
        }
    }
}

#[test]
fn only_cuts_have_matrices_and_enough_steps_give_backprop() {
    let _turn = turn();
    let (model, rule) = (chain(&[3, 4, 4, 4, 4, 4, 4, 3]), with_cuts(2));
    rule.set_rate_scale(0.0).unwrap();
    let step = rule.gradients(&model, run_chain, cross_entropy).unwrap();
    let matrices = rule.feedback();
    assert_eq!(matrices.len(), 2);
    let expected = local_losses(&model, &[1, 3], |cut, z| gelu(z).matmul(matrices[cut].clone().transpose()));
    assert_same_gradients(&model, &step.gradients, &GradientsParams::from_grads(expected.backward(), &model));

    let settling = config(DirectFeedback::Primed, 2).with_inference_rate(Some(1.0)).with_cuts(2).init().unwrap();
    let exact = GradientsParams::from_grads(local_losses(&model, &[], |_, z| z).backward(), &model);
    assert_same_gradients(&model, &settling.gradients(&model, run_chain, cross_entropy).unwrap().gradients, &exact);
}

#[test]
fn own_readouts_learn_from_their_loss_and_their_statistics_move_once() {
    type Model = (Chain, Vec<(Linear<A>, BatchNorm<A>)>);
    let _turn = turn();
    let readout = |(chain, readouts): &Model, cut: usize, z: Tensor<A, 2>| {
        chain[6].clone().no_grad().forward(readouts[cut].1.forward(readouts[cut].0.forward(z)))
    };
    for frees in [true, false] {
        let readouts = [0, 1].map(|_| (linear(4, 4), BatchNormConfig::new(4).init(&Default::default())));
        let model: Model = (chain(&[3, 4, 4, 4, 4, 4, 4, 3]), readouts.into());
        let (twin, before) = (Model::from_inner(model.valid()), weights(&model));
        let rule = MarkedRuleConfig::new().with_cuts(2).with_frees_graphs(frees).init().unwrap();
        let step =
            rule.gradients_by_readouts(&model, |model, states| run_chain(&model.0, states), readout, cross_entropy);
        let expected = local_losses(&twin.0, &[1, 3], |cut, z| readout(&twin, cut, z)).backward();
        assert_same_gradients(&model, &step.unwrap().gradients, &GradientsParams::from_grads(expected, &twin));
        assert_close(&weights(&model), &weights(&twin), 1e-6, "running statistics");
        assert_ne!(weights(&model), before);
    }
}

/// A model that is its own first state, and an output that does not depend on it.
fn run_image(model: &Param<Tensor<A, 4>>, states: &mut States<A>) -> Tensor<A, 2> {
    drop(states.mark(model.val()));
    uniform([model.dims()[0], 3], 2)
}

/// The tower of a first state with 2 channels and a side of 8, in Burn's operations.
fn tower(tensors: &[Tensor<A, 2>], activation: Tensor<A, 4>) -> Tensor<A, 2> {
    let matrices: Vec<_> = tensors.iter().filter(|tensor| tensor.dims()[0] > 1).cloned().collect();
    let mut x = adaptive_avg_pool2d(activation, [4, 4]);
    for matrix in &matrices[..2] {
        let kernels = matrix.clone().transpose().reshape([matrix.dims()[1], x.dims()[1], 3, 3]);
        x = conv2d(x, kernels, None, ConvOptions::new([2, 2], [1, 1], [1, 1], 1));
        // Gains start at 1, and biases at 0.
        let centred = x.clone() - x.mean_dims(&[0, 2, 3]);
        x = gelu(centred.clone() / (centred.square().mean_dims(&[0, 2, 3]) + 1e-5).sqrt());
    }
    x.flatten::<2>(1, 3).matmul(matrices[2].clone())
}

#[test]
fn an_image_learns_from_the_tower_at_any_size_and_the_tower_at_a_tenth_of_the_rate() {
    let _turn = turn();
    let sgd = backburn::OptimizerConfig::new(backburn::OptimizerKind::Sgd, 1.0).with_decay(0.0);
    let rule = MarkedRuleConfig::new().with_feedback(sgd).init().unwrap();
    for (side, scale) in [(8, 0.0), (12, 0.0), (8, 1.0)] {
        let (model, before) = (Param::from_tensor(uniform::<A, 4>([6, 2, side, side], 0)), rule.feedback());
        rule.set_rate_scale(scale).unwrap();
        let step = rule.gradients(&model, run_image, cross_entropy).unwrap();
        let tensors = if before.is_empty() { rule.feedback() } else { before };
        let tensors: Vec<_> = tensors.into_iter().map(Tensor::require_grad).collect();
        let mut found = cross_entropy(tower(&tensors, adaptive_avg_pool2d(gelu(model.val()), [8, 8]))).backward();
        let matrices = tensors.iter().zip(rule.feedback()).filter(|(tensor, _)| tensor.dims()[0] > 1);
        for (before, after) in matrices {
            let expected = before.clone().inner() - before.grad_remove(&mut found).unwrap() * (0.1 * scale);
            assert_close(&values(after), &values(expected), 1e-5, "a matrix of the tower");
        }
        assert_same_gradients(&model, &step.gradients, &GradientsParams::from_grads(found, &model));
    }
    let wider = Param::from_tensor(uniform::<A, 4>([6, 3, 8, 8], 0));
    assert_refused(rule.gradients(&wider, run_image, cross_entropy), &["mark 0", "[6, 3, 8, 8]", "2 channels"]);
}

#[test]
fn a_record_keeps_its_cuts_and_towers_in_a_recorder_that_goes_by_position() {
    let _turn = turn();
    let recorder = BinBytesRecorder::<FullPrecisionSettings>::default();
    let image = |side: usize| Param::from_tensor(uniform::<A, 4>([6, 2, side, side], 0));
    for count in [0, 1] {
        let (rule, model) = (with_cuts(count), image(12));
        rule.gradients(&image(8), run_image, cross_entropy).unwrap();
        let bytes = recorder.record(rule.clone().into_record(), ()).unwrap();
        let load = |rule: MarkedRule<A>| rule.load_record(recorder.load(bytes.clone(), &Default::default()).unwrap());
        let [whole, resumed] = [rule, load(with_cuts(count))].map(|rule| {
            let gradients = rule.gradients(&model, run_image, cross_entropy).unwrap().gradients;
            let feedback: Vec<_> = rule.feedback().into_iter().map(values).collect();
            (contents(&model, &gradients).1, feedback, rule.cuts())
        });
        assert!(whole == resumed && whole.2.unwrap().len() == count);
        assert_refused(load(primed(1)).gradients(&model, run_image, cross_entropy), &["record has cuts"]);
    }
}

#[test]
fn by_default_sequences_get_few_cuts_and_one_pass() {
    let _turn = turn();
    let usual = MarkedRuleConfig::new();
    let cuts_and_passes = |rule: &MarkedRule<A>, marks: usize, run: fn(&Chain, &mut States<A>) -> Tensor<A, 2>| {
        let (model, passes) = (chain(&vec![3; marks + 2]), Cell::new(0));
        let forward = |model: &Chain, states: &mut States<A>| {
            passes.set(passes.get() + 1);
            run(model, states)
        };
        for _ in 0..2 {
            passes.set(0);
            rule.gradients(&model, forward, cross_entropy).unwrap();
        }
        (rule.cuts(), passes.get())
    };
    for (marks, cuts) in [(1, vec![0]), (6, vec![2]), (12, vec![3, 7]), (16, vec![3, 7, 11])] {
        assert_eq!(cuts_and_passes(&usual.init().unwrap(), marks, run_sequences), (Some(cuts), 1));
    }
    assert_eq!(cuts_and_passes(&usual.init().unwrap(), 4, run_chain), (None, 2));
    for config in [usual.with_cuts(Cuts::All), usual.with_direct(DirectFeedback::Primed)] {
        let rule = config.init().unwrap();
        assert_eq!(cuts_and_passes(&rule, 4, run_sequences), (None, 2));
        // A record without cuts is all that earlier versions wrote.
        let resumed = usual.init().unwrap().load_record(rule.into_record());
        assert_eq!(cuts_and_passes(&resumed, 4, run_sequences), (None, 2));
    }
}

#[test]
fn cuts_are_balanced_by_size_and_avoid_long_skips() {
    let _turn = turn();
    let rule = with_cuts(1);
    rule.gradients(&chain(&[3, 9, 3, 3, 3, 3]), run_chain, cross_entropy).unwrap();
    assert_eq!(rule.cuts(), Some(vec![0]));

    let model = chain(&[3, 4, 4, 4, 4, 4, 4, 3]);
    let forward = |model: &Chain, states: &mut States<A>| {
        let mut z = vec![states.mark(model[0].forward(uniform([6, 3], 1)))];
        for block in 1..6 {
            let input = if block == 4 { z[3].clone() + z[1].clone() } else { z[block - 1].clone() };
            z.push(states.mark(model[block].forward(input.tanh())));
        }
        head(model, z[5].clone())
    };
    let [freeing, keeping] = [true, false].map(|frees| {
        let rule = MarkedRuleConfig::new().with_cuts(1).with_frees_graphs(frees).init().unwrap();
        let gradients = rule.gradients(&model, forward, cross_entropy).unwrap().gradients;
        assert_eq!(rule.cuts(), Some(vec![1]));
        gradients
    });
    assert_same_gradients(&model, &freeing, &keeping);
    assert_refused(with_cuts(5).gradients(&model, forward, cross_entropy), &["number of cuts", "[0, 1, 4, 5]"]);
    assert_refused(with_cuts(Cuts::At(vec![2])).gradients(&model, forward, cross_entropy), &["2", "[0, 1, 4, 5]"]);
}

#[test]
fn no_cut_is_placed_under_a_frozen_head_and_one_that_is_there_waits() {
    let _turn = turn();
    let (model, rule) = (chain(&[3, 4, 4, 4, 4, 3]), with_cuts(1));
    let mut frozen = model[..2].to_vec();
    frozen.extend(model[2..].to_vec().no_grad());
    rule.gradients(&frozen, run_chain, cross_entropy).unwrap();
    assert_eq!(rule.cuts(), Some(vec![0]));

    let rule = with_cuts(1);
    rule.gradients(&model, run_chain, cross_entropy).unwrap();
    let step = rule.gradients(&frozen, run_chain, cross_entropy).unwrap();
    assert_eq!((rule.cuts(), step.warnings.len()), (Some(vec![1]), 1));
    let exact = GradientsParams::from_grads(local_losses(&frozen, &[], |_, z| z).backward(), &frozen);
    assert_same_gradients(&frozen, &step.gradients, &exact);
}

#[test]
fn each_segment_has_learned_before_the_next_runs() {
    let _turn = turn();
    let (mut model, events) = (chain(&[3; 8]), RefCell::new(String::new()));
    let forward = |model: &Chain, states: &mut States<A>| {
        events.take();
        model[1..].iter().fold(model[0].forward(uniform([6, 3], 1)), |z, layer| {
            events.borrow_mut().push('m');
            layer.forward(states.mark(z))
        })
    };
    let loss = |logits: Tensor<A, 2>| {
        events.borrow_mut().push('L');
        cross_entropy(logits)
    };
    with_cuts(2).step(&mut model, &mut SgdConfig::new().init(), 0.1, forward, loss).unwrap();
    assert_eq!(events.take(), "mmLmmLmmL");
}

#[test]
fn with_three_cuts_even_the_first_step_of_a_transformer_holds_about_one_segment() {
    use burn::nn::transformer::{TransformerEncoder, TransformerEncoderConfig};
    let _turn = turn();
    let encoder = TransformerEncoderConfig::new(16, 64, 4, 16).with_norm_first(true).with_dropout(0.0);
    let model = (encoder.init::<A>(&Default::default()), linear(16, 3));
    model.num_params();
    let head = |model: &(TransformerEncoder<A>, Linear<A>), x: Tensor<A, 3>| model.1.forward(x).flatten::<2>(0, 1);
    let forward = |model: &(TransformerEncoder<A>, Linear<A>), states: &mut States<A>| {
        let layers = model.0.layers.iter();
        head(model, layers.fold(uniform([8, 32, 16], 1), |x, layer| states.mark(layer.forward(x, None, None))))
    };
    let peak = |step: &dyn Fn()| {
        let before = ALLOCATOR.current_usage();
        ALLOCATOR.reset_peak_usage();
        step();
        (ALLOCATOR.peak_usage() - before) as f64
    };
    let backprop = peak(&|| drop(cross_entropy(forward(&model, &mut States::off())).backward()));
    let rule = with_cuts(3);
    let shares = [0, 1]
        .map(|_| peak(&|| drop(rule.gradients_by_head(&model, forward, head, cross_entropy).unwrap())) / backprop);
    println!("{shares:?} of backprop's {backprop} bytes");
    assert!(shares.iter().all(|&share| share < 0.35));
}

#[test]
fn cuts_that_cannot_be_made_are_refused() {
    let _turn = turn();
    for method in [Method::Gated, Method::Pc, Method::Backprop] {
        let config = MarkedRuleConfig::new().with_method(method);
        assert_refused(config.with_cuts(1).init::<A>(), &["only `primed`", &format!("`{method}`")]);
        config.with_cuts(Cuts::All).init::<A>().unwrap();
    }
    assert_refused(MarkedRuleConfig::new().with_cuts(Cuts::At(vec![64])).init::<A>(), &["64", "below 64"]);

    let model = chain(&[3; 6]);
    let series = |model: &Chain, states: &mut States<A>| {
        model[1].forward(states.mark_as(MarkConfig::new().with_series(Some(0)), model[0].forward(uniform([6, 3], 1))))
    };
    assert_refused(with_cuts(1).gradients(&model, series, cross_entropy), &["series"]);
    let rule = with_cuts(1);
    rule.gradients(&model, run_chain, cross_entropy).unwrap();
    assert_refused(rule.gradients(&chain(&[3; 3]), run_chain, cross_entropy), &["[1]", "1 marks"]);
}
