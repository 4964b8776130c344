//! Local rules in models made of Burn's own modules.
#![cfg(feature = "flex")]

#[path = "../common/mod.rs"]
mod common;

mod cuts;
mod exact;
mod frozen;
mod layouts;
mod masks;
mod methods;
mod mistakes;
mod models;
mod runs;
mod saving;
mod text;

use std::sync::{Mutex, MutexGuard, PoisonError};

use backburn::pc::{DirectFeedback, InferenceConfig, MarkedRule, MarkedRuleConfig, States};
use burn::{
    backend::{Autodiff, Flex},
    module::{ModuleVisitor, Param},
    nn::{Linear, LinearConfig},
    optim::GradientsParams,
    prelude::*,
    tensor::activation::log_softmax,
};
use common::{one_hot, uniform, values};
use peak_alloc::PeakAlloc;

#[global_allocator]
static ALLOCATOR: PeakAlloc = PeakAlloc;

type A = Autodiff<Flex>;
type Chain = Vec<Linear<A>>;

/// Burn's generator, its graphs and the allocator belong to the whole process, so the tests take turns.
fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    A::seed(&Default::default(), 0);
    turn
}

fn config(direct: DirectFeedback, steps: usize) -> MarkedRuleConfig {
    MarkedRuleConfig::new().with_direct(direct).with_inference(InferenceConfig::new().with_steps(steps))
}

fn primed(steps: usize) -> MarkedRule<A> {
    config(DirectFeedback::Primed, steps).init().unwrap()
}

fn linear(from: usize, to: usize) -> Linear<A> {
    let layer = LinearConfig::new(from, to).init(&Default::default());
    // Clones of a module that is still lazy would draw other weights.
    layer.num_params();
    layer
}

fn chain(sizes: &[usize]) -> Chain {
    sizes.windows(2).map(|pair| linear(pair[0], pair[1])).collect()
}

/// On a fixed batch of 6 rows.
fn run_chain(chain: &Chain, states: &mut States<A>) -> Tensor<A, 2> {
    let first = chain[0].forward(uniform([6, chain[0].weight.dims()[0]], 1));
    chain[1..].iter().fold(first, |z, layer| layer.forward(states.mark(z).tanh()))
}

/// Row `n` belongs to class `n` modulo the classes.
fn cross_entropy(logits: Tensor<A, 2>) -> Tensor<A, 1> {
    -(one_hot(logits.dims()) * log_softmax(logits, 1)).sum_dim(1).mean()
}

/// Each float tensor's values, and its gradient if it has one.
fn contents(model: &impl Module<A>, gradients: &GradientsParams) -> (Vec<f64>, Vec<Option<Vec<f64>>>) {
    struct Read<'a>(&'a GradientsParams, Vec<f64>, Vec<Option<Vec<f64>>>);
    impl ModuleVisitor<A> for Read<'_> {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<A, D>>) {
            self.1.extend(values(param.val()));
            self.2.push(self.0.get::<Flex, D>(param.id).map(values));
        }
    }
    // Recording brings running statistics up to date.
    model.clone().into_record();
    let mut read = Read(gradients, Vec::new(), Vec::new());
    model.visit(&mut read);
    (read.1, read.2)
}

fn weights(model: &impl Module<A>) -> Vec<f64> {
    contents(model, &GradientsParams::new()).0
}

#[track_caller]
fn assert_same_gradients(model: &impl Module<A>, found: &GradientsParams, expected: &GradientsParams) {
    let [found, expected] = [found, expected].map(|gradients| contents(model, gradients).1);
    assert!(expected.iter().flatten().flatten().any(|value| value.abs() > 1e-3));
    for (index, (found, expected)) in found.into_iter().zip(expected).enumerate() {
        common::assert_close(
            &found.unwrap_or_default(),
            &expected.unwrap_or_default(),
            2e-5,
            &format!("tensor {index}"),
        );
    }
}
