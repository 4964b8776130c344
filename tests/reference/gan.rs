use backburn::{
    Activation, OptimizerConfig, OptimizerKind,
    gan::{Discriminator, EvolutionConfig, Generator, Member, Mlp, MlpConfig, Population, flatten, load_flat},
};
use burn::{backend::Autodiff, module::AutodiffModule, prelude::*};
use serde_json::Value;

use crate::{
    TOLERANCE,
    common::{self, assert_close, values},
    data, flat, load, matrix,
};

type B = Autodiff<common::B>;

/// A user's own module, which evolution can differentiate only by autodiff.
#[derive(Module, Debug)]
struct Own<B: Backend> {
    inner: Mlp<B>,
    independent: bool,
}

impl<B: Backend> Generator<B, 2> for Own<B> {
    fn d_noise(&self) -> usize {
        self.inner.d_noise()
    }

    fn generate(&self, noise: Tensor<B, 2>) -> Tensor<B, 2> {
        self.inner.forward(noise)
    }
}

impl<B: Backend> Discriminator<B, 2> for Own<B> {
    fn discriminate(&self, samples: Tensor<B, 2>) -> Tensor<B, 2> {
        self.inner.forward(samples)
    }

    fn rows_are_independent(&self) -> bool {
        self.independent
    }
}

fn mlp(parameters: &Value) -> Mlp<B> {
    let shapes: Vec<_> = parameters.as_array().unwrap().iter().step_by(2).map(|weight| data(weight).shape).collect();
    let sizes = [shapes[0][0]].into_iter().chain(shapes.iter().map(|shape| shape[1])).collect();
    let mut mlp = MlpConfig::new(sizes).with_activation(Activation::Tanh).init(&Default::default()).unwrap();
    load_flat(&mut mlp, Tensor::from_data(&flat(parameters)[..], &Default::default())).unwrap();
    mlp
}

fn replay<M>(wrap: impl Fn(Mlp<B>) -> M)
where
    M: Generator<B, 2> + Discriminator<B, 2> + AutodiffModule<B> + 'static,
    M::InnerModule: Generator<common::B, 2> + Discriminator<common::B, 2> + 'static,
{
    for (name, case) in load::<Value>(&["gan"]) {
        let population = Population::new(vec![Member::new(wrap(mlp(&case["generator"]))).unwrap()]).unwrap();
        let mut evolution = EvolutionConfig::new()
            .with_generator_optimizer(OptimizerConfig::new(OptimizerKind::Sgd, case["rate"].as_f64().unwrap()))
            .with_diversity_weight(case["gamma"].as_f64().unwrap())
            .init(population, wrap(mlp(&case["discriminator"])))
            .unwrap();
        let children = evolution.vary(matrix(&case["noise"])).unwrap();
        let scores = evolution.score(&children, matrix(&case["evaluation_noise"]), matrix(&case["real"])).unwrap();
        assert_eq!(children.len(), case["children"].as_object().unwrap().len());

        for (child, score) in children.iter().zip(scores) {
            let (lineage, what) = (child.lineage(), format!("{name}, {}", child.lineage().mutation));
            let expected = &case["children"][&*lineage.mutation];
            assert_close(&values(flatten(&child.member())), &flat(&expected["parameters"]), TOLERANCE, &what);
            let numbers = ["loss", "quality", "diversity", "fitness"].map(|field| expected[field].as_f64().unwrap());
            assert_close(&[lineage.loss, score.quality, score.diversity, score.fitness], &numbers, TOLERANCE, &what);
        }
    }
}

#[test]
fn hand_written_passes_replay_every_case() {
    replay(|mlp| mlp);
    backburn::with_portable_kernels(|| replay(|mlp| mlp));
}

#[test]
fn autodiff_replays_every_case_with_and_without_shared_passes() {
    for independent in [true, false] {
        replay(|inner| Own { inner, independent });
    }
}
