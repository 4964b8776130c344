//! The passes from a list of operations to stages. Each takes time linear in the number of operations.

use std::collections::HashMap;

use super::{facts::Facts, slots::Scope};
use crate::{
    compute::{Access, Chain, Granularity, Operation, Rows, Shape, Slot, Stage},
    support::error::size_of_shape,
};

/// A product can run by rows if its right factor has at most this many values, since each group of samples reads it all.
const NARROW_FACTOR: usize = 256 * 256;
/// A chain can run by rows if it has at most this many columns.
const NARROW_OUTPUT: usize = 1024;
/// A stage with more chains than this has enough parallel work, and is not joined with its neighbours.
const FEW_CHAINS: usize = 2;
/// A convolution takes all threads, so each waits for the one before as if both wrote this slot. The operands of a
/// convolution are then computed just before it, and need not be held for every layer at once.
const ALL_THREADS: Slot = Slot(u32::MAX);

/// Groups operations into stages. `facts` are those that hold once the operations have run.
///
/// `groups` are the operations from one fence to the next. Each group gets stages of its own.
pub(super) fn form(mut groups: Vec<Vec<Operation>>, scope: &Scope<'_>, facts: &Facts) -> Vec<Stage> {
    drop_unread(&mut groups, facts);
    join_by_rows(groups.into_iter().flat_map(|operations| schedule(operations, scope)).collect(), scope)
}

/// Drops operations whose results are overwritten or forgotten before anything reads them.
fn drop_unread(groups: &mut [Vec<Operation>], facts: &Facts) {
    let outlasts_plan = |slot: Slot| facts.has(slot) && facts.holder(slot) == slot;
    // For each slot that a later operation uses, whether the first of those reads it.
    let mut is_read_next: HashMap<Slot, bool> = HashMap::new();
    let mut is_used = |operation: &Operation| {
        let accesses = operation.accesses();
        let is_needed = |slot: Slot| is_read_next.get(&slot).copied().unwrap_or_else(|| outlasts_plan(slot));
        let keep = accesses.iter().any(|&(slot, access)| access.writes() && is_needed(slot));
        if keep {
            is_read_next.extend(accesses.into_iter().rev().map(|(slot, access)| (slot, access.reads())));
        }
        keep
    };
    for operations in groups.iter_mut().rev() {
        operations.reverse();
        operations.retain(&mut is_used);
        operations.reverse();
    }
}

/// A chain while [`schedule`] grows it towards its head.
struct GrowingChain {
    /// The operations, last one first.
    reversed: Vec<Operation>,
    shape: Shape,
    granularity: Granularity,
    /// The number of stages that follow the chain's stage.
    level: usize,
}

/// A later chain that must wait for an operation, because both use a slot and one of them writes it.
struct Dependent {
    chain: usize,
    /// Whether both use the slot only at the position that they compute.
    is_elementwise: bool,
}

/// Puts each operation as late as it can be, which keeps independent work out of a long series of dependent stages.
/// An operation joins the first chain that waits for it, if they can be fused and all others that wait come later.
fn schedule(operations: Vec<Operation>, scope: &Scope<'_>) -> Vec<Stage> {
    let mut chains: Vec<GrowingChain> = Vec::new();
    // For each slot, the chain that writes it next, if any does, and then the chains that read it before that.
    let mut uses: HashMap<Slot, Vec<(usize, Access)>> = HashMap::new();
    for operation in operations.into_iter().rev() {
        let granularity = operation.granularity();
        let shape = scope.shape(operation.last_output().expect("an operation without an output has been dropped"));
        let mut accesses = operation.accesses();
        if matches!(operation, Operation::Convolve { .. }) {
            accesses.push((ALL_THREADS, Access::Update));
        }

        let dependents = dependents(&accesses, &uses);
        let earliest = dependents.iter().map(|dependent| dependent.chain).max_by_key(|&index| chains[index].level);
        let index = match earliest {
            Some(index) if can_join(granularity, shape, index, &chains, &dependents) => index,
            _ => {
                let level = earliest.map_or(0, |index| chains[index].level + 1);
                chains.push(GrowingChain { reversed: Vec::new(), shape, granularity, level });
                chains.len() - 1
            }
        };

        let chain = &mut chains[index];
        chain.reversed.push(operation);
        chain.shape.columns = chain.shape.columns.max(shape.columns);
        if chain.granularity != Granularity::Sample {
            chain.granularity = granularity;
        }
        for (slot, access) in accesses.into_iter().rev() {
            let uses = uses.entry(slot).or_default();
            if access.writes() {
                uses.clear();
            }
            uses.push((index, access));
        }
    }

    let count = chains.iter().map(|chain| chain.level + 1).max().unwrap_or(0);
    let mut stages = vec![Stage { chains: Vec::new(), by_rows: false }; count];
    for GrowingChain { reversed: mut operations, shape, level, .. } in chains.into_iter().rev() {
        operations.reverse();
        stages[count - 1 - level].chains.push(Chain { operations, shape, private: Vec::new() });
    }
    stages
}

/// The chains that must wait for an operation with these accesses.
fn dependents(accesses: &[(Slot, Access)], uses: &HashMap<Slot, Vec<(usize, Access)>>) -> Vec<Dependent> {
    let mut dependents = Vec::new();
    for &(slot, access) in accesses {
        let Some(uses) = uses.get(&slot) else { continue };
        // A read conflicts only with the write, which is first. Walking the other reads too would take quadratic time
        // for a slot that every layer reads, such as the target.
        let candidates = if access.writes() { &uses[..] } else { &uses[..1] };
        for &(chain, later) in candidates {
            if access.writes() || later.writes() {
                dependents
                    .push(Dependent { chain, is_elementwise: access != Access::Gather && later != Access::Gather });
            }
        }
    }
    dependents
}

/// Whether an operation of this granularity and shape can become the head of chain number `index`.
fn can_join(
    granularity: Granularity,
    shape: Shape,
    index: usize,
    chains: &[GrowingChain],
    dependents: &[Dependent],
) -> bool {
    let chain = &chains[index];
    let by_elements =
        granularity != Granularity::Whole && chain.granularity == Granularity::Element && chain.shape == shape;
    let by_samples = fuse_by_samples([(granularity, shape), (chain.granularity, chain.shape)]);
    let is_satisfied = |dependent: &Dependent| {
        if dependent.chain == index {
            dependent.is_elementwise || by_samples
        } else {
            chains[dependent.chain].level < chain.level
        }
    };
    (by_elements || by_samples) && dependents.iter().all(is_satisfied)
}

/// Whether two parts of a chain can both take one sample at a time, and at least one needs whole samples.
fn fuse_by_samples(parts: [(Granularity, Shape); 2]) -> bool {
    let takes_samples = |&(granularity, shape): &(Granularity, Shape)| {
        matches!(granularity, Granularity::Element | Granularity::Sample) && shape.rows == Rows::Batch
    };
    parts.iter().all(takes_samples) && parts.iter().any(|&(granularity, _)| granularity == Granularity::Sample)
}

/// Samples do not depend on one another. So a series of small stages can be one, in which each group of
/// samples goes through all chains without waiting for another group.
fn join_by_rows(stages: Vec<Stage>, scope: &Scope<'_>) -> Vec<Stage> {
    let is_narrow = |chain: &Chain| {
        let head_is_narrow = match *chain.head() {
            Operation::Product { right, .. } => {
                size_of_shape(&scope.shape(right.slot).dims(usize::MAX)) <= NARROW_FACTOR
            }
            _ => matches!(chain.granularity(), Granularity::Row | Granularity::Element),
        };
        head_is_narrow && chain.shape.rows == Rows::Batch && chain.shape.columns <= NARROW_OUTPUT
    };
    let mut joined: Vec<Stage> = Vec::new();
    let mut previous_is_small = false;
    for stage in stages {
        let is_small = stage.chains.len() <= FEW_CHAINS && stage.chains.iter().all(is_narrow);
        match joined.last_mut() {
            Some(previous) if previous_is_small && is_small => {
                previous.chains.extend(stage.chains);
                previous.by_rows = true;
            }
            _ => joined.push(stage),
        }
        previous_is_small = is_small;
    }
    joined
}
