//! Masks, generation, associative memory and temporal predictive coding.

use backburn::{
    Activation,
    batch::Sequence,
    pc::{AssociativeMemoryConfig, DirectFeedback, InferenceConfig, KppcNetworkConfig, Output, Tracker, TrackerConfig},
};
use burn::prelude::*;

use crate::{batch, common::*, trainer};

fn matrix<const R: usize, const C: usize>(rows: [[f64; C]; R]) -> Tensor<B, 2> {
    Tensor::from_data(rows, &Default::default())
}

#[test]
fn masked_elements_keep_their_values_and_the_others_move_as_if_all_were_free() {
    let config = KppcNetworkConfig::from_sizes(&[3, 4, 4, 4, 2]).with_output(Output::Squared);
    for state in 0..5 {
        let (mut trainer, (input, target)) = (trainer::<B>(&config), batch::<B>(&config, 3, 0));
        trainer.step(input, target).unwrap();
        let lagrangian = Some(backburn::pc::LagrangianConfig::new());
        trainer.set_inference(InferenceConfig::new().with_momentum(0.5).with_lagrangian(lagrangian)).unwrap();
        let value = uniform::<B, 2>([3, config.sizes()[state]], 5);
        let mask = uniform::<B, 2>(value.dims(), 6).greater_elem(0.0);
        trainer.clamp_where(state, value.clone(), mask.clone()).unwrap();
        trainer.initialize(..).and_then(|()| trainer.compute_errors(..)).unwrap();
        let start = state.checked_sub(1).map_or(value.clone(), |layer| trainer.prediction(layer).unwrap());
        assert_close(
            &values(trainer.state(state).unwrap()),
            &values(start.mask_where(mask.clone(), value.clone())),
            1e-6,
            "the start",
        );

        // The output's error takes this long to reach the input.
        (0..4).for_each(|_| drop(trainer.settle()));
        let mut free = trainer.clone();
        free.unclamp(state).and_then(|()| free.settle()).and_then(|_| trainer.settle()).unwrap();
        assert_ne!(values(free.state(state).unwrap()), values(trainer.state(state).unwrap()));
        assert_close(
            &values(trainer.state(state).unwrap()),
            &values(free.state(state).unwrap().mask_where(mask, value.clone())),
            1e-6,
            "a state",
        );
        assert_refused(
            trainer.clamp_where(state, value, uniform::<B, 2>([1, 9], 0).greater_elem(0.0)),
            &["mask", "[1, 9]"],
        );
    }
}

#[test]
fn one_network_generates_or_classifies_by_which_end_is_clamped() {
    let config = KppcNetworkConfig::from_sizes(&[3, 12, 8]).with_activation(Activation::Tanh);
    let mut trainer = trainer::<B>(&config.with_direct(DirectFeedback::None).with_output(Output::Squared));
    let (labels, images) = (one_hot::<B>([3, 3]), uniform::<B, 2>([3, 8], 0));
    trainer.set_inference(InferenceConfig::new().with_steps(2)).unwrap();
    (0..120).for_each(|_| drop(trainer.step(labels.clone(), images.clone()).unwrap()));

    trainer.reset(..).and_then(|()| trainer.clamp_input(labels.clone())).and_then(|()| trainer.initialize(..)).unwrap();
    assert_close(&values(trainer.state(2).unwrap()), &values(images.clone()), 0.05, "the generated images");
    trainer.clamp_input(labels.zeros_like()).and_then(|()| trainer.clamp_target(images)).unwrap();
    trainer.initialize(..).and_then(|()| trainer.unclamp(0)).unwrap();
    trainer
        .set_inference(InferenceConfig::new().with_steps(60).with_momentum(0.7))
        .and_then(|()| trainer.settle())
        .unwrap();
    assert_eq!(values(trainer.state(0).unwrap().argmax(1).float()), [0.0, 1.0, 2.0]);
}

#[test]
fn a_memory_recalls_what_it_stored_and_nothing_else() {
    let [stored, others] = [0, 1].map(|seed| uniform::<B, 2>([10, 100], seed) * 0.5 + 0.5);
    let memory = AssociativeMemoryConfig::new().store(stored.clone()).unwrap();
    let folder = tempfile::tempdir().unwrap();
    memory.trainer().save(folder.path().join("memory"), &Default::default()).unwrap();
    let (loaded, _) = backburn::pc::Trainer::load(folder.path().join("memory"), &Default::default()).unwrap();
    let memory = backburn::pc::AssociativeMemory::from_trainer(loaded).unwrap();
    let known = uniform::<B, 2>([10, 100], 2).greater_elem(0.0);
    let errors = |recalled: Tensor<B, 2>, truth: &Tensor<B, 2>| values((recalled - truth.clone()).square().mean_dim(1));
    let half = stored.clone().mask_fill(known.clone().bool_not(), f32::NAN);
    assert_close(&errors(memory.complete(half, known.clone()).unwrap(), &stored), &[0.0; 10], 0.005, "from a half");
    let noisy = stored.clone() + uniform([10, 100], 3) * 0.3;
    assert_close(&errors(memory.denoise(noisy).unwrap(), &stored), &[0.0; 10], 0.005, "from noise");
    assert!(errors(memory.complete(others.clone(), known).unwrap(), &others).iter().all(|&error| error > 0.02));
    assert_refused(memory.denoise(uniform([1, 99], 0)), &["[1, 99]", "[1, 100]"]);
}

fn linear_tracker() -> Tracker<B> {
    let mut tracker = TrackerConfig::new(2, 3).with_d_control(1).init::<B>(&Default::default()).unwrap();
    let (trainer, inference) = (tracker.trainer_mut(), InferenceConfig::new().with_steps(25));
    let mut network = trainer.network();
    let (a_b, c) = (matrix([[0.9, 0.2], [-0.1, 0.8], [0.5, -1.0]]), matrix([[1.0, 0.0, 1.0], [0.0, 1.0, 1.0]]));
    network
        .load_state_dict(
            [("layers.0.weight".into(), a_b.into_data()), ("layers.1.weight".into(), c.into_data())].into(),
        )
        .unwrap();
    trainer.set_network(network).and_then(|()| trainer.set_inference(inference)).unwrap();
    trainer.configure(.., |layer| layer.inference_rate = 0.33).unwrap();
    tracker
}

#[test]
fn a_linear_tracker_settles_at_the_closed_form() {
    let (observations, controls) = (uniform::<B, 3>([4, 2, 3], 0), uniform::<B, 3>([4, 2, 1], 1));
    let [y, u] = [observations, controls].map(Sequence::from_values);
    let tracker = linear_tracker();
    let (track, network) = (tracker.track(&y, Some(&u), None).unwrap(), tracker.trainer().network());
    // I + C Cᵀ is [[3, 1], [1, 3]].
    let (inverse, c) = (matrix([[3.0, -1.0], [-1.0, 3.0]]) / 8.0, network.layers()[1].weight());
    let mut state = matrix([[0.0; 2]; 2]);
    for step in 0..4 {
        let prior = Tensor::cat(vec![state, u.step(step).unwrap().value()], 1).matmul(network.layers()[0].weight());
        state = (y.step(step).unwrap().value().matmul(c.clone().transpose()) + prior.clone()).matmul(inverse.clone());
        assert_close(&values(track.states.step(step).unwrap().value()), &values(state.clone()), 1e-5, "the state");
        assert_close(
            &values(track.predictions.step(step).unwrap().value()),
            &values(prior.matmul(c.clone())),
            1e-5,
            "the prediction",
        );
    }
    assert_refused(tracker.track(&y, None, None), &["controls", "[4, 2, 1]"]);
}

#[test]
fn padding_teaches_a_tracker_nothing() {
    let mask = matrix([[1.0, 1.0], [1.0, 1.0], [1.0, 0.0], [1.0, 0.0]]).greater_elem(0.5);
    let controls = Sequence::from_values(uniform::<B, 3>([4, 2, 1], 1));
    let learned = |padding: f32, mask: Option<Tensor<B, 2, Bool>>| {
        let frames = Sequence::from_values(uniform::<B, 3>([4, 2, 3], 0).slice_fill([2..4, 1..2], padding));
        let mut tracker = linear_tracker();
        (tracker.learn(&frames, Some(&controls), mask).map(drop), tracker.trainer().network().state_dict())
    };
    let masked = learned(0.0, Some(mask.clone())).1;
    assert!(masked == learned(f32::NAN, Some(mask)).1 && masked != learned(0.0, None).1);
    let (outcome, kept) = learned(f32::NAN, None);
    assert!(outcome.is_err() && kept == linear_tracker().trainer().network().state_dict() && kept != masked);
}

#[test]
fn a_tracker_learns_by_its_two_errors_and_not_from_empty_frames() {
    let (mut tracker, sgd) = (linear_tracker(), backburn::OptimizerConfig::new(backburn::OptimizerKind::Sgd, 0.5));
    tracker.trainer_mut().configure(.., |layer| layer.weights = sgd).unwrap();
    let (y, u, before) = (uniform::<B, 3>([3, 1, 3], 0), uniform::<B, 3>([3, 1, 1], 1), tracker.trainer().network());
    let first = |frames: &Tensor<B, 3>| Sequence::from_values(frames.clone().narrow(0, 0, 1));
    let x = tracker.learn(&first(&y), Some(&first(&u)), None).unwrap().states.step(0).unwrap().value();
    let input = Tensor::cat(vec![matrix([[0.0; 2]]), first(&u).step(0).unwrap().value()], 1);
    for (layer, (below, above)) in [(input, x.clone()), (x, first(&y).step(0).unwrap().value())].into_iter().enumerate()
    {
        let weight = before.layers()[layer].weight();
        let expected = weight.clone() + below.clone().transpose().matmul(above - below.matmul(weight)) * 0.5;
        assert_close(
            &values(tracker.trainer().network().layers()[layer].weight()),
            &values(expected),
            1e-5,
            "a weight",
        );
    }

    let (mut short, mut padded) =
        (linear_tracker(), Tracker::from_trainer(linear_tracker().trainer().clone()).unwrap());
    short.learn(&first(&y), Some(&first(&u)), None).unwrap();
    let mask = matrix([[1.0], [0.0], [0.0]]).greater_elem(0.5);
    padded.learn(&Sequence::from_values(y), Some(&Sequence::from_values(u)), Some(mask)).unwrap();
    assert!(short.trainer().network().state_dict() == padded.trainer().network().state_dict());
}
