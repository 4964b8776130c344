//! The samples of all members as one batch, and the way back from its gradient.

use burn::{module::Param, optim::GradientsParams, prelude::*, tensor::backend::AutodiffBackend};

use super::{
    members::{Population, check_rank},
    open_pools::PoolGuard,
};
use crate::{
    Error, Result,
    compute::{self, graph},
    nn::parameters::unflatten,
    support::error::{check_positive, check_shape},
};

/// The samples of all members.
#[derive(Debug)]
pub struct Pool<B: Backend, const D: usize> {
    /// Each member's samples. They are held so that no other thread's `backward` frees their graph while they are joined.
    parts: Vec<Tensor<B, 2>>,
    counts: Vec<usize>,
    population: Population<B>,
    guard: PoolGuard,
}

impl<B: Backend> Population<B> {
    /// Gives each member its own noise, of any number of rows, and joins their samples in order. A
    /// conditional member finds its condition in the columns after the noise.
    ///
    /// On an autodiff backend the members run in training mode, and their running statistics move.
    pub fn pool<const D: usize>(&mut self, noise: &[Tensor<B, 2>]) -> Result<Pool<B, D>> {
        check_shape("the list of noise batches", &[self.size()], &[noise.len()])?;
        check_rank::<D>(self.members[0].sample_shape())?;
        let counts: Vec<usize> = noise.iter().map(|noise| noise.dims()[0]).collect();
        check_positive("the number of pooled rows", counts.iter().sum())?;
        for (index, (member, noise)) in self.members.iter().zip(noise).enumerate() {
            let expected = [counts[index], member.d_noise() + member.d_condition()];
            check_shape(format_args!("the noise of member {index}"), &expected, &noise.dims())?;
            member.checked_values()?;
        }

        let open_pools = self.members[0].kind.open_pools.clone();
        if open_pools.leaves_are_due() && B::ad_enabled(&noise[0].device()) {
            self.renew_leaves();
        }
        let mut parts = Vec::new();
        for (member, noise) in self.members.iter_mut().zip(noise).filter(|(_, noise)| noise.dims()[0] > 0) {
            let output = graph::exclusive(|| member.run(noise.clone()))?;
            if let Some(values) = output.values {
                member.keep_statistics(values);
            }
            parts.push(output.rows);
        }
        Ok(Pool { parts, counts, population: self.clone(), guard: open_pools.open() })
    }

    /// Gives every parameter a new autodiff leaf, and frees the graphs that hung on the old ones.
    fn renew_leaves(&mut self) {
        for value in self.members.iter_mut().flat_map(|member| &mut member.values) {
            let leaf = compute::untracked(value.val()).set_require_grad(value.is_require_grad());
            *value = Param::initialized(value.id, leaf);
        }
        (self.members[0].kind.architecture.free_graphs)();
    }
}

impl<B: Backend, const D: usize> Pool<B, D> {
    /// All samples as one batch, outside the members' graph, so that no other pass can use that up.
    pub fn samples(&self) -> Tensor<B, D> {
        compute::untracked(self.joined())
    }

    /// All samples as one batch, in the members' graph, for a loss that Burn's own `backward` runs through.
    pub fn into_tracked(self) -> Tensor<B, D> {
        let samples = self.joined();
        self.guard.keep_open();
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
        self.guard.close();
        Ok(GradientsParams::from_grads(gradients, &self.population))
    }
}
