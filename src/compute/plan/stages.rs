//! The passes from a list of operations to stages.

use std::collections::HashMap;

use super::{Facts, slots::Scope};
use crate::compute::{Access, Chain, Grain, Operation, Rows, Shape, Slot, Stage};

/// A product is narrow if its right factor has at most so many values. Each group of samples then reads it anew.
const NARROW_FACTOR: usize = 256 * 256;
const NARROW_OUTPUT: usize = 1024;
/// A stage with more chains has enough to do side by side.
const FEW_CHAINS: usize = 2;
/// A convolution takes all threads, so each waits for the one before as if both wrote this slot. What feeds it is then
/// computed just before it, and need not be held for every layer at once.
const ALL_THREADS: Slot = Slot(u32::MAX);

/// `facts` are those that hold afterwards.
pub(super) fn form(operations: Vec<Operation>, scope: &Scope<'_>, facts: &Facts) -> Vec<Stage> {
    join_by_rows(schedule(drop_unread(operations, facts), scope), scope)
}

/// Drops operations whose results are overwritten or forgotten unread.
fn drop_unread(mut operations: Vec<Operation>, facts: &Facts) -> Vec<Operation> {
    let mut is_needed: HashMap<Slot, bool> = HashMap::new();
    operations.reverse();
    operations.retain(|operation| {
        let accesses = operation.accesses();
        let needed =
            |slot: Slot| is_needed.get(&slot).copied().unwrap_or(facts.has(slot) && facts.holder(slot) == slot);
        let keep = accesses.iter().any(|&(slot, access)| access.writes() && needed(slot));
        is_needed.extend(accesses.into_iter().rev().filter(|_| keep).map(|(slot, access)| (slot, access.reads())));
        keep
    });
    operations.reverse();
    operations
}

/// Puts each operation as late as it can be, which keeps what waits for nothing out of a long chain of dependent
/// ones. An operation joins the elementwise chain that waits for it, if nothing else that does is as early.
fn schedule(operations: Vec<Operation>, scope: &Scope<'_>) -> Vec<Stage> {
    // Each chain, with the number of stages that follow it.
    let mut chains: Vec<(Chain, usize)> = Vec::new();
    // For each slot, the chains that use it up to its next write, and how.
    let mut uses: HashMap<Slot, Vec<(usize, Access)>> = HashMap::new();
    for operation in operations.into_iter().rev() {
        let mut accesses = operation.accesses();
        let shape = scope.shape(accesses[accesses.len() - 1].0);
        accesses.extend(matches!(operation, Operation::Convolve { .. }).then_some((ALL_THREADS, Access::Update)));
        // The chains that must wait for it, and whether they need only the same place of a slot.
        let waiting: Vec<(usize, bool)> = accesses
            .iter()
            .flat_map(|&(slot, own)| {
                let conflicts =
                    uses.get(&slot).into_iter().flatten().filter(move |(_, other)| own.writes() || other.writes());
                conflicts.map(move |&(chain, other)| (chain, own != Access::Survey && other != Access::Survey))
            })
            .collect();
        let earliest = waiting.iter().map(|&(chain, _)| chain).max_by_key(|&chain| chains[chain].1);
        let joined = earliest.filter(|&at| {
            let (chain, level) = &chains[at];
            let by_elements =
                operation.grain() != Grain::Whole && chain.grain() == Grain::Element && chain.shape == shape;
            let by_samples = join_by_samples([(operation.grain(), shape), (chain.grain(), chain.shape)]);
            let fits = |other: usize, aligned: bool| {
                if other == at { aligned || by_samples } else { chains[other].1 < *level }
            };
            (by_elements || by_samples) && waiting.iter().all(|&(other, aligned)| fits(other, aligned))
        });
        let at = joined.unwrap_or_else(|| {
            let level = earliest.map_or(0, |at| chains[at].1 + 1);
            chains.push((Chain { operations: Vec::new(), shape, private: Vec::new() }, level));
            chains.len() - 1
        });
        let chain = &mut chains[at].0;
        chain.operations.insert(0, operation);
        chain.shape.columns = chain.shape.columns.max(shape.columns);
        for (slot, access) in accesses.into_iter().rev() {
            let uses = uses.entry(slot).or_default();
            uses.retain(|_| !access.writes());
            uses.push((at, access));
        }
    }
    let count = chains.iter().map(|(_, level)| level + 1).max().unwrap_or(0);
    let mut stages = vec![Stage { chains: Vec::new(), by_rows: false }; count];
    chains.into_iter().rev().for_each(|(chain, level)| stages[count - 1 - level].chains.push(chain));
    stages
}

/// Whether two parts take one sample at a time, and at least one needs all of it.
fn join_by_samples(parts: [(Grain, Shape); 2]) -> bool {
    parts.iter().all(|(grain, shape)| matches!(grain, Grain::Element | Grain::Sample) && shape.rows == Rows::Batch)
        && parts.iter().any(|(grain, _)| *grain == Grain::Sample)
}

/// Samples do not depend on one another. So a run of small stages can be one, in which each group of
/// samples goes through all chains without waiting for another group.
fn join_by_rows(stages: Vec<Stage>, scope: &Scope<'_>) -> Vec<Stage> {
    let is_narrow = |chain: &Chain| {
        let head_is_narrow = match *chain.head() {
            Operation::Product { right, .. } => {
                crate::support::error::size_of_shape(&scope.shape(right.slot).dims(usize::MAX)) <= NARROW_FACTOR
            }
            _ => matches!(chain.grain(), Grain::Row | Grain::Element),
        };
        head_is_narrow && chain.shape.rows == Rows::Batch && chain.shape.columns <= NARROW_OUTPUT
    };
    let (mut joined, mut is_open): (Vec<Stage>, bool) = (Vec::new(), false);
    for stage in stages {
        let is_small = stage.chains.len() <= FEW_CHAINS && stage.chains.iter().all(is_narrow);
        match joined.last_mut().filter(|_| is_open && is_small) {
            Some(last) => {
                last.chains.extend(stage.chains);
                last.by_rows = true;
            }
            None => joined.push(stage),
        }
        is_open = is_small;
    }
    joined
}
