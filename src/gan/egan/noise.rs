//! An E-GAN's random numbers: the generators' input, and the instance noise on what the discriminator sees.

use std::sync::Arc;

use burn::{
    prelude::*,
    tensor::backend::{AutodiffBackend, BackendTypes},
};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::config::EvolutionConfig;
use crate::{
    Result,
    compute::{
        self,
        random::{self, Purpose, Rng},
    },
    gan::{
        networks::{Individual, Inner, Rows},
        run::Batch,
    },
    support::error::check_size,
};

/// Each draw takes a new random stream, so the seed and the number of streams are the whole random state.
#[derive(Clone)]
pub(super) struct NoiseSource<B: AutodiffBackend> {
    /// The number of noise values for each sample: as many as the widest member needs.
    pub width: usize,
    /// Points of `width` values each. Noise lies narrowly around them or, if there are none, is a standard normal.
    pub centers: Arc<[f64]>,
    /// The deviation of the noise around its centre.
    deviation: f64,
    /// The present deviation of the instance noise.
    pub instance_deviation: f64,
    seed: u64,
    /// The number of random streams used so far.
    pub streams: u64,
    pub device: B::Device,
}

impl<B: AutodiffBackend> NoiseSource<B> {
    pub fn new(config: &EvolutionConfig, width: usize, device: B::Device) -> Result<Self> {
        let values = config.noise_centers.saturating_mul(width);
        check_size("the list of noise centres", (values as u64).saturating_mul(8), crate::memory_limit())?;
        let rng = random::generator(config.seed, Purpose::Centers, 0);
        Ok(Self {
            width,
            centers: rng.sample_iter(StandardNormal).take(values).collect(),
            deviation: config.noise_deviation,
            instance_deviation: config.instance_noise,
            seed: config.seed,
            streams: 0,
            device,
        })
    }

    /// The next random stream.
    pub fn rng(&mut self) -> Rng {
        self.streams += 1;
        random::generator(self.seed, Purpose::Evolution, self.streams)
    }

    /// Input for the generators, from the next stream.
    pub fn draw(&mut self, rows: usize) -> Rows<B> {
        let mut rng = self.rng();
        self.draw_from(rows, &mut rng)
    }

    /// Input for the generators, from a stream of the caller's, which leaves the run's random state alone.
    pub fn draw_from(&self, rows: usize, rng: &mut Rng) -> Rows<B> {
        if self.centers.is_empty() {
            return random::normal([rows, self.width], 1.0, rng, &self.device);
        }
        let mut values: Vec<<Inner<B> as BackendTypes>::FloatElem> = Vec::new();
        for _ in 0..rows {
            let center = rng.random_range(0..self.centers.len() / self.width);
            for coordinate in &self.centers[center * self.width..][..self.width] {
                values.push((coordinate + self.deviation * rng.sample::<f64, _>(StandardNormal)).elem());
            }
        }
        Tensor::from_data(TensorData::new(values, [rows, self.width]), compute::home::<Inner<B>>(&self.device))
    }

    /// Instance noise for `rows` samples of `width` values, unless its deviation is zero. It uses up a stream either way.
    pub fn instance_noise(&mut self, rows: usize, width: usize) -> Option<Rows<B>> {
        let mut rng = self.rng();
        if self.instance_deviation > 0.0 {
            Some(random::normal([rows, width], self.instance_deviation, &mut rng, &self.device))
        } else {
            None
        }
    }
}

/// The first `width` columns of the noise.
pub(super) fn first_columns<B: AutodiffBackend>(noise: Rows<B>, width: usize) -> Rows<B> {
    if width == noise.dims()[1] { noise } else { noise.narrow(1, 0, width) }
}

/// A generator's input: as many columns of the noise as it takes, and then any conditions.
pub(super) fn input_of<B: AutodiffBackend>(generator: &Individual<B>, noise: &Batch<B>) -> Rows<B> {
    noise.with_values(first_columns::<B>(noise.values.clone(), generator.input_shape[0])).joined()
}
