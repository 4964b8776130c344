//! Temporal predictive coding: tracking beside a Kalman filter, and predicting Japanese Vowels.

mod common;

use backburn::{
    DefaultBackend as B, Result, Schedule,
    batch::{Fill, Sequence, SeriesBreeder},
    pc::{InferenceConfig, TrackerConfig},
};
use burn::prelude::*;

/// Tracks a noisy object with known dynamics, then learns the dynamics of speech.
#[derive(clap::Parser)]
struct Flags {
    /// Passes over the Japanese Vowels' training set
    #[arg(long, default_value_t = 15)]
    epochs: usize,
    /// Decides the noise, the first weights and the order of the utterances
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

fn inverse(matrix: Tensor<B, 2>) -> Tensor<B, 2> {
    let [a, b, c, d] = [0, 1, 2, 3].map(|index| matrix.to_data().iter::<f64>().nth(index).unwrap_or_default());
    Tensor::<B, 2>::from_data([[d, -b], [-c, a]], &matrix.device()) / (a * d - b * c)
}

/// A Kalman filter: the best estimate there is, for unit noise on the state and on the sensors.
fn kalman(observations: &Sequence<B>, a: Tensor<B, 2>, c: Tensor<B, 2>) -> Tensor<B, 3> {
    let (mut state, mut covariance) = (Tensor::zeros([1, 2], &a.device()), a.zeros_like());
    let estimates = observations.iter().map(|frame| {
        let prior = a.clone().t().matmul(covariance.clone()).matmul(a.clone()) + Tensor::eye(2, &a.device());
        covariance = inverse(inverse(prior) + c.clone().matmul(c.clone().t()));
        let predicted = state.clone().matmul(a.clone());
        let surprise = frame.value() - predicted.clone().matmul(c.clone());
        state = predicted + surprise.matmul(c.clone().t()).matmul(covariance.clone());
        state.clone()
    });
    Tensor::stack(estimates.collect(), 0)
}

fn track_an_object(flags: &Flags, device: &Device<B>) -> Result<()> {
    // A step takes a position and a fading velocity x to `x A`. Two sensors read `x C`.
    let a = Tensor::<B, 2>::from_data([[0.98, 0.0], [0.3, 0.9]], device);
    let c = Tensor::<B, 2>::from_data([[1.0, 0.4], [-0.3, 0.8]], device);
    // There are 200 steps of 50 runs, with noise on the state and on the sensors.
    let noise = Fill::normal(1.0).with_seed(flags.seed).tensor::<B, 3>([2 * 200, 50, 2], device)?.chunk(2, 0);
    let mut states = noise[0].clone().split(1, 0);
    for step in 1..states.len() {
        states[step] = states[step - 1].clone().matmul(a.clone().unsqueeze()) + states[step].clone();
    }
    let truth = Tensor::cat(states, 0);
    let observations = Sequence::from_values(truth.clone().matmul(c.clone().unsqueeze()) + noise[1].clone());

    let mut tracker = TrackerConfig::new(2, 2).init::<B>(device)?;
    let weights = [("layers.0.weight".into(), a.to_data()), ("layers.1.weight".into(), c.to_data())];
    let mut network = tracker.trainer().network();
    network.load_state_dict(weights.into())?;
    tracker.trainer_mut().set_network(network)?;
    tracker.trainer_mut().set_inference(InferenceConfig::new().with_steps(10))?;
    tracker.trainer_mut().configure(.., |layer| layer.inference_rate = 0.4)?;
    for (name, estimate) in [
        ("the sensors alone", observations.values().matmul(inverse(c.clone()).unsqueeze())),
        ("predictive coding", tracker.track(&observations, None, None)?.states.values()),
        ("a Kalman filter", kalman(&observations, a, c)),
    ] {
        let error = (estimate - truth.clone()).square().mean().into_scalar();
        common::print(format!("tracking, mean squared error of {name}: {error:.3}"))?;
    }
    Ok(())
}

fn run(flags: &Flags) -> common::Outcome {
    let device = common::device()?;
    track_an_object(flags, &device)?;

    let (train, test) = backburn::data::japanese_vowels();
    let mut tracker = TrackerConfig::new(48, 12).with_seed(flags.seed).init::<B>(&device)?;
    for epoch in 0..flags.epochs {
        tracker.trainer_mut().set_rate_scale(Schedule::new().factor(epoch, flags.epochs))?;
        for batch in SeriesBreeder::new(18)?.with_shuffle(flags.seed).breed(&train, epoch, &device)? {
            tracker.learn(&batch.sequence, None, Some(batch.mask.bool()))?;
        }
    }
    let test = SeriesBreeder::new(usize::MAX)?.breed::<B, _>(&test, 0, &device)?.remove(0);
    let predictions = tracker.track(&test.sequence, None, Some(test.mask.clone().bool()))?.predictions.values();
    // The mask keeps the padding after short utterances out of the errors.
    let (frames, mask) = (test.sequence.values(), test.mask.slice(1..).unsqueeze_dim::<3>(2));
    let repeated = frames.clone().slice(..-1);
    for (name, guess) in [("repeating the last frame", repeated), ("predictive coding", predictions.slice(1..))] {
        let error = ((guess - frames.clone().slice(1..)) * mask.clone()).square().mean() / mask.clone().mean();
        common::print(format!("vowels, next-frame mean squared error of {name}: {:.5}", error.into_scalar()))?;
    }
    Ok(())
}

fn main() -> std::process::ExitCode {
    common::main(run)
}
