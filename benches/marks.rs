//! The time and the memory of a marked transformer's step, beside Burn's backprop on the same model.

mod common;
#[path = "../examples/language/model.rs"]
mod model;

use backburn::{
    DefaultBackend,
    optim::{AdamWConfig, GradientsParams, Optimizer},
    pc::{Cuts, MarkedRule, MarkedRuleConfig, States},
};
use burn::{module::AutodiffModule, prelude::*, tensor::Distribution};
use common::{Contender, Pace, race_at};
use model::{Transformer, cross_entropy};
use peak_alloc::PeakAlloc;

#[global_allocator]
static ALLOCATOR: PeakAlloc = PeakAlloc;

type A = burn::backend::Autodiff<DefaultBackend>;

const ALPHABET: usize = 65;

/// Characters, and the one that follows each.
type Batch = [Tensor<A, 2, Int>; 2];

/// A way to get the gradients of a batch.
enum Learning {
    Backprop,
    ByMatrices(MarkedRule<A>),
    ByHead(MarkedRule<A>),
    ByBlocks(MarkedRule<A>, usize),
}

impl Learning {
    fn gradients(&self, model: &Transformer<A>, [tokens, next]: &Batch) -> GradientsParams {
        let forward = |model: &Transformer<A>, states: &mut States<A>| model.forward(tokens.clone(), states);
        let loss = |logits: Tensor<A, 3>| cross_entropy(logits, next);
        match self {
            Self::Backprop => GradientsParams::from_grads(loss(forward(model, &mut States::off())).backward(), model),
            Self::ByMatrices(rule) => rule.gradients(model, forward, loss).unwrap().gradients,
            Self::ByHead(rule) => rule.gradients_by_head(model, forward, Transformer::head, loss).unwrap().gradients,
            Self::ByBlocks(rule, _) => {
                rule.gradients_by_readouts(model, forward, Transformer::readout, loss).unwrap().gradients
            }
        }
    }
}

fn rule(cuts: impl Into<Cuts>) -> MarkedRule<A> {
    MarkedRuleConfig::new().with_cuts(cuts).init().unwrap()
}

/// The sizes here and below, but for the blocks, are the defaults of the example `language`.
fn batch() -> Batch {
    let characters = |()| Tensor::random([32, 64], Distribution::Uniform(0.0, ALPHABET as f64), &Default::default());
    [(); 2].map(characters)
}

fn stepping(learning: Learning, blocks: usize) -> impl FnMut() {
    let (batch, mut optimizer) = (batch(), AdamWConfig::new().init());
    let (readouts, device) = (if let Learning::ByBlocks(_, cuts) = learning { cuts } else { 0 }, Default::default());
    let mut model = Some(Transformer::new(ALPHABET, [64, 64, blocks], readouts, &device));
    move || {
        let gradients = learning.gradients(model.as_ref().unwrap(), &batch);
        model = model.take().map(|model| optimizer.step(1e-5, model, gradients));
    }
}

fn time() {
    let ways = [
        ("Burn's backprop", Learning::Backprop),
        ("the default, by the head", Learning::ByHead(MarkedRuleConfig::new().init().unwrap())),
        ("1 cut, by the head", Learning::ByHead(rule(1))),
        ("2 cuts, by the head", Learning::ByHead(rule(2))),
        ("2 cuts, by matrices", Learning::ByMatrices(rule(2))),
        ("2 cuts, by extra blocks", Learning::ByBlocks(rule(2), 2)),
        ("all marks, T = 1, by the head", Learning::ByHead(rule(Cuts::All))),
    ];
    let contenders = ways.map(|(name, learning)| Contender::new(name, stepping(learning, 6)));
    let (model, batch) = (Transformer::<A>::new(ALPHABET, [64, 64, 6], 0, &Default::default()).valid(), batch());
    let forward = move || drop(model.forward(batch[0].clone().inner(), &mut States::off()));
    let contenders = contenders.into_iter().chain([Contender::new("a forward pass alone", forward)]);
    race_at(Pace::BRIEF, "6 blocks of 64, context 64, batch 32", contenders.collect());
}

fn memory() {
    println!("\nthe most bytes allocated at 16 blocks, the model's included: in the first step, and in the second");
    let mut backprop = None;
    for (name, learning) in [
        ("Burn's backprop", Learning::Backprop),
        ("3 cuts, by the head", Learning::ByHead(rule(3))),
        ("3 cuts, by extra blocks", Learning::ByBlocks(rule(3), 3)),
        ("all marks, T = 1, by the head", Learning::ByHead(rule(Cuts::All))),
    ] {
        let before = ALLOCATOR.current_usage();
        let mut step = stepping(learning, 16);
        let peaks = [(); 2].map(|()| {
            ALLOCATOR.reset_peak_usage();
            step();
            (ALLOCATOR.peak_usage() - before) as f64 / 1e6
        });
        let ([first, second], [_, base]) = (peaks, *backprop.get_or_insert(peaks));
        println!("  {name:<52}{first:>8.1} MB {:>5.2}x{second:>8.1} MB {:>5.2}x", first / base, second / base);
    }
}

fn main() {
    common::run(&[("time", time), ("memory", memory)]);
}
