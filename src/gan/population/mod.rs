//! Generators of any types, as one Burn module.

mod genome;
mod lazy;
mod member;
mod pool;
mod tally;

use burn::{module::Param, prelude::*, tensor::backend::AutodiffBackend};
pub use genome::{flatten, load_flat, offspring, zero_gradients};
pub use member::Member;
pub use pool::Pool;

use super::networks::Individual;
use crate::{
    Error, Result,
    compute::{self, graph},
    support::error::{check_index, check_positive, check_shape},
};

/// One or more generators whose samples have one shape.
#[derive(Module, Debug)]
pub struct Population<B: Backend> {
    members: Vec<Member<B>>,
}

impl<B: Backend> Population<B> {
    /// Members that are clones of one another become independent.
    pub fn new(members: Vec<Member<B>>) -> Result<Self> {
        check_positive("the size of the population", members.len())?;
        let mut population = Self { members: members.clone() };
        members.into_iter().enumerate().try_for_each(|(index, member)| population.replace(index, member).map(drop))?;
        Ok(population)
    }

    /// The number of members.
    pub fn size(&self) -> usize {
        self.members.len()
    }

    /// A member by its index.
    pub fn member(&self, index: usize) -> Result<&Member<B>> {
        check_index("member", index, self.size()).map(|()| &self.members[index])
    }

    /// Puts an independent copy of `member` at `index`, and returns the one that was there.
    pub fn replace(&mut self, index: usize, member: Member<B>) -> Result<Member<B>> {
        self.member(index)?;
        let conditions = [&self.members[0], &member].map(|member| [member.d_condition()]);
        check_shape(format_args!("the condition of member {index}"), &conditions[0], &conditions[1])?;
        check_shape(format_args!("a sample of member {index}"), self.members[0].sample_shape(), member.sample_shape())?;
        let copy = Member::from_values(member.kind.clone(), member.checked_values()?);
        Ok(std::mem::replace(&mut self.members[index], copy))
    }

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
            check_shape(
                format_args!("the noise of member {index}"),
                &[counts[index], member.d_noise() + member.d_condition()],
                &noise.dims(),
            )?;
            member.checked_values()?;
        }

        let tally = self.members[0].kind.pools.clone();
        if tally.is_due() && B::ad_enabled(&noise[0].device()) {
            for value in self.members.iter_mut().flat_map(|member| &mut member.values) {
                let leaf = compute::untracked(value.val()).set_require_grad(value.is_require_grad());
                *value = Param::initialized(value.id, leaf);
            }
            (self.members[0].kind.architecture.sweep)();
        }
        let mut parts = Vec::new();
        for (member, noise) in self.members.iter_mut().zip(noise).filter(|(_, noise)| noise.dims()[0] > 0) {
            let pass = graph::exclusive(|| member.run(noise.clone()))?;
            let moved = member
                .values
                .iter_mut()
                .zip(&member.kind.architecture.parameters)
                .zip(pass.values.into_iter().flatten());
            moved
                .filter(|((_, info), _)| !info.trainable)
                .for_each(|((own, _), value)| *own = Param::initialized(own.id, value));
            parts.push(pass.rows);
        }
        Ok(Pool { parts, counts, population: self.clone(), ticket: tally.open() })
    }
}

impl<B: AutodiffBackend> Population<B> {
    /// The members as evolution holds them, each its own founder.
    pub(super) fn founders(&self) -> Result<Vec<Individual<B>>> {
        let founder = |(founder, member): (usize, &Member<B>)| {
            let architecture = member.kind.architecture.clone();
            let mut network = Individual::new(architecture, vec![member.d_noise()], member.checked_values()?);
            network.founder = founder;
            Ok(network)
        };
        self.members.iter().enumerate().map(founder).collect()
    }

    /// Copies of generators that came from one population.
    pub(super) fn of(networks: &[Individual<B>], d_condition: usize, shape: &[usize]) -> Self {
        let members = networks.iter().map(|network| Member::of(network, d_condition, shape));
        graph::forward_only::<B, _>(&networks[0].device(), || Self { members: members.collect() })
    }
}

pub(super) fn check_rank<const D: usize>(shape: &[usize]) -> Result<()> {
    if shape.len() + 1 == D {
        Ok(())
    } else {
        Err(Error::invalid("the rank", D, format!("{}, for samples of shape {shape:?}", shape.len() + 1)))
    }
}
