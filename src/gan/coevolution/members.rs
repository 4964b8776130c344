//! The generators of a coevolution, with the averages of their weights.

use std::sync::Arc;

use burn::tensor::backend::AutodiffBackend;

use super::mixture::Replacement;
use crate::gan::networks::{Individual, Layout, Rows};

/// One member, or a stack of equal ones that run as batched products.
#[derive(Clone)]
pub(super) struct Group<B: AutodiffBackend> {
    pub current: Individual<B>,
    pub average: Individual<B>,
}

#[derive(Clone)]
pub(super) struct Members<B: AutodiffBackend> {
    /// Either one stack of all members, or one group for each member.
    pub groups: Vec<Group<B>>,
    /// The members as they were at the start. A checkpoint's members are built again from their architectures.
    pub founders: Arc<[Individual<B>]>,
}

impl<B: AutodiffBackend> Group<B> {
    fn pick(&self, indices: &[usize]) -> Self {
        Self { current: self.current.pick(indices), average: self.average.pick(indices) }
    }
}

impl<B: AutodiffBackend> Members<B> {
    pub fn new(founders: Vec<Individual<B>>) -> Self {
        let groups = founders.iter().map(|founder| Group { current: founder.clone(), average: founder.clone() });
        Self::from_groups(groups.collect(), founders.into())
    }

    /// Takes one group for each member, and stacks them if all founders are `Mlp`s of one shape.
    pub fn from_groups(mut groups: Vec<Group<B>>, founders: Arc<[Individual<B>]>) -> Self {
        let first = Layout::of(&founders[0]);
        if founders[0].architecture.mlp.is_some() && founders.iter().all(|founder| Layout::of(founder) == first) {
            let (current, average): (Vec<_>, Vec<_>) =
                groups.iter().map(|group| (&group.current, &group.average)).unzip();
            groups = vec![Group { current: Individual::stack(&current), average: Individual::stack(&average) }];
        }
        Self { groups, founders }
    }

    pub fn size(&self) -> usize {
        self.founders.len()
    }

    /// The number of members in each group.
    pub fn group_size(&self) -> usize {
        self.size() / self.groups.len()
    }

    pub fn member(&self, index: usize) -> Group<B> {
        self.groups[index / self.group_size()].pick(&[index % self.group_size()])
    }

    /// Replaces members by copies of their parents, with the parents' optimiser states and averages.
    pub fn replace(&mut self, replacements: &[Replacement]) {
        let mut sources: Vec<usize> = (0..self.size()).collect();
        for replacement in replacements {
            sources[replacement.member] = replacement.parent;
        }
        self.groups = match &self.groups[..] {
            [stack] => vec![stack.pick(&sources)],
            groups => sources.into_iter().map(|source| groups[source].clone()).collect(),
        };
    }

    /// See [`Individual::move_output`]. `offsets` are `[members, 1, width]`.
    pub fn move_outputs(&mut self, factor: f64, offsets: Rows<B>) {
        let parts = offsets.chunk(self.groups.len(), 0);
        for (group, offsets) in self.groups.iter_mut().zip(parts) {
            group.current.move_output(factor, offsets.clone());
            group.average.move_output(factor, offsets);
        }
    }
}
