//! What a generation makes and reports.

use std::sync::Arc;

use burn::tensor::backend::AutodiffBackend;

use crate::{
    compute::graph,
    gan::{networks::Individual, population::Member},
};

/// How a child was made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Lineage {
    /// The index of the child's parent.
    pub parent: usize,
    /// The name of the mutation that made the child, or `crossover`.
    pub mutation: Arc<str>,
    /// That mutation's loss, before the step.
    pub loss: f64,
}

/// A parent after one optimiser step, with its own copy of the optimiser's state.
#[derive(Clone)]
pub struct Child<B: AutodiffBackend> {
    pub(super) individual: Individual<B>,
    pub(super) lineage: Lineage,
    pub(super) shape: Vec<usize>,
    pub(super) d_condition: usize,
}

impl<B: AutodiffBackend> Child<B> {
    /// How the child was made.
    pub fn lineage(&self) -> &Lineage {
        &self.lineage
    }

    /// A copy of the child's generator.
    pub fn member(&self) -> Member<B> {
        graph::forward_only::<B, _>(&self.individual.device(), || {
            Member::of(&self.individual, self.d_condition, &self.shape)
        })
    }
}

impl<B: AutodiffBackend> std::fmt::Debug for Child<B> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.lineage.fmt(formatter)
    }
}

/// A child's scores.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Score {
    /// `mean σ(d)` over the child's samples.
    pub quality: f64,
    /// The child's [`Diversity`](super::Diversity) score.
    pub diversity: f64,
    /// What selection goes by. A child whose fitness is not finite never survives.
    pub fitness: f64,
}

/// What happened in one generation.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Generation {
    /// How each child was made.
    pub children: Vec<Lineage>,
    /// Each child's scores. Empty under [`Selection::None`](super::Selection::None).
    pub scores: Vec<Score>,
    /// For each member, the child that took its place. `None` says that the parent stayed, for want
    /// of valid children.
    pub survivors: Vec<Option<usize>>,
    /// The discriminator's loss on real plus generated samples, before its last step.
    pub discriminator_loss: f64,
}

impl Generation {
    /// The mutation that made the fittest survivor, if any child survived.
    pub fn winner(&self) -> Option<&str> {
        let fitness = |child: &usize| self.scores.get(*child).map_or(0.0, |score| score.fitness);
        let best = self.survivors.iter().flatten().max_by(|left, right| fitness(left).total_cmp(&fitness(right)))?;
        Some(&self.children[*best].mutation)
    }
}
