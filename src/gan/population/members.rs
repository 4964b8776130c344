//! A population: a list of members whose samples have one shape.

use burn::{prelude::*, tensor::backend::AutodiffBackend};

use super::member::Member;
use crate::{
    Error, Result,
    compute::graph,
    gan::networks::Individual,
    support::error::{check_index, check_positive, check_shape},
};

/// One or more generators whose samples have one shape.
#[derive(Module, Debug)]
pub struct Population<B: Backend> {
    pub(super) members: Vec<Member<B>>,
}

impl<B: Backend> Population<B> {
    /// A population of these members. Members that are clones of one another become independent.
    pub fn new(members: Vec<Member<B>>) -> Result<Self> {
        check_positive("the size of the population", members.len())?;
        let mut population = Self { members: members.clone() };
        for (index, member) in members.into_iter().enumerate() {
            population.replace(index, member)?;
        }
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
        check_index("member", index, self.size())?;
        let first = &self.members[0];
        check_shape(format_args!("the condition of member {index}"), &[first.d_condition()], &[member.d_condition()])?;
        check_shape(format_args!("a sample of member {index}"), first.sample_shape(), member.sample_shape())?;
        let copy = Member::from_values(member.kind.clone(), member.checked_values()?);
        Ok(std::mem::replace(&mut self.members[index], copy))
    }
}

impl<B: AutodiffBackend> Population<B> {
    /// The members as evolution holds them, each its own founder.
    pub(in crate::gan) fn founders(&self) -> Result<Vec<Individual<B>>> {
        let founder = |(founder, member): (usize, &Member<B>)| {
            let architecture = member.kind.architecture.clone();
            let mut network = Individual::new(architecture, vec![member.d_noise()], member.checked_values()?);
            network.founder = founder;
            Ok(network)
        };
        self.members.iter().enumerate().map(founder).collect()
    }

    /// A population of copies of these generators, whose samples have this shape.
    pub(in crate::gan) fn of(networks: &[Individual<B>], d_condition: usize, shape: &[usize]) -> Self {
        let members = networks.iter().map(|network| Member::of(network, d_condition, shape));
        graph::forward_only::<B, _>(&networks[0].device(), || Self { members: members.collect() })
    }
}

/// Checks that a batch of samples of this shape has the rank `D`.
pub(in crate::gan) fn check_rank<const D: usize>(shape: &[usize]) -> Result<()> {
    if shape.len() + 1 == D {
        Ok(())
    } else {
        Err(Error::invalid("the rank", D, format!("{}, for samples of shape {shape:?}", shape.len() + 1)))
    }
}
