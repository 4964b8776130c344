//! The stages in which an overlaid slot holds a value. At all other times an executor may use its memory for others.

use std::collections::BTreeMap;

use super::operands::Declarations;
use crate::{
    Error, Result,
    compute::{Slot, Stage},
};

/// The first and the last stage that use a slot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Lifetime {
    pub slot: Slot,
    pub first: usize,
    pub last: usize,
}

impl Lifetime {
    /// Whether some stage is in both lifetimes.
    pub fn meets(&self, other: &Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }
}

/// The lifetimes of the overlaid slots, by ascending slot. The stages have passed all other checks, so scratch is
/// written before it is read.
pub(super) fn find(stages: &[Stage], declared: &Declarations<'_>) -> Result<Vec<Lifetime>> {
    let mut lifetimes: BTreeMap<Slot, Lifetime> = BTreeMap::new();
    for (number, stage) in stages.iter().enumerate() {
        for operation in stage.chains.iter().flat_map(|chain| &chain.operations) {
            for (slot, _) in operation.accesses().into_iter().filter(|&(slot, _)| (declared.is_overlaid)(slot)) {
                if !(declared.is_scratch)(slot) {
                    return Err(Error::other(format!("{slot} is overlaid, but must keep its value after the run")));
                }
                if operation.is_external() {
                    return Err(Error::other(format!("{slot} is overlaid, but a call or an average needs its buffer")));
                }
                lifetimes.entry(slot).or_insert(Lifetime { slot, first: number, last: number }).last = number;
            }
        }
    }
    Ok(lifetimes.into_values().collect())
}
