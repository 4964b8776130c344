//! An E-GAN's random numbers: the generators' input, and the blur on what the discriminator sees.

use std::sync::Arc;

use burn::{prelude::*, tensor::backend::AutodiffBackend};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::EvolutionConfig;
use crate::{
    Result,
    compute::{
        self,
        host::lift,
        random::{self, Purpose, Rng},
    },
    gan::networks::{Individual, Inner, Rows},
    support::error::check_size,
};

#[derive(Clone)]
pub(super) struct Draws<B: AutodiffBackend> {
    /// Of the noise: as wide as the widest member needs.
    pub width: usize,
    /// With none, noise is a standard normal. Otherwise it is a mixture of narrow normals around them.
    pub centers: Arc<[f64]>,
    spread: f64,
    pub instance_noise: f64,
    seed: u64,
    /// The streams used so far.
    pub count: u64,
    pub device: B::Device,
}

impl<B: AutodiffBackend> Draws<B> {
    pub fn new(config: &EvolutionConfig, width: usize, device: B::Device) -> Result<Self> {
        let &EvolutionConfig { noise_centers, noise_deviation: spread, instance_noise, seed, .. } = config;
        let values = noise_centers.saturating_mul(width);
        check_size("the list of noise centres", (values as u64).saturating_mul(8), crate::memory_limit())?;
        let centers = random::generator(seed, Purpose::Centers, 0).sample_iter(StandardNormal).take(values).collect();
        Ok(Self { width, centers, spread, instance_noise, seed, count: 0, device })
    }

    pub fn rng(&mut self) -> Rng {
        self.count += 1;
        random::generator(self.seed, Purpose::Evolution, self.count)
    }

    pub fn noise(&mut self, rows: usize) -> Rows<B> {
        let mut generator = self.rng();
        self.noise_from(rows, &mut generator)
    }

    pub fn noise_from(&self, rows: usize, generator: &mut Rng) -> Rows<B> {
        if self.centers.is_empty() {
            return random::normal([1, rows, self.width], 1.0, generator, &self.device);
        }
        let mut values: Vec<<Inner<B> as burn::tensor::backend::BackendTypes>::FloatElem> = Vec::new();
        for _ in 0..rows {
            let center =
                &self.centers[generator.random_range(0..self.centers.len() / self.width) * self.width..][..self.width];
            for center in center {
                values.push((center + self.spread * generator.sample::<f64, _>(StandardNormal)).elem());
            }
        }
        lift(Tensor::from_data(TensorData::new(values, [rows, self.width]), compute::home::<Inner<B>>(&self.device)))
    }

    /// Instance noise for samples of this width, if there is any.
    pub fn blur(&mut self, rows: usize, width: usize) -> Option<Rows<B>> {
        let mut generator = self.rng();
        (self.instance_noise > 0.0)
            .then(|| random::normal([1, rows, width], self.instance_noise, &mut generator, &self.device))
    }
}

/// The columns of the noise that this generator takes.
pub(super) fn noise_for<B: AutodiffBackend>(generator: &Individual<B>, noise: &Rows<B>) -> Rows<B> {
    match generator.input_shape[0] {
        width if width == noise.dims()[2] => noise.clone(),
        width => noise.clone().narrow(2, 0, width),
    }
}
