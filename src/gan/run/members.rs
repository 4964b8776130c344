//! The generators of a run, with the averages of their weights.

use std::sync::Arc;

use burn::tensor::backend::AutodiffBackend;

use crate::gan::{
    mixture::Replacement,
    networks::{Individual, Layout, Rows},
};

/// Early in a run, the average of the weights looks back over about a tenth of the generations so far.
const EARLY_AVERAGING: f64 = 10.0;

/// One member, or a stack of equal ones that run as grouped products.
#[derive(Clone)]
pub(in crate::gan) struct Group<B: AutodiffBackend> {
    pub current: Individual<B>,
    pub average: Individual<B>,
}

#[derive(Clone)]
pub(in crate::gan) struct Members<B: AutodiffBackend> {
    /// Either one stack of all members, or one group for each member.
    pub groups: Vec<Group<B>>,
    /// The members as they were at the start. A checkpoint's members are built again from their architectures.
    pub founders: Arc<[Individual<B>]>,
}

impl<B: AutodiffBackend> Members<B> {
    /// With `may_stack`, the members become one stack if all are `Mlp`s of one shape.
    pub fn new(founders: Vec<Individual<B>>, may_stack: bool) -> Self {
        let groups = founders.iter().map(|founder| Group { current: founder.clone(), average: founder.clone() });
        let first = Layout::of(&founders[0]);
        let stacks = may_stack && founders[0].is_mlp() && founders.iter().all(|founder| Layout::of(founder) == first);
        Self::from_groups(groups.collect(), founders.into(), stacks)
    }

    /// Takes one group for each member.
    pub fn from_groups(mut groups: Vec<Group<B>>, founders: Arc<[Individual<B>]>, stacks: bool) -> Self {
        if stacks {
            let (current, average): (Vec<_>, Vec<_>) =
                groups.iter().map(|group| (&group.current, &group.average)).unzip();
            groups = vec![Group { current: Individual::stack(&current), average: Individual::stack(&average) }];
        }
        Self { groups, founders }
    }

    pub fn size(&self) -> usize {
        self.founders.len()
    }

    pub fn is_stacked(&self) -> bool {
        self.groups.len() < self.size()
    }

    /// The number of noise values that the widest member needs.
    pub fn d_noise(&self) -> usize {
        self.founders.iter().map(|founder| founder.input_shape[0]).max().unwrap_or(1)
    }

    pub fn member(&self, index: usize) -> Group<B> {
        if !self.is_stacked() {
            return self.groups[index].clone();
        }
        let Group { current, average } = &self.groups[0];
        Group { current: current.unstacked(index), average: average.unstacked(index) }
    }

    /// Gives each member a group of its own.
    pub fn unstack(&mut self) {
        self.groups = (0..self.size()).map(|index| self.member(index)).collect();
    }

    /// Moves the averages, whose decay is `averaging`, after a step in the generation with this number.
    pub fn average(&mut self, averaging: f64, generation: u64) {
        let share = (1.0 - averaging).max(EARLY_AVERAGING / (EARLY_AVERAGING + generation as f64));
        for Group { current, average } in &mut self.groups {
            average.approach(current, share);
        }
    }

    /// Replaces members by copies of their parents, with the parents' optimiser states and averages.
    pub fn replace(&mut self, replacements: &[Replacement]) {
        let mut sources: Vec<usize> = (0..self.size()).collect();
        for replacement in replacements {
            sources[replacement.member] = replacement.parent;
        }
        if !self.is_stacked() {
            self.groups = sources.into_iter().map(|source| self.groups[source].clone()).collect();
        } else if !replacements.is_empty() {
            self.groups[0].current.rearrange(&sources);
            self.groups[0].average.rearrange(&sources);
        }
    }

    /// See [`Individual::move_output`]. `offsets` have a row for each member.
    pub fn move_outputs(&mut self, factor: f64, offsets: Rows<B>) {
        let parts = offsets.chunk(self.groups.len(), 0);
        for (group, offsets) in self.groups.iter_mut().zip(parts) {
            group.current.move_output(factor, offsets.clone());
            group.average.move_output(factor, offsets);
        }
    }
}
