//! The generators' input.

use burn::prelude::*;
use rand::RngExt;
use rand_distr::StandardNormal;

use super::EvolutionConfig;
use crate::{
    Result,
    error::{MEMORY_LIMIT, check_size},
    random::{self, Purpose, Rng},
};

/// A standard normal, or a mixture of narrow normals around fixed points.
#[derive(Clone)]
pub(super) struct Noise {
    pub width: usize,
    pub centers: std::sync::Arc<[f64]>,
    spread: f64,
}

impl Noise {
    pub fn new(config: &EvolutionConfig, width: usize) -> Result<Self> {
        let values = config.noise_centers.saturating_mul(width);
        check_size("the list of noise centres", (values as u64).saturating_mul(8), MEMORY_LIMIT)?;
        let centers =
            random::generator(config.seed, Purpose::Centers, 0).sample_iter(StandardNormal).take(values).collect();
        Ok(Self { width, centers, spread: config.noise_deviation })
    }

    pub fn draw<B: Backend>(&self, rows: usize, generator: &mut Rng, device: &B::Device) -> Tensor<B, 2> {
        if self.centers.is_empty() {
            return random::normal([rows, self.width], 1.0, generator, device);
        }
        let mut values: Vec<B::FloatElem> = Vec::with_capacity(rows * self.width);
        for _ in 0..rows {
            let center =
                &self.centers[generator.random_range(0..self.centers.len() / self.width) * self.width..][..self.width];
            values.extend(center.iter().map(|center| {
                (center + self.spread * generator.sample::<f64, _>(StandardNormal)).elem::<B::FloatElem>()
            }));
        }
        Tensor::from_data(TensorData::new(values, [rows, self.width]), crate::kernel::home::<B>(device))
    }
}
