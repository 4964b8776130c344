//! Long loops hold no more memory than short ones. One test alone, since the allocator sees every thread.
#![cfg(not(feature = "_gpu"))]

mod common;

use backburn::{
    autograd::{Function, Variable},
    gan::{
        CoevolutionConfig, Discriminator, Diversity, EvolutionConfig, Member, Mlp, MlpConfig, Population, offspring,
    },
};
use burn::{backend::Autodiff, prelude::*};
use common::{B, uniform};
use peak_alloc::PeakAlloc;

#[global_allocator]
static ALLOCATOR: PeakAlloc = PeakAlloc;

/// A discriminator of the user's own. It goes through Burn's autodiff, and some of its passes are never run backward.
#[derive(Module, Debug)]
struct CustomDiscriminator<B: Backend> {
    inner: Mlp<B>,
}

impl<B: Backend> Discriminator<B, 2> for CustomDiscriminator<B> {
    fn discriminate(&self, samples: Tensor<B, 2>) -> Tensor<B, 2> {
        self.inner.forward(samples)
    }
}

fn assert_flat(what: &str, rounds: usize, mut round: impl FnMut()) {
    for _ in 0..rounds / 10 {
        round();
    }
    let early = ALLOCATOR.current_usage();
    for _ in 0..rounds {
        round();
    }
    let growth = ALLOCATOR.current_usage().saturating_sub(early);
    assert!(growth < 50_000, "{what} grew by {growth} bytes");
}

#[test]
fn memory_is_flat() {
    let mlp = |sizes: &[usize]| MlpConfig::new(sizes.to_vec()).init::<Autodiff<B>>(&Default::default()).unwrap();
    let population = || Population::new(vec![Member::new(mlp(&[2, 4, 2])).unwrap()]).unwrap();
    let (config, real) = (EvolutionConfig::new().with_batch_size(4), uniform::<B, 2>([4, 2], 0));

    let by_hand = config.init(population(), mlp(&[2, 4, 1])).unwrap();
    let by_autodiff = config
        .with_diversity(Diversity::Distance)
        .init(population(), CustomDiscriminator { inner: mlp(&[2, 1]) })
        .unwrap();
    for (what, mut evolution) in [("evolution by hand", by_hand), ("evolution by autodiff", by_autodiff)] {
        assert_flat(what, 10_000, || drop(evolution.generation(real.clone(), std::slice::from_ref(&real)).unwrap()));
    }

    let watched = EvolutionConfig::new().init(population(), mlp(&[2, 4, 1])).unwrap();
    assert_flat("reading the population", 1000, || drop(watched.population()));
    let (mut pooled, parent) = (population(), mlp(&[2, 4, 2]));
    assert_flat("pooling", 1000, || drop(pooled.pool::<2>(&[uniform([3, 2], 0)]).unwrap()));
    assert_flat("offspring", 1000, || drop(offspring(&parent)));
    let mut shared = CoevolutionConfig::new()
        .with_batch_size(4)
        .init(population(), vec![CustomDiscriminator { inner: mlp(&[2, 2]) }])
        .unwrap();
    assert_flat("coevolution", 2000, || drop(shared.generation(real.clone(), None, 0, 1).unwrap()));

    let function = Function::<B>::from_burn("square", |inputs| Ok(vec![inputs[0].flat().square().exp().into()]));
    assert_flat("a function that is only run forward", 2000, || {
        drop(function.call(&[&Variable::new(real.clone())]).unwrap())
    });
}
