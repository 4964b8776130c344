//! Error-based, Monte Carlo and bidirectional settling, precisions and forward updates. `make_method_cases.py` writes the cases.

use backburn::{
    OptimizerConfig, OptimizerKind,
    pc::{DirectFeedback, InferenceConfig, KppcNetworkConfig, Output, Trainer},
};
use burn::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    TOLERANCE,
    common::{B, assert_close, values},
    flat,
    layers::{Flat, assert_holds, holding},
    load_from, matrix, on_each_backend, own_cases,
};

#[derive(Deserialize)]
pub struct Case {
    pub network: KppcNetworkConfig,
    pub inference: InferenceConfig,
    pub rate: f64,
    pub inference_rate: f64,
    pub initial: Flat,
    pub input: Value,
    pub target: Value,
    states: Value,
    energy: Option<f64>,
    pub after: Flat,
}

pub fn cases() -> Vec<(String, Case)> {
    load_from(own_cases(), &["methods"])
}

fn replay<B: Backend>() {
    for (path, case) in cases() {
        let mut trainer = Trainer::new(holding::<B>(&case.network, &case.initial)).unwrap();
        let sgd = OptimizerConfig::new(OptimizerKind::Sgd, case.rate).with_decay(0.0);
        trainer.set_inference(case.inference).unwrap();
        trainer.configure(.., |layer| (layer.weights, layer.inference_rate) = (sgd, case.inference_rate)).unwrap();

        let mut settled = trainer.clone();
        settled.set_rule(|trainer| trainer.settle().map(drop));
        for trainer in [&mut trainer, &mut settled] {
            trainer.step(matrix(&case.input), matrix(&case.target)).unwrap();
            let states = (1..case.network.layers.len()).flat_map(|state| values(trainer.state(state).unwrap()));
            assert_close(&Vec::from_iter(states), &flat(&case.states), TOLERANCE, &format!("{path}, the states"));
        }
        if let Some(energy) = case.energy {
            assert_close(&[settled.energy(..).unwrap()], &[energy], TOLERANCE, &format!("{path}, the energy"));
        }
        assert_holds(&trainer.network(), &case.after, &path);
    }
}

#[test]
fn the_methods_match_autograd() {
    on_each_backend!(replay);
}

#[test]
#[cfg(feature = "flex")]
fn they_do_on_the_portable_kernels_too() {
    backburn::with_portable_kernels(replay::<burn::backend::Flex>);
}

/// The cases take their noise as an input. With no weights, at rate 1 and σ² = ½, each step replaces a state by its ξ.
#[test]
fn the_noise_of_the_cases_is_that_of_seed_0() {
    let mut config =
        KppcNetworkConfig::from_sizes(&[1, 6]).with_direct(DirectFeedback::None).with_output(Output::Squared);
    config.layers[0].unit.deviation = Some(0.0);
    let mut trainer = Trainer::<B>::new(config.init(&Default::default()).unwrap()).unwrap();
    trainer.set_inference(InferenceConfig::new().with_noise(0.5)).unwrap();
    trainer.configure(.., |layer| layer.inference_rate = 1.0).unwrap();
    trainer.clamp_input(Tensor::ones([5, 1], &Default::default())).and_then(|()| trainer.initialize(..)).unwrap();
    let drawn: Vec<f64> =
        (0..6).flat_map(|_| values(trainer.settle().and_then(|_| trainer.state(1)).unwrap())).collect();
    let stated: Value = serde_json::from_slice(&std::fs::read(own_cases().join("noise.json")).unwrap()).unwrap();
    assert_close(&drawn, &flat(&stated), 1e-5, &format!("the noise {drawn:.6?}"));
}
