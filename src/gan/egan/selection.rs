//! Which children take their parents' places.

use burn::tensor::backend::AutodiffBackend;

use super::{
    config::Selection,
    report::{Child, Score},
};
use crate::gan::run::{Group, State};

/// For each of `size` members, the valid child that takes its place.
pub(super) fn survivors<B: AutodiffBackend>(
    selection: Selection,
    size: usize,
    children: &[Child<B>],
    scores: &[Score],
) -> Vec<Option<usize>> {
    let fitness = |child: usize| scores.get(child).map_or(0.0, |score| score.fitness);
    let is_valid = |&child: &usize| {
        fitness(child).is_finite()
            && children[child].lineage().loss.is_finite()
            && (!scores.is_empty() || children[child].individual.is_finite())
    };
    let mut ranking: Vec<usize> = (0..children.len()).filter(is_valid).collect();
    ranking.sort_by(|&left, &right| fitness(right).total_cmp(&fitness(left)));
    let survivor = |member: usize| match selection {
        Selection::Overall => (ranking.len() >= size).then(|| ranking[member]),
        Selection::PerParent | Selection::None => {
            ranking.iter().copied().find(|&child| children[child].lineage().parent == member)
        }
    };
    (0..size).map(survivor).collect()
}

/// Puts the survivors in place. Each inherits its parent's average and its share of the mixture.
pub(super) fn replace<B: AutodiffBackend>(state: &mut State<B>, children: &[Child<B>], survivors: &[Option<usize>]) {
    let next = |(member, survivor): (usize, &Option<usize>)| {
        let child = survivor.map(|child| &children[child]);
        let parent = child.map_or(member, |child| child.lineage().parent);
        let Group { current, average } = &state.members.groups[parent];
        let current = child.map_or(current, |child| &child.individual).clone();
        // A child from another run may be of another kind than the member that it names as its parent.
        let is_alike = std::sync::Arc::ptr_eq(&current.architecture, &average.architecture);
        let average = if is_alike { average } else { &current }.clone();
        (Group { current, average }, state.mixture.weights[parent])
    };
    let (groups, weights) = survivors.iter().enumerate().map(next).unzip();
    state.members.groups = groups;
    state.mixture.weigh(weights);
}
