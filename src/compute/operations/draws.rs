//! Dropout masks and noise. Each value is a hash of its column and of its sample's 64 random bits, so it is never stored,
//! and every backend can compute the same.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, PI};

use rand::RngExt;
use rand_distr::StandardNormal;

use crate::compute::random::{self, Purpose};

/// The factors in the finaliser of MurmurHash3.
pub(in crate::compute) const MURMUR: [u32; 2] = [0x85eb_ca6b, 0xc2b2_ae35];

/// The key from which a step's dropout masks and noise are derived.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct RandomKey {
    pub seed: u64,
    pub step: u64,
    /// Where this rank's samples start in the whole batch.
    pub first_row: usize,
    /// How many matrices of noise the run has drawn before this program.
    pub normals: u64,
    /// Whether noise is a [`Draw`]. Otherwise it is the [sequence](Self::noise_sequence) of runs in format 2.
    pub hashes_noise: bool,
}

impl RandomKey {
    /// Random bits for one sample, in one of a network's streams.
    pub fn bits(&self, stream: u64, row: usize) -> u64 {
        self.chain(Purpose::Dropout, &[self.step, stream], row)
    }

    /// Random bits for one sample, in the program's draw of noise that has this number.
    pub fn noise_bits(&self, number: u64, row: usize) -> u64 {
        self.chain(Purpose::Noise, &[self.normals + number], row)
    }

    /// One sample's noise from a generator, which only the host can run.
    pub fn noise_sequence(&self, number: u64, row: usize) -> impl Iterator<Item = f32> + use<> {
        let seed = random::generator(self.seed, Purpose::Noise, self.normals + number).random();
        random::generator(seed, Purpose::Noise, (self.first_row + row) as u64).sample_iter(StandardNormal)
    }

    fn chain(&self, purpose: Purpose, indices: &[u64], row: usize) -> u64 {
        let next = |seed: u64, index: u64| random::generator(seed, purpose, index).random::<u64>();
        indices.iter().copied().chain([(self.first_row + row) as u64]).fold(self.seed, next)
    }
}

/// A dropout layer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Dropout {
    pub probability: f64,
    pub stream: u64,
}

impl Dropout {
    pub fn mask(&self) -> Draw {
        let kept = (1.0 - self.probability).recip() as f32;
        Draw::Mask { threshold: (self.probability * f64::from(u32::MAX)) as u32, kept }
    }
}

/// A distribution of values.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Draw {
    /// 0 where the hash is below `threshold`, and else `kept`.
    Mask { threshold: u32, kept: f32 },
    /// Standard normal.
    Normal,
}

impl Draw {
    /// The value in this column of the sample that has these bits.
    #[inline(always)]
    pub fn value(self, bits: u64, column: usize) -> f32 {
        let column = column as u32;
        match self {
            Self::Mask { threshold, .. } if hash(bits, column) < threshold => 0.0,
            Self::Mask { kept, .. } => kept,
            Self::Normal => normal([uniform(hash(bits, column)), uniform(hash(bits, !column))]),
        }
    }
}

#[inline(always)]
fn hash(bits: u64, index: u32) -> u32 {
    #[inline(always)]
    fn mix(x: u32) -> u32 {
        let x = (x ^ (x >> 16)).wrapping_mul(MURMUR[0]);
        let x = (x ^ (x >> 13)).wrapping_mul(MURMUR[1]);
        x ^ (x >> 16)
    }
    mix(mix(index ^ bits as u32) ^ (bits >> 32) as u32)
}

/// An odd multiple of 2⁻²⁴ between 0 and 1.
#[inline(always)]
fn uniform(hash: u32) -> f32 {
    (hash >> 8 | 1) as i32 as f32 / (1 << 24) as f32
}

/// Box and Muller's `√(−2 ln u) · sin π(v − ½)`. Series stand in for the logarithm and the sine, so that a loop vectorises.
#[inline(always)]
fn normal([u, v]: [f32; 2]) -> f32 {
    // u = 2ⁿ m with m between √½ and √2, and ln m = 2 artanh t.
    let n = (u.to_bits() as i32 - FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let m = f32::from_bits((u.to_bits() as i32 - (n << 23)) as u32);
    let t = (m - 1.0) / (m + 1.0);
    let s = t * t;
    let logarithm = n as f32 * LN_2 + t * (2.0 + s * (2.0 / 3.0 + s * (0.4 + s * (2.0 / 7.0))));
    let angle = PI * (v - 0.5);
    let mut sine = 1.0;
    for power in [10.0, 8.0, 6.0, 4.0, 2.0] {
        sine = 1.0 - sine * (angle * angle) * (1.0 / (power * (power + 1.0)));
    }
    (-2.0 * logarithm).sqrt() * sine * angle
}

#[test]
fn the_series_match_the_closed_form() {
    let hashes = (0..32).map(|shift| u32::MAX >> shift).chain((0..500).map(|index| hash(7, index)));
    for (u, v) in hashes.map(uniform).flat_map(|u| (0..=50).map(move |step| (u, step as f32 / 50.0))) {
        let exact = (-2.0 * f64::from(u).ln()).sqrt() * (std::f64::consts::PI * (f64::from(v) - 0.5)).sin();
        assert!((f64::from(normal([u, v])) - exact).abs() < 3e-6, "{u}, {v}");
    }
}

#[test]
fn noise_has_the_moments_of_independent_normal_values() {
    let key = RandomKey { seed: 3, ..RandomKey::default() };
    let draw = |number: u64| -> Vec<f64> {
        let row = |bits: u64| (0..500).map(move |column| f64::from(Draw::Normal.value(bits, column)));
        (0..400).flat_map(|index| row(key.noise_bits(number, index))).collect()
    };
    let (values, next) = (draw(0), draw(1));
    let mean = |terms: &mut dyn Iterator<Item = f64>| terms.sum::<f64>() / values.len() as f64;
    let four_errors = |variance: f64| 4.0 * (variance / values.len() as f64).sqrt();
    for (power, expected, variance) in [(1, 0.0, 1.0), (2, 1.0, 2.0), (3, 0.0, 15.0), (4, 3.0, 96.0)] {
        let moment = mean(&mut values.iter().map(|value| value.powi(power)));
        assert!((moment - expected).abs() < four_errors(variance), "moment {power} is {moment}");
    }
    for others in [&values[1..], &values[500..], &next] {
        assert!(mean(&mut values.iter().zip(others).map(|(value, other)| value * other)).abs() < four_errors(1.0));
    }
}
