//! The generators' input.

use burn::prelude::*;
use rand::RngExt;
use rand_distr::StandardNormal;

use super::EvolutionConfig;
use crate::{
    Result,
    error::{MEMORY_LIMIT, check_size},
    random::{self, Generator, Purpose},
};

/// A standard normal, or a mixture of narrow normals around fixed points.
#[derive(Clone)]
pub(super) struct Noise {
    pub width: usize,
    centres: std::sync::Arc<[f64]>,
    spread: f64,
}

impl Noise {
    pub fn new(config: &EvolutionConfig, width: usize) -> Result<Self> {
        let values = config.noise_clusters.saturating_mul(width);
        check_size("the list of noise clusters", (values as u64).saturating_mul(8), MEMORY_LIMIT)?;
        let centres =
            random::generator(config.seed, Purpose::Clusters, 0).sample_iter(StandardNormal).take(values).collect();
        Ok(Self { width, centres, spread: config.cluster_spread })
    }

    pub fn draw<B: Backend>(&self, rows: usize, generator: &mut Generator, device: &B::Device) -> Tensor<B, 2> {
        if self.centres.is_empty() {
            return random::normal([rows, self.width], 1.0, generator, device);
        }
        let mut values: Vec<B::FloatElem> = Vec::with_capacity(rows * self.width);
        for _ in 0..rows {
            let centre =
                &self.centres[generator.random_range(0..self.centres.len() / self.width) * self.width..][..self.width];
            values.extend(centre.iter().map(|centre| {
                (centre + self.spread * generator.sample::<f64, _>(StandardNormal)).elem::<B::FloatElem>()
            }));
        }
        Tensor::from_data(TensorData::new(values, [rows, self.width]), device)
    }
}
