//! Norms, shortcuts, blocks and every kind of convolution, under each rule. `make_layer_cases.py` writes the cases.

use std::collections::BTreeMap;

use backburn::{
    OptimizerConfig, OptimizerKind,
    pc::{DirectFeedback, InferenceConfig, KppcNetwork, KppcNetworkConfig, Trainer},
};
use burn::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    TOLERANCE,
    common::{assert_close, numbers, values},
    load_from, matrix, on_each_backend, own_cases,
};

pub type Flat = BTreeMap<String, Vec<f64>>;

#[derive(Deserialize)]
struct Case {
    network: KppcNetworkConfig,
    frozen: Vec<usize>,
    steps: usize,
    rate: f64,
    feedback_rate: f64,
    inference_rate: f64,
    direct_rate: f64,
    initial: Flat,
    input: Value,
    target: Value,
    inference: Vec<f64>,
    prediction: Vec<f64>,
    rules: BTreeMap<String, Outcome>,
}

#[derive(Deserialize)]
struct Outcome {
    feedback: Flat,
    after: Flat,
}

pub fn holding<B: Backend>(config: &KppcNetworkConfig, tensors: &Flat) -> KppcNetwork<B> {
    let mut network = config.init(&Default::default()).unwrap();
    let stated = |(name, own): (String, TensorData)| (name.clone(), TensorData::new(tensors[&name].clone(), own.shape));
    network.load_state_dict(network.state_dict().into_iter().map(stated).collect()).unwrap();
    network
}

pub fn assert_holds<B: Backend>(network: &KppcNetwork<B>, tensors: &Flat, what: &str) {
    let found = network.state_dict();
    assert!(found.keys().eq(tensors.keys()), "{what}: {:?}", found.keys());
    for (name, data) in found {
        assert_close(&numbers(&data), &tensors[&name], TOLERANCE, &format!("{what}, {name}"));
    }
}

fn replay<B: Backend>(rules: &[DirectFeedback]) {
    for (path, case) in load_from::<Case>(own_cases(), &["layers"]) {
        for &direct in rules {
            let (outcome, what) = (&case.rules[&direct.to_string()], format!("{path} under {direct}"));
            let initial = case.initial.clone().into_iter().chain(outcome.feedback.clone()).collect();
            let network = holding::<B>(&case.network.clone().with_direct(direct), &initial);
            let network = case.frozen.iter().fold(network, |network, &layer| network.freeze(layer).unwrap());
            assert_close(&values(network.forward(matrix(&case.input))), &case.inference, TOLERANCE, &what);

            let mut trainer = Trainer::new(network).unwrap();
            let sgd = |rate: f64| OptimizerConfig::new(OptimizerKind::Sgd, rate).with_decay(0.0);
            trainer.set_inference(InferenceConfig::new().with_steps(case.steps)).unwrap();
            trainer
                .configure(.., |layer| {
                    (layer.weights, layer.feedback) = (sgd(case.rate), sgd(case.feedback_rate));
                    (layer.inference_rate, layer.direct_rate) = (case.inference_rate, case.direct_rate);
                })
                .unwrap();
            let prediction = trainer.step(matrix(&case.input), matrix(&case.target)).unwrap();
            assert_close(&values(prediction), &case.prediction, TOLERANCE, &what);
            assert_holds(&trainer.network(), &outcome.after, &what);
        }
    }
}

const RULES: [DirectFeedback; 4] =
    [DirectFeedback::Primed, DirectFeedback::Gated, DirectFeedback::Plain, DirectFeedback::None];

#[test]
fn the_image_layers_match_autograd() {
    on_each_backend!(replay, &RULES);
}

/// A GPU has no other kernels for these layers.
#[test]
#[cfg(feature = "flex")]
fn they_do_on_the_portable_kernels_too() {
    backburn::with_portable_kernels(|| replay::<burn::backend::Flex>(&RULES));
}
