//! Seeded random numbers. Burn's generator is shared by the whole process and differs between
//! backends, so it serves only where a user's own code expects it.

use std::time::{Duration, Instant};

use burn::{prelude::*, tensor::Distribution};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use rand_distr::StandardNormal;

use crate::{Error, Result};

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

/// Runs `work` with Burn's generator at this seed. Afterwards, the generator does not depend on what `work` drew.
pub(crate) fn with_backend_seed<B: Backend, T>(device: &B::Device, seed: u64, work: impl FnOnce() -> T) -> T {
    let next = backend_seed::<B>(device);
    B::seed(device, seed);
    let result = work();
    B::seed(device, next);
    result
}

/// A number that identifies where Burn's generator stands. Reading it moves the generator on.
pub(crate) fn position<B: Backend>(device: &B::Device) -> u64 {
    backend_seed::<B>(device)
}

/// Whether `found` is the [`position`] of Burn's generator when nothing has been drawn since it got this seed.
pub(crate) fn is_start<B: Backend>(device: &B::Device, seed: u64, found: u64) -> bool {
    // Another thread may draw during the comparison as well, but hardly just as much twice.
    (0..2).all(|_| {
        B::seed(device, seed);
        position::<B>(device) == found
    })
}

/// Runs `work`, which itself draws nothing. There is no result if another thread drew from Burn's generator meanwhile.
pub(crate) fn without_draws<B: Backend, T>(device: &B::Device, seed: u64, work: impl FnOnce() -> T) -> Option<T> {
    B::seed(device, seed);
    let result = work();
    is_start::<B>(device, seed, position::<B>(device)).then_some(result)
}

/// Whether two runs of some code gave the same tensors, apart from rounding. Other dropout masks change far more.
///
/// NaN counts as the same, so that it is reported as divergence.
pub(crate) fn same_results<B: Backend, const D: usize>(first: &[Tensor<B, D>], second: &[Tensor<B, D>]) -> bool {
    let is_same = |(first, second): (&Tensor<B, D>, &Tensor<B, D>)| {
        if first.dims() != second.dims() {
            return false;
        }
        // A GPU may pick another kernel for the same product, and round its inputs to ten bits.
        let tolerance = if super::host::holds::<B>(first.dtype()) { 1e-5 } else { 4e-3 };
        let largest = |values: Tensor<B, D>| super::to_f64s(values.abs().max())[0];
        let difference = largest(first.clone() - second.clone());
        difference == 0.0 || !difference.is_finite() || difference <= tolerance * largest(first.clone())
    };
    first.len() == second.len() && first.iter().zip(second).all(is_same)
}

/// Whether code that starts Burn's generator at the seed that it is given has other results under other seeds.
pub(crate) fn depends_on_seed<B: Backend, const D: usize>(
    run: &mut dyn FnMut(u64) -> Result<Vec<Tensor<B, D>>>,
) -> Result<bool> {
    let first = run(0)?;
    for seed in 1..4 {
        if !same_results(&first, &run(seed)?) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Decides how long work is repeated while other threads disturb its draws from Burn's generator.
pub(crate) struct Retries {
    count: usize,
    started: Instant,
}

impl Retries {
    /// Work is given up only once it has been repeated this often, and for [`DURATION`](Self::DURATION).
    const COUNT: usize = 20;
    const DURATION: Duration = Duration::from_secs(3);

    pub fn new() -> Self {
        Self { count: 0, started: Instant::now() }
    }

    /// The number of retries so far.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Counts a retry, or gives the error with which to give up.
    pub fn allow_another(&mut self) -> Result<()> {
        self.count += 1;
        if self.count > Self::COUNT && self.started.elapsed() > Self::DURATION {
            return Err(Error::other(format!(
                "in {} attempts, the passes of a step never saw the same dropout masks, since another thread keeps drawing \
                 from Burn's one random generator. Let other threads use generators of their own, such as those of `rand`",
                self.count
            )));
        }
        // The other thread may be about to finish.
        std::thread::yield_now();
        Ok(())
    }
}

/// Normal values with mean zero and this standard deviation.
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
