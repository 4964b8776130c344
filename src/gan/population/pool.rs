//! The samples of all members as one batch, and the way back from its gradient.

use burn::{optim::GradientsParams, prelude::*, tensor::backend::AutodiffBackend};

use super::{Population, tally::Ticket};
use crate::{
    Error, Result,
    compute::{self, graph},
    nn::parameters::unflatten,
    support::error::check_shape,
};

/// The samples of all members.
#[derive(Debug)]
pub struct Pool<B: Backend, const D: usize> {
    /// Held so that no other thread's `backward` frees them while they are joined.
    pub(super) parts: Vec<Tensor<B, 2>>,
    pub(super) counts: Vec<usize>,
    pub(super) population: Population<B>,
    pub(super) ticket: Ticket,
}

impl<B: Backend, const D: usize> Pool<B, D> {
    /// All samples as one batch, outside the members' graph, so that no other pass can use that up.
    pub fn samples(&self) -> Tensor<B, D> {
        compute::untracked(self.joined())
    }

    /// All samples as one batch, in the members' graph, for a loss that Burn's own `backward` runs through.
    pub fn into_tracked(self) -> Tensor<B, D> {
        let samples = self.joined();
        self.ticket.keep_open();
        samples
    }

    fn joined(&self) -> Tensor<B, D> {
        unflatten(Tensor::cat(self.parts.clone(), 0), self.population.members[0].sample_shape())
    }

    /// Each member's number of rows.
    pub fn counts(&self) -> &[usize] {
        &self.counts
    }
}

impl<B: AutodiffBackend, const D: usize> Pool<B, D> {
    /// Gives each member the gradient of its own rows, for any Burn optimiser on the population.
    ///
    /// It consumes the pool, because Burn would silently lose the gradients of a second pass.
    pub fn backward(self, gradient: Tensor<B::InnerBackend, D>, counts: &[usize]) -> Result<GradientsParams> {
        if counts != self.counts {
            return Err(Error::invalid(
                "the list of row counts",
                format!("{counts:?}"),
                format!("{:?}, as pooled", self.counts),
            ));
        }
        let shape = [&[counts.iter().sum()], self.population.members[0].sample_shape()].concat();
        check_shape("the gradient of the pool", &shape, &gradient.dims())?;
        let gradients = graph::exclusive(|| graph::backward_from(self.joined(), gradient));
        self.ticket.close();
        Ok(GradientsParams::from_grads(gradients, &self.population))
    }
}
