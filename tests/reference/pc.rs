use backburn::{
    Activation, OptimizerConfig,
    pc::{DirectFeedback, InferenceConfig, KppcNetworkConfig, Output, StateDict, Trainer},
};
use burn::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    TOLERANCE,
    common::{assert_close, assert_same_parameters, values},
    data, flat, load, matrix, on_each_backend,
};

#[derive(Deserialize)]
pub struct Case {
    pub sizes: Vec<usize>,
    pub activations: Vec<Activation>,
    pub output: Output,
    pub direct: DirectFeedback,
    pub direct_rate: f64,
    pub inference_rate: f64,
    pub inference_steps: usize,
    pub weight_optimizer: Value,
    pub feedback_optimizer: Value,
    pub initial: Value,
    pub batches: Vec<Value>,
}

pub fn optimizer(stated: &Value) -> OptimizerConfig {
    // SGD states no betas.
    let mut full = serde_json::to_value(OptimizerConfig::new(backburn::OptimizerKind::Sgd, 0.0)).unwrap();
    full.as_object_mut().unwrap().extend(stated.as_object().unwrap().clone());
    serde_json::from_value(full).unwrap()
}

fn parameters(stated: &Value, direct: DirectFeedback) -> StateDict {
    // The cases list a Ψ even where no rule uses it.
    let parts = [("weights", "weight"), ("biases", "bias"), ("feedback", "feedback")];
    let parts = &parts[..if direct == DirectFeedback::None { 2 } else { 3 }];
    let named = |&(list, part): &(&str, &'static str)| {
        stated[list]
            .as_array()
            .unwrap()
            .iter()
            .enumerate()
            .map(move |(layer, nested)| (format!("layers.{layer}.{part}"), data(nested)))
    };
    parts.iter().flat_map(named).collect()
}

fn trainer<B: Backend>(case: &Case) -> Trainer<B> {
    let mut config = KppcNetworkConfig::from_sizes(&case.sizes).with_direct(case.direct).with_output(case.output);
    config.layers.iter_mut().zip(&case.activations).for_each(|(layer, &activation)| layer.unit.activation = activation);
    let mut network = config.init(&Default::default()).unwrap();
    network.load_state_dict(parameters(&case.initial, case.direct)).unwrap();

    let mut trainer = Trainer::new(network).unwrap();
    trainer.set_inference(InferenceConfig::new().with_steps(case.inference_steps)).unwrap();
    trainer
        .configure(.., |layer| {
            (layer.weights, layer.feedback) = (optimizer(&case.weight_optimizer), optimizer(&case.feedback_optimizer));
            (layer.inference_rate, layer.direct_rate) = (case.inference_rate, case.direct_rate);
        })
        .unwrap();
    trainer
}

type Step<B> = fn(&mut Trainer<B>, Tensor<B, 2>, Tensor<B, 2>) -> backburn::Result<Tensor<B, 2>>;

/// A step from the public phases, each called for one layer at a time, from the top.
fn layer_by_layer<B: Backend>(
    trainer: &mut Trainer<B>,
    input: Tensor<B, 2>,
    target: Tensor<B, 2>,
) -> backburn::Result<Tensor<B, 2>> {
    let depth = trainer.learning().len();
    let down = || (0..depth).rev();
    trainer.reset(..)?;
    trainer.clamp_input(input)?;
    trainer.clamp_target(target)?;
    (0..depth).try_for_each(|layer| trainer.initialize(layer))?;
    trainer.compute_errors(depth - 1)?;
    let prediction = trainer.prediction(depth - 1)?;
    down().try_for_each(|layer| trainer.direct_feedback(layer))?;
    down().try_for_each(|layer| trainer.compute_errors(layer))?;
    for _ in 0..trainer.inference().steps {
        down().try_for_each(|state| trainer.update_states(state))?;
        down().try_for_each(|layer| trainer.compute_errors(layer))?;
    }
    down().try_for_each(|layer| trainer.update_weights(layer))?;
    Ok(prediction)
}

fn replay<B: Backend>() {
    for (name, case) in load::<Case>(&["pc", "primed"]) {
        println!("{name}");
        for step in [Trainer::step as Step<B>, layer_by_layer] {
            let mut trainer = trainer::<B>(&case);
            for batch in &case.batches {
                let (input, target) = (matrix::<B>(&batch["input"]), matrix(&batch["target"]));
                let expected = flat(&batch["prediction"]);
                assert_close(&values(trainer.network().forward(input.clone())), &expected, TOLERANCE, "forward");
                assert_close(&values(step(&mut trainer, input, target).unwrap()), &expected, TOLERANCE, "prediction");

                let states: Vec<f64> =
                    (1..case.sizes.len() - 1).flat_map(|state| values(trainer.state(state).unwrap())).collect();
                assert_close(&states, &flat(&batch["states"]), TOLERANCE, "states");
                assert_close(&[trainer.energy(..).unwrap()], &flat(&batch["energy"]), TOLERANCE, "energy");
                assert_same_parameters(
                    &trainer.network().state_dict(),
                    &parameters(&batch["after"], case.direct),
                    TOLERANCE,
                );
            }
        }
    }
}

#[test]
fn tuned_kernels_replay_every_case() {
    on_each_backend!(replay);
}

#[test]
#[cfg_attr(feature = "cuda", ignore = "Burn's own product rounds to TF32 there")]
fn portable_kernels_replay_every_case() {
    backburn::with_portable_kernels(|| on_each_backend!(replay));
}
