//! The pass that gives temporaries their places in the arena.

use std::collections::{BTreeSet, HashMap};

use super::slots::Scope;
use crate::compute::{Chain, Grain, Program, Shape, Slot, Stage};

/// A temporary that one chain alone uses becomes private to it. A place is used again once its temporary has been read.
pub(super) fn place(mut stages: Vec<Stage>, scope: &mut Scope<'_>) -> Program {
    // The chains that may run at the same time.
    let mut moments: Vec<&mut [Chain]> = stages
        .iter_mut()
        .flat_map(|stage| stage.chains.chunks_mut(if stage.by_rows { 1 } else { usize::MAX }))
        .collect();
    let mut last_use: HashMap<Slot, [usize; 2]> = HashMap::new();
    for (moment, chains) in moments.iter().enumerate() {
        for (index, chain) in chains.iter().enumerate() {
            last_use.extend(
                chain
                    .operations
                    .iter()
                    .flat_map(|operation| operation.accesses())
                    .map(|(slot, _)| (slot, [moment, index])),
            );
        }
    }

    let mut places: HashMap<Slot, Slot> = HashMap::new();
    // For each kind of place, the moment until which each is taken.
    let mut taken: HashMap<(Shape, bool), Vec<usize>> = HashMap::new();
    let (mut written, mut touched) = (BTreeSet::new(), BTreeSet::new());
    for (moment, chains) in moments.iter_mut().enumerate() {
        for (index, chain) in chains.iter_mut().enumerate() {
            let has_blocks = chain.head().grain() != Grain::Whole;
            for operation in &mut chain.operations {
                operation.visit(|slot, access| {
                    if scope.is_temporary(*slot) {
                        let (temporary, last) = (*slot, last_use[slot]);
                        *slot = *places.entry(temporary).or_insert_with(|| {
                            let kind = (scope.shape(temporary), has_blocks && last == [moment, index]);
                            let ends = taken.entry(kind).or_default();
                            let free = ends.iter().position(|&end| end < moment).unwrap_or(ends.len());
                            ends.resize(ends.len().max(free + 1), 0);
                            ends[free] = last[0];
                            let place = scope.slots.scratch(kind, free);
                            chain.private.extend(kind.1.then_some(place));
                            place
                        });
                    }
                    if !chain.private.contains(slot) {
                        touched.insert(*slot);
                        written.extend(access.writes().then_some(*slot));
                    }
                });
            }
        }
    }
    Program { stages, written: written.into_iter().collect(), touched: touched.into_iter().collect() }
}
