//! Selection: which children become the next parents.

use burn::tensor::backend::AutodiffBackend;

use super::{Child, Evolution, Score, Selection, evolution::Parent};
use crate::{
    Error, Result,
    error::{check_index, check_shape},
};

impl<B: AutodiffBackend, const D: usize> Evolution<B, D> {
    /// Replaces the parents by the fittest children, and returns for each member the child that took
    /// its place. With too few valid children a parent stays, which `None` says.
    ///
    /// `scores` has one for each child, or is empty under [`Selection::None`].
    pub fn select(&mut self, children: Vec<Child<B>>, scores: &[Score]) -> Result<Vec<Option<usize>>> {
        children.iter().try_for_each(|child| self.check_child(child))?;
        if self.config.selection != Selection::None || !scores.is_empty() {
            check_shape("the list of scores", &[children.len()], &[scores.len()])?;
        }
        let fitness = |child: usize| scores.get(child).map_or(0.0, |score| score.fitness);
        let is_valid = |&child: &usize| {
            fitness(child).is_finite()
                && children[child].lineage().loss.is_finite()
                && (!scores.is_empty() || children[child].individual.is_finite())
        };
        let mut ranking: Vec<usize> = (0..children.len()).filter(is_valid).collect();
        ranking.sort_by(|&left, &right| fitness(right).total_cmp(&fitness(left)));

        let size = self.parents.len();
        let survivor = |member: usize| match self.config.selection {
            Selection::Overall => (ranking.len() >= size).then(|| ranking[member]),
            Selection::PerParent | Selection::None => {
                ranking.iter().copied().find(|&child| children[child].lineage().parent == member)
            }
        };
        let survivors: Vec<Option<usize>> = (0..size).map(survivor).collect();

        let heir = |(member, survivor): (usize, &Option<usize>)| match *survivor {
            Some(child) => Parent {
                individual: children[child].individual.clone(),
                fitness: scores.get(child).map(|score| score.fitness),
                weight: self.parents[children[child].lineage().parent].weight,
            },
            None => Parent { fitness: None, ..self.parents[member].clone() },
        };
        self.parents = survivors.iter().enumerate().map(heir).collect();
        let total: f64 = self.parents.iter().map(|parent| parent.weight).sum();
        self.parents.iter_mut().for_each(|parent| parent.weight /= total);
        Ok(survivors)
    }

    /// Children of another evolution may not fit this one.
    pub(super) fn check_child(&self, child: &Child<B>) -> Result<()> {
        let parent = child.lineage().parent;
        check_index("parent", parent, self.parents.len())?;
        check_shape("a child's sample", &self.shape, &child.shape)?;
        match child.individual.input_shape[0] {
            width if width <= self.noise.width => Ok(()),
            width => Err(Error::invalid("a child's `d_noise`", width, format!("at most {}", self.noise.width))),
        }
    }
}
