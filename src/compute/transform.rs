//! Operations that take each sample by itself, and that mix its values: pooling, norms and the like.

use burn::prelude::Backend;
use rand::RngExt;
use rand_distr::StandardNormal;

use super::{
    Matrices, Pooling, Shrinking,
    random::{self, Purpose},
};

/// Each lists `[inputs] → [outputs]`. An input of one fixed row serves every sample.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Transform {
    /// `[images] → [grids]`
    Shrink(Shrinking),
    /// The transpose of that.
    Spread(Shrinking),
    /// `[images, bias?] → [pooled, switches?]`. A switch says which cell of a window was the largest.
    Pool(Pooled),
    /// `[error, switches?] → [error before pooling]`
    Unpool(Pooled),
    /// `[values] → [those that are kept, scaled up]`. It is its own transpose.
    Drop(Dropout),
    Norm(Normed, NormPass),
    /// `[targets, probabilities, class weights?] → [errors]`
    Weigh(Weighing),
    /// `[e, ln π] → [π e]`, with one π or one for each column.
    Precise,
    /// `[e, ln π] → [½ (1 − π e²)]`
    Slack,
    /// `[values] → [normal numbers in their shape]`: the program's draw with this number.
    Normal(u64),
}

impl Transform {
    pub const MOST_INPUTS: usize = 7;
}

/// The error of a cross-entropy whose targets are smoothed to y and then weighed to `w y`: `w y − m p`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Weighing {
    pub smoothing: f64,
    /// Whether the columns are the classes of one choice, and `m = Σ w y`. Otherwise each is a choice between two, and
    /// `m = w y + 1 − y`.
    pub is_exclusive: bool,
}

impl Weighing {
    /// What smoothing adds to each of so many targets.
    pub fn floor(&self, columns: usize) -> f64 {
        self.smoothing / if self.is_exclusive { columns as f64 } else { 2.0 }
    }

    pub fn smooth<B: Backend>(&self, targets: Matrices<B>) -> Matrices<B> {
        let floor = self.floor(targets.dims()[2]);
        targets * (1.0 - self.smoothing) + floor
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Pooled {
    pub channels: usize,
    pub image: [usize; 2],
    pub pooling: Pooling,
}

impl Pooled {
    pub fn places(&self) -> [usize; 2] {
        self.pooling.window().places(self.image)
    }

    pub fn has_switches(&self) -> bool {
        matches!(self.pooling, Pooling::Max(_))
    }
}

/// A sample as a norm sees it. Each group of neighbouring channels has one mean and one variance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Normed {
    pub channels: usize,
    pub pixels: usize,
    pub groups: usize,
    pub epsilon: f64,
}

/// With `x̂ = (x − mean) / √(variance + ε)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum NormPass {
    /// `[x] → [mean, variance]` of each group.
    Measure,
    /// `[mean, variance, centre] → [variance + (mean − centre)²]`
    Recentre,
    /// `[x, mean, variance, gain, bias?] → [gain · x̂ + bias]`
    Apply,
    /// `[x, mean, variance, e] → [Σ e, Σ e x̂]` of each channel.
    Project,
    /// `[x, mean, variance, e, gain, Σ e?, Σ e x̂?] → [the gradient by x]`. Without the sums, the statistics are constants.
    Back,
}

/// What decides the random numbers of a step.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Draw {
    pub seed: u64,
    pub step: u64,
    /// Where this rank's samples start in the whole batch.
    pub first_row: usize,
    /// The normal draws of the run before this program's.
    pub normals: u64,
}

impl Draw {
    /// One sample's numbers in a [normal draw](Transform::Normal).
    pub fn normal(&self, number: u64, row: usize) -> impl Iterator<Item = f32> + use<> {
        let seed = random::generator(self.seed, Purpose::Noise, self.normals + number).random();
        random::generator(seed, Purpose::Noise, (self.first_row + row) as u64).sample_iter(StandardNormal)
    }

    /// Random bits for one sample, in one of a network's streams.
    pub fn bits(&self, stream: u64, row: usize) -> u64 {
        let next = |seed: u64, index: u64| random::generator(seed, Purpose::Dropout, index).random::<u64>();
        [self.step, stream, (self.first_row + row) as u64].into_iter().fold(self.seed, next)
    }
}

/// A mask is a function of the [`Draw`], so it is never stored, and is the same on every backend.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Dropout {
    pub probability: f64,
    pub stream: u64,
}

impl Dropout {
    /// The factor on each column of one sample.
    #[inline(always)]
    pub fn mask(&self, draw: &Draw, row: usize) -> impl Fn(usize) -> f32 + use<> {
        let (bits, kept) = (draw.bits(self.stream, row), (1.0 - self.probability).recip() as f32);
        let threshold = (self.probability * f64::from(u32::MAX)) as u32;
        // The finaliser of MurmurHash3.
        let mix = |x: u32| {
            let x = (x ^ (x >> 16)).wrapping_mul(0x85eb_ca6b);
            let x = (x ^ (x >> 13)).wrapping_mul(0xc2b2_ae35);
            x ^ (x >> 16)
        };
        move |column| if mix(mix(column as u32 ^ bits as u32) ^ (bits >> 32) as u32) < threshold { 0.0 } else { kept }
    }
}
