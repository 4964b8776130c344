//! What a run is built from, and what changes in it under any scheme.

use std::sync::Arc;

use burn::tensor::{DType, backend::AutodiffBackend};

use super::{discriminator::DiscriminatorState, members::Members, position::Position};
use crate::{
    Result,
    cluster::Cluster,
    gan::{
        mixture::Mixture,
        networks::{Individual, Inner, Optimizer},
    },
    support::error::{check_positive, check_size, size_of_shape},
};

/// No generation changes any of this.
#[derive(Clone)]
pub(in crate::gan) struct Setup<B: AutodiffBackend> {
    /// The shape of one sample.
    pub shape: Vec<usize>,
    pub d_condition: usize,
    /// The discriminators as they were at the start.
    pub discriminators: Arc<[DiscriminatorState<B>]>,
    pub generator_optimizer: Optimizer<Inner<B>>,
    pub discriminator_optimizer: Optimizer<Inner<B>>,
    pub cluster: Cluster,
}

impl<B: AutodiffBackend> Setup<B> {
    /// The number of values in a sample.
    pub fn width(&self) -> usize {
        size_of_shape(&self.shape)
    }

    pub fn device(&self) -> B::Device {
        self.discriminators[0].network.device()
    }

    pub fn dtype(&self) -> DType {
        self.discriminators[0].network.dtype()
    }
}

#[derive(Clone)]
pub(in crate::gan) struct State<B: AutodiffBackend> {
    pub members: Members<B>,
    pub discriminators: Vec<DiscriminatorState<B>>,
    pub mixture: Mixture,
    pub generations: u64,
    /// How far the last fit has come.
    pub position: Option<Position>,
}

impl<B: AutodiffBackend> State<B> {
    /// The generators, and then the discriminators.
    pub fn networks(&self) -> impl Iterator<Item = &Individual<B>> {
        let members = self.members.groups.iter().map(|group| &group.current);
        members.chain(self.discriminators.iter().map(|discriminator| &discriminator.network))
    }
}

/// Checks that a batch of `rows` rows of `width` values is not empty and fits into memory.
pub(in crate::gan) fn check_count(rows: usize, width: usize) -> Result<()> {
    check_positive("the number of rows", rows)?;
    let bytes = (rows as u64).saturating_mul(width as u64).saturating_mul(8);
    check_size(format_args!("a batch of {rows} samples"), bytes, crate::memory_limit())
}
