use backburn::{
    Activation,
    pc::{DirectFeedback, InferenceConfig, KppcNetworkConfig, Output, StateDict, Trainer},
};
use burn::{
    module::{ModuleMapper, Param},
    prelude::*,
};
use rand::{RngExt, seq::IndexedRandom};

use crate::{RULES, batch, common::*, on_each_backend, present, trainer};

fn small() -> KppcNetworkConfig {
    KppcNetworkConfig::from_sizes(&[4, 5, 5, 5, 3]).with_direct(DirectFeedback::Gated)
}

fn train<B: Backend>(mut trainer: Trainer<B>, sizes: &[usize]) -> StateDict {
    trainer.set_inference(InferenceConfig::new().with_steps(2)).unwrap();
    for (seed, &rows) in (0..).zip(sizes) {
        let (input, target) = batch(trainer.network_config(), rows, seed);
        trainer.step(input, target).unwrap();
    }
    trainer.network().state_dict()
}

fn tuned_equals_portable<B: Backend>(config: &KppcNetworkConfig, batches: &[usize]) {
    let run = || train(trainer::<B>(config), batches);
    assert_same_parameters(&run(), &backburn::with_portable_kernels(run), 1e-4);
}

#[test]
fn tuned_steps_equal_portable_ones_at_any_batch_size() {
    for_cases(12, |random| {
        let sizes: Vec<usize> = (0..random.random_range(2..5)).map(|_| random.random_range(2..70)).collect();
        let (batches, direct) = ([(); 3].map(|()| random.random_range(1..50)), *RULES.choose(random).unwrap());
        on_each_backend!(tuned_equals_portable, &KppcNetworkConfig::from_sizes(&sizes).with_direct(direct), &batches);
    });
}

/// Products that span several blocks, threads and levels of depth, and whose edges fill no tile.
#[test]
fn wide_and_mixed_networks_are_the_same_on_both_kernels() {
    for direct in RULES {
        on_each_backend!(tuned_equals_portable, &crate::mixed().with_direct(direct), &[5, 2]);
        on_each_backend!(
            tuned_equals_portable,
            &KppcNetworkConfig::from_sizes(&[1100, 203, 1410, 3]).with_direct(direct),
            &[37]
        );
    }
}

#[test]
fn a_run_can_change_its_kernels_between_steps() {
    let (mut mixed, (input, target)) = (trainer::<B>(&small()), batch::<B>(&small(), 6, 0));
    let mut tuned = mixed.clone();
    for step in 0..3 {
        tuned.step(input.clone(), target.clone()).unwrap();
        let mut take = || mixed.step(input.clone(), target.clone()).unwrap();
        if step == 1 {
            backburn::with_portable_kernels(take)
        } else {
            take()
        };
    }
    assert_same_parameters(&mixed.network().state_dict(), &tuned.network().state_dict(), 1e-5);
}

/// The calls are those of the manual's table of phases.
#[test]
fn phases_by_hand_are_steps_and_count_as_such() {
    for config in RULES.map(|direct| small().with_direct(direct)) {
        let (mut whole, mut by_hand) = (trainer::<B>(&config), trainer::<B>(&config));
        for (rows, seed) in [(6, 0), (4, 1), (4, 2)] {
            let (input, target) = batch::<B>(&config, rows, seed);
            whole.step(input.clone(), target.clone()).unwrap();
            by_hand
                .reset(..)
                .and_then(|()| by_hand.clamp_input(input))
                .and_then(|()| by_hand.clamp_target(target))
                .unwrap();
            by_hand.initialize(..).and_then(|()| by_hand.compute_errors(..)).unwrap();
            by_hand.direct_feedback(..).and_then(|()| by_hand.compute_errors(..)).unwrap();
            by_hand.update_states(..).and_then(|()| by_hand.compute_errors(..)).unwrap();
            (0..4).for_each(|layer| by_hand.update_weights(layer).unwrap());
        }
        assert_same_parameters(&by_hand.network().state_dict(), &whole.network().state_dict(), 1e-6);
        assert_eq!([by_hand.steps_taken(), whole.steps_taken()], [3, 3]);
    }
}

#[test]
fn targets_that_are_no_distributions_are_refused_under_cross_entropy() {
    let (input, target) = batch::<B>(&small(), 6, 0);
    let several = target.clone().slice_fill(s![4, ..], 1.0);
    let negative = target.clone() * 4.0 - 1.0;
    for (bad, symptom) in
        [(several, "is 3 in sum"), (target.clone() * 255.0, "is 255 in sum"), (negative, "as low as -1")]
    {
        let samples =
            |rows: &Tensor<B, 2>| backburn::batch::Samples::new(values(rows.clone()), &rows.dims()[1..]).unwrap();
        let examples = backburn::batch::Examples::new(samples(&input), samples(&bad)).unwrap();
        let mut trainer = trainer::<B>(&small());
        assert_refused(
            trainer.fit(&examples, None, &backburn::pc::FitConfig::new(), |_| Ok(())),
            &[symptom, "Output::Squared"],
        );
        if ON_CPU {
            assert_refused(trainer.step(input.clone(), bad.clone()), &[symptom, "of the target", "Output::Squared"]);
            assert_refused(trainer.clamp_target(bad.clone()), &[symptom]);
        }
        assert_eq!(trainer.steps_taken(), 0);
        crate::trainer::<B>(&small().with_output(Output::Squared)).step(input.clone(), bad).unwrap();
    }
    trainer::<B>(&small()).step(input, target * 0.7 + 0.1).unwrap();
}

#[test]
fn what_was_read_never_changes() {
    let mut trainer = trainer::<B>(&small());
    let (input, target) = batch::<B>(&small(), 6, 0);
    let first = trainer.step(input.clone(), target.clone()).unwrap();
    let network = trainer.network();
    let held =
        [first, input.clone(), trainer.state(1).unwrap(), trainer.error(1).unwrap(), network.layers()[0].weight()];
    let before = held.clone().map(values);
    trainer.unclamp(0).unwrap();
    trainer.settle().unwrap();
    trainer.step(input, target).unwrap();
    assert_eq!(held.map(values), before);
    assert_ne!(trainer.network().state_dict(), network.state_dict());
}

#[test]
fn cached_predictions_go_stale_with_the_weights_and_the_clamp() {
    struct Double;
    impl ModuleMapper<B> for Double {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<B, D>>) -> Param<Tensor<B, D>> {
            param.map(|tensor| tensor * 2.0)
        }
    }
    let other = || small().with_seed(9).init::<B>(&Default::default()).unwrap();
    type Change<'a> = &'a dyn Fn(&mut Trainer<B>) -> backburn::Result<()>;
    let changes: [Change<'_>; 5] = [
        &|trainer| trainer.set_network(trainer.network().map(&mut Double)),
        &|trainer| trainer.set_network(trainer.network().load_record(other().into_record())),
        &|trainer| trainer.direct_feedback(0),
        &|trainer| trainer.learn(),
        &|trainer| trainer.clamp_input(uniform([6, 4], 7)),
    ];
    for change in changes {
        let mut trainer = trainer::<B>(&small());
        present(&mut trainer, 6);
        trainer.predict(..).unwrap();
        let before = values(trainer.prediction(0).unwrap());
        change(&mut trainer).unwrap();
        trainer.compute_errors(..).unwrap();

        let layer = trainer.network().layers()[0].clone();
        let expected = trainer.state(0).unwrap().matmul(layer.weight()) + layer.bias().unwrap().unsqueeze();
        assert_ne!(values(expected.clone()), before);
        assert_close(&values(trainer.prediction(0).unwrap()), &values(expected.clone()), 1e-5, "prediction");
        assert_close(&values(trainer.error(0).unwrap()), &values(trainer.state(1).unwrap() - expected), 1e-5, "error");
    }
}

#[test]
fn errors_are_right_after_two_updates_in_a_row() {
    let mut trainer = trainer::<B>(&small());
    present(&mut trainer, 6);
    trainer.update_states(..).unwrap();
    trainer.update_states(..).unwrap();
    trainer.compute_errors(..).unwrap();
    let fresh = trainer.state(3).unwrap() - trainer.network().layers()[2].forward(trainer.state(2).unwrap());
    assert_close(&values(trainer.error(2).unwrap()), &values(fresh), 1e-6, "error");
}

#[test]
fn a_clamped_hidden_state_stays_until_it_is_freed() {
    let mut trainer = trainer::<B>(&small());
    let held = uniform::<B, 2>([6, 5], 3);
    present(&mut trainer, 6);
    trainer.clamp(2, held.clone()).unwrap();
    trainer.initialize(..).unwrap();
    trainer.settle().unwrap();
    assert_eq!(
        (0..5).map(|state| trainer.is_clamped(state).unwrap()).collect::<Vec<_>>(),
        [true, false, true, false, true]
    );
    assert_eq!(values(trainer.state(2).unwrap()), values(held.clone()));

    trainer.unclamp(2).unwrap();
    trainer.settle().unwrap();
    assert_ne!(values(trainer.state(2).unwrap()), values(held));
    trainer.reset(2).unwrap();
    assert_refused(trainer.state(2), &["state 2", "initialize"]);
    assert_refused(trainer.error(1), &["error of layer 1"]);
    assert!(trainer.state(1).is_ok() && trainer.error(0).is_ok());
}

#[test]
fn a_substitute_derivative_passes_errors_through_a_dead_unit() {
    let moved = |derivative: Option<Activation>| {
        let mut config = KppcNetworkConfig::from_sizes(&[1, 1, 1])
            .with_activation(Activation::Relu)
            .with_output(Output::Squared)
            .with_direct(DirectFeedback::None);
        config.layers[1].unit.derivative = derivative;
        let mut network = config.init::<B>(&Default::default()).unwrap();
        let mut state = network.state_dict();
        state.extend([("layers.0.weight".into(), [[-1.0]].into()), ("layers.1.weight".into(), [[2.0]].into())]);
        network.load_state_dict(state).unwrap();
        let mut trainer = Trainer::new(network).unwrap();
        trainer.configure(.., |layer| layer.inference_rate = 0.1).unwrap();
        trainer.step(Tensor::ones([1, 1], &Default::default()), Tensor::ones([1, 1], &Default::default())).unwrap();
        values(trainer.state(1).unwrap())
    };
    // z = −1 + 0.1 · f′(−1) · 1 · 2
    assert_close(&moved(None), &[-1.0], 1e-6, "ReLU's own");
    assert_close(&moved(Some(Activation::Linear)), &[-0.8], 1e-6, "straight through");
}

#[test]
fn phases_out_of_order_or_range_are_errors() {
    let mut trainer = trainer::<B>(&small());
    assert_refused(trainer.initialize(..), &["state 0", "clamp"]);
    assert_refused(trainer.clamp(5, uniform([2, 3], 0)), &["no state 5", "5"]);
    assert_refused(trainer.update_weights(4), &["no layer 4"]);
    trainer.clamp_input(uniform([2, 4], 0)).unwrap();
    assert_refused(trainer.clamp_target(uniform([3, 3], 0)), &["the target", "[3, 3]", "[2, 3]"]);
    assert_refused(trainer.compute_errors(..), &["state 1"]);
    trainer.initialize(..).unwrap();
    assert_refused(trainer.update_weights(..), &["error of layer 3", "compute_errors"]);
    assert_refused(trainer.energy(..), &["compute_errors"]);
    // A free output starts where it has no error.
    trainer.compute_errors(..).unwrap();
    assert_close(&values(trainer.error(3).unwrap()), &[0.0; 6], 1e-6, "the output error");
}

#[test]
fn a_refused_step_changes_nothing() {
    let mut trainer = trainer::<B>(&small());
    let (before, (input, target)) = (trainer.network().state_dict(), batch::<B>(&small(), 6, 0));
    assert_refused(trainer.step(uniform([6, 5], 0), target.clone()), &["the input", "[6, 5]", "[6, 4]"]);
    assert_refused(trainer.step(input.clone(), uniform([5, 3], 0)), &["the target", "[5, 3]", "[6, 3]"]);
    if ON_CPU {
        assert_refused(trainer.step(uniform([0, 4], 0), uniform([0, 3], 0)), &["batch size is 0"]);
        assert_refused(
            trainer.step(input.slice_fill(s![2, 1], f32::NAN), target),
            &["row 2, column 1 of the input is NaN"],
        );
    }
    assert_eq!((trainer.network().state_dict(), trainer.steps_taken()), (before, 0));
}
