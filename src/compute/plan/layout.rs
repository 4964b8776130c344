//! The pass that replaces temporaries by scratch slots of the arena.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap, HashSet},
};

use super::{
    facts::Facts,
    slots::{Scope, ScratchKind, Storage},
};
use crate::compute::{Chain, Granularity, Slot, Stage};

/// The scratch slots of one kind, by their numbers within that kind.
#[derive(Default)]
struct ScratchPool {
    free: BinaryHeap<Reverse<usize>>,
    /// The slots in use, each after the last step that needs it.
    busy: BinaryHeap<Reverse<(usize, usize)>>,
}

impl ScratchPool {
    /// Takes the lowest slot that is free in step `now`, up to and including step `last`.
    fn take(&mut self, now: usize, last: usize) -> usize {
        while let Some(&Reverse((end, number))) = self.busy.peek()
            && end < now
        {
            self.busy.pop();
            self.free.push(Reverse(number));
        }
        let number = self.free.pop().map_or(self.busy.len(), |Reverse(number)| number);
        self.busy.push(Reverse((last, number)));
        number
    }
}

/// Gives each temporary a scratch slot, which is used again after the temporary's last use. A temporary that only one
/// chain uses becomes private to that chain.
///
/// In a plan that `recycles`, a named slot counts as a temporary if it needs no value before the plan and has none in
/// the `facts` after it.
pub(super) fn place_temporaries(stages: &mut [Stage], scope: &mut Scope<'_>, facts: &Facts, recycles: bool) {
    // A step is a group of chains that may run at the same time.
    let mut steps: Vec<&mut [Chain]> = stages
        .iter_mut()
        .flat_map(|stage| stage.chains.chunks_mut(if stage.by_rows { 1 } else { usize::MAX }))
        .collect();
    // For each temporary, the last step that uses it and the chain within that step.
    let mut last_use: HashMap<Slot, (usize, usize)> = HashMap::new();
    // For each slot, whether its first use reads it.
    let mut is_input: HashMap<Slot, bool> = HashMap::new();
    let mut external: HashSet<Slot> = HashSet::new();
    for (step, chains) in steps.iter().enumerate() {
        for (index, chain) in chains.iter().enumerate() {
            for operation in &chain.operations {
                operation.visit(|&slot, access| {
                    let is_recycled = recycles && !facts.has(slot) && !*is_input.entry(slot).or_insert(access.reads());
                    if scope.is_temporary(slot) || is_recycled {
                        last_use.insert(slot, (step, index));
                    }
                    if operation.is_external() {
                        external.insert(slot);
                    }
                });
            }
        }
    }

    let mut places: HashMap<Slot, Slot> = HashMap::new();
    let mut pools: HashMap<ScratchKind, ScratchPool> = HashMap::new();
    for (step, chains) in steps.iter_mut().enumerate() {
        for (index, chain) in chains.iter_mut().enumerate() {
            let runs_in_blocks = chain.head().granularity() != Granularity::Whole;
            for operation in &mut chain.operations {
                operation.visit_mut(|slot, _| {
                    let temporary = *slot;
                    let Some(&last) = last_use.get(&temporary) else { return };
                    *slot = *places.entry(temporary).or_insert_with(|| {
                        let is_private = runs_in_blocks && last == (step, index);
                        let storage = if is_private {
                            Storage::Private
                        } else if recycles && !external.contains(&temporary) {
                            Storage::Overlaid
                        } else {
                            Storage::Own
                        };
                        let kind = ScratchKind { shape: scope.shape(temporary), storage };
                        let place = scope.slots.scratch(kind, pools.entry(kind).or_default().take(step, last.0));
                        if is_private {
                            chain.private.push(place);
                        }
                        place
                    });
                });
            }
        }
    }
}
