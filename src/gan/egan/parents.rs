//! An E-GAN's present generators, and which children take their places.

use std::sync::Arc;

use burn::{prelude::*, tensor::backend::AutodiffBackend};

use super::{
    config::Selection,
    noise::noise_for,
    report::{Child, Score},
};
use crate::{
    compute::Threads,
    gan::networks::{Individual, Prepared, Rows},
};

#[derive(Clone)]
pub(super) struct Parents<B: AutodiffBackend> {
    pub members: Vec<Parent<B>>,
    /// The members as they were at the start. A checkpoint's members are built again from their architectures.
    pub founders: Arc<[Individual<B>]>,
    /// The shape of one sample.
    pub shape: Vec<usize>,
}

#[derive(Clone)]
pub(super) struct Parent<B: AutodiffBackend> {
    pub individual: Individual<B>,
    /// The fitness at the last selection, if the member was scored then.
    pub fitness: Option<f64>,
    /// The member's share of the mixture.
    pub weight: f64,
}

impl<B: AutodiffBackend> Parents<B> {
    pub fn new(founders: Vec<Individual<B>>, shape: Vec<usize>) -> Self {
        let weight = 1.0 / founders.len() as f64;
        let members = founders.iter().map(|founder| Parent { individual: founder.clone(), fitness: None, weight });
        Self { members: members.collect(), founders: founders.into(), shape }
    }

    pub fn size(&self) -> usize {
        self.members.len()
    }

    /// The number of values in a sample.
    pub fn width(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn networks(&self) -> impl Iterator<Item = &Individual<B>> {
        self.members.iter().map(|parent| &parent.individual)
    }

    /// The index of the fittest member. Among equals, it is the first.
    pub fn best(&self) -> usize {
        let fitness = |member: usize| self.members[member].fitness.unwrap_or(f64::NEG_INFINITY);
        (0..self.size()).rev().max_by(|&left, &right| fitness(left).total_cmp(&fitness(right))).unwrap_or(0)
    }

    pub fn weights(&self) -> Vec<f64> {
        self.members.iter().map(|parent| parent.weight).collect()
    }

    /// A member's samples, in inference mode.
    pub fn samples(&self, member: usize, noise: &Rows<B>) -> Rows<B> {
        let individual = &self.members[member].individual;
        individual.infer(noise_for(individual, noise))
    }

    /// The samples of all members, from equal shares of the noise, in training mode. Member `first` has the first share.
    /// Drawn at random, it spreads the rows that do not divide evenly over all members.
    pub fn pooled(&self, noise: &Rows<B>, first: usize, threads: Threads) -> Rows<B> {
        let rows = noise.dims()[1];
        let size = self.size();
        let shares = (0..size)
            .map(|share| (share, share * rows / size..(share + 1) * rows / size))
            .filter(|(_, rows)| !rows.is_empty());
        let mut parts = threads.map(shares, &|(share, rows)| {
            let member = &self.members[(share + first) % size].individual;
            let generate = |noise: &Rows<B>| Prepared::new(member, noise_for(member, noise)).output();
            let share_of = |all: Rows<B>| all.narrow(1, rows.start, rows.len());
            // A member that may have batch norm runs on the whole batch. Over its few rows, the norm would give other
            // samples than those that the member learns to make.
            if member.architecture.mlp.is_some() {
                generate(&share_of(noise.clone()))
            } else {
                share_of(generate(noise))
            }
        });
        if parts.len() == 1 { parts.remove(0) } else { Tensor::cat(parts, 1) }
    }

    /// Replaces the parents by the fittest valid children, and returns for each member the child that took its place.
    pub fn select(&mut self, selection: Selection, children: &[Child<B>], scores: &[Score]) -> Vec<Option<usize>> {
        let fitness = |child: usize| scores.get(child).map_or(0.0, |score| score.fitness);
        let is_valid = |&child: &usize| {
            fitness(child).is_finite()
                && children[child].lineage().loss.is_finite()
                && (!scores.is_empty() || children[child].individual.is_finite())
        };
        let mut ranking: Vec<usize> = (0..children.len()).filter(is_valid).collect();
        ranking.sort_by(|&left, &right| fitness(right).total_cmp(&fitness(left)));

        let size = self.members.len();
        let survivor = |member: usize| match selection {
            Selection::Overall => (ranking.len() >= size).then(|| ranking[member]),
            Selection::PerParent | Selection::None => {
                ranking.iter().copied().find(|&child| children[child].lineage().parent == member)
            }
        };
        let survivors: Vec<Option<usize>> = (0..size).map(survivor).collect();

        let next_parent = |(member, survivor): (usize, &Option<usize>)| match *survivor {
            Some(child) => Parent {
                individual: children[child].individual.clone(),
                fitness: scores.get(child).map(|score| score.fitness),
                weight: self.members[children[child].lineage().parent].weight,
            },
            None => Parent { fitness: None, ..self.members[member].clone() },
        };
        self.members = survivors.iter().enumerate().map(next_parent).collect();
        let total: f64 = self.members.iter().map(|parent| parent.weight).sum();
        for parent in &mut self.members {
            parent.weight /= total;
        }
        survivors
    }
}
