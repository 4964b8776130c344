//! Seeded random numbers. Burn's generator is shared by the whole process and differs between
//! backends, so it serves only where a user's own code expects it.

use burn::{prelude::*, tensor::Distribution};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use rand_distr::StandardNormal;

pub(crate) type Rng = Xoshiro256PlusPlus;

/// What numbers are drawn for. Each purpose has streams of its own, so none disturbs another.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Weights = 1,
    Feedback = 2,
    Shuffle = 3,
    Split = 4,
    Fill = 5,
    Buckets = 6,
    Centers = 7,
    Evolution = 8,
    Samples = 9,
    Nudging = 10,
    Dropout = 12,
    Augmentation = 13,
    Coding = 14,
    Noise = 15,
}

/// Stream number `index` of a purpose. A run's random state is thus its seed and its counters.
pub(crate) fn generator(seed: u64, purpose: Purpose, index: u64) -> Rng {
    let mix = |key: u64| Rng::seed_from_u64(key).random::<u64>();
    Rng::seed_from_u64(mix(mix(seed) ^ purpose as u64) ^ index)
}

/// A seed that is drawn from Burn's generator.
pub(crate) fn backend_seed<B: Backend>(device: &B::Device) -> u64 {
    let draws = Tensor::<B, 1>::random([4], Distribution::Default, device);
    crate::compute::to_f64s(draws).into_iter().fold(0, |seed, draw| seed << 16 | (draw * 65_536.0) as u64)
}

/// Runs `work` with Burn's generator at this seed. What it gives afterwards depends only on where it was before.
pub(crate) fn with_backend_seed<B: Backend, T>(device: &B::Device, seed: u64, work: impl FnOnce() -> T) -> T {
    let next = backend_seed::<B>(device);
    B::seed(device, seed);
    let result = work();
    B::seed(device, next);
    result
}

pub(crate) fn normal<B: Backend, const D: usize>(
    shape: [usize; D],
    deviation: f64,
    generator: &mut Rng,
    device: &B::Device,
) -> Tensor<B, D> {
    let values: Vec<B::FloatElem> =
        (0..shape.iter().product()).map(|_| (deviation * generator.sample::<f64, _>(StandardNormal)).elem()).collect();
    Tensor::from_data(TensorData::new(values, shape), crate::compute::home::<B>(device))
}
