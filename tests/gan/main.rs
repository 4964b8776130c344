//! Populations and evolution.

#[path = "../common/mod.rs"]
mod common;

mod checkpoint;
mod coevolution;
mod evolution;
mod images;
mod metrics;
mod population;
mod synthesizer;
mod tables;

use backburn::gan::{Discriminator, Generator, Mlp, MlpConfig};
use burn::{
    backend::Autodiff,
    nn::{BatchNorm, BatchNormConfig, Linear, LinearConfig},
    prelude::*,
};

type I = common::B;
type B = Autodiff<I>;

/// Burn's random numbers belong to the whole process, and a `backward` can free nodes that another thread is joining.
fn turn() -> std::sync::MutexGuard<'static, ()> {
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    TURN.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

fn mlp(sizes: &[usize], seed: u64) -> Mlp<B> {
    MlpConfig::new(sizes.to_vec()).with_seed(seed).init(&Default::default()).unwrap()
}

/// A user's module with lazy parameters and running statistics.
#[derive(Module, Debug)]
struct Normed<B: Backend> {
    first: Linear<B>,
    norm: BatchNorm<B>,
    last: Linear<B>,
}

fn normed(d_input: usize, d_output: usize) -> Normed<B> {
    let device = Default::default();
    Normed {
        first: LinearConfig::new(d_input, 4).init(&device),
        norm: BatchNormConfig::new(4).init(&device),
        last: LinearConfig::new(4, d_output).init(&device),
    }
}

impl<B: Backend> Normed<B> {
    fn forward(&self, input: Tensor<B, 2>) -> Tensor<B, 2> {
        self.last.forward(self.norm.forward(self.first.forward(input)).tanh())
    }

    fn running_mean(&self) -> Vec<f64> {
        common::values(self.norm.running_mean.value_sync())
    }
}

impl<B: Backend> Generator<B, 2> for Normed<B> {
    fn d_noise(&self) -> usize {
        self.first.weight.dims()[0]
    }

    fn generate(&self, noise: Tensor<B, 2>) -> Tensor<B, 2> {
        self.forward(noise)
    }
}

impl<B: Backend> Discriminator<B, 2> for Normed<B> {
    fn discriminate(&self, samples: Tensor<B, 2>) -> Tensor<B, 2> {
        self.forward(samples)
    }
}

/// Makes images of 1 × 2 × 2, or discriminates them.
#[derive(Module, Debug)]
struct Pictorial<B: Backend> {
    inner: Mlp<B>,
}

impl<B: Backend> Generator<B, 4> for Pictorial<B> {
    fn d_noise(&self) -> usize {
        self.inner.d_noise()
    }

    fn generate(&self, noise: Tensor<B, 2>) -> Tensor<B, 4> {
        self.inner.forward(noise).reshape([-1, 1, 2, 2])
    }
}

impl<B: Backend> Discriminator<B, 4> for Pictorial<B> {
    fn discriminate(&self, samples: Tensor<B, 4>) -> Tensor<B, 2> {
        self.inner.forward(samples.flatten(1, 3))
    }
}
