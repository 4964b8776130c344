//! What is known about the slots without looking at their values. It decides which work a plan can leave out.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::compute::Slot;

/// A fact for each slot that has a value. Equal facts give equal plans, so they are the key of the plans' cache.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Facts(BTreeMap<Slot, Fact>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Fact {
    /// Whether the value is zero. The slot's memory is then not written, and may hold anything.
    is_zero: bool,
    /// Whether the value is a mean over this rank's samples that has yet to be averaged with the other ranks'.
    is_partial: bool,
    /// Another slot whose memory holds this value too. This slot's memory is then not written.
    same_as: Option<Slot>,
    /// The slots that the value was computed from, each with whether it has advanced by one step since.
    /// It is `None` once any of them has changed in another way.
    sources: Option<Vec<(Slot, bool)>>,
}

/// Whether a slot is up to date with the slots that it was computed from.
#[derive(Debug, PartialEq)]
pub(crate) enum Freshness {
    Fresh,
    /// These sources have each advanced by one step, and the others have not changed.
    Behind(Vec<Slot>),
    Stale,
}

impl Facts {
    /// Whether a slot has a value.
    pub fn has(&self, slot: Slot) -> bool {
        self.0.contains_key(&slot)
    }

    pub fn is_zero(&self, slot: Slot) -> bool {
        self.0.get(&slot).is_some_and(|fact| fact.is_zero)
    }

    /// The slot whose memory holds this slot's value.
    pub fn holder(&self, slot: Slot) -> Slot {
        self.0.get(&slot).and_then(|fact| fact.same_as).unwrap_or(slot)
    }

    /// The slots that have a value, in ascending order.
    pub(super) fn slots(&self) -> impl Iterator<Item = Slot> {
        self.0.keys().copied()
    }

    /// Whether a slot is a mean that has yet to be averaged over the ranks.
    pub(super) fn is_partial(&self, slot: Slot) -> bool {
        self.0.get(&slot).is_some_and(|fact| fact.is_partial)
    }
}

/// Facts while a draft changes them, with indices that spare each change a walk over all slots.
///
/// The facts decide. An index may still list a slot whose fact has changed, and drops it at the next look.
#[derive(Default)]
pub(super) struct FactTracker {
    facts: Facts,
    /// For each slot, the slots that were computed from it.
    dependents: HashMap<Slot, BTreeSet<Slot>>,
    /// For each slot, the slots whose values are in its memory.
    sharers: HashMap<Slot, Vec<Slot>>,
    /// The slots that wait to be averaged over the ranks.
    partial: BTreeSet<Slot>,
}

impl FactTracker {
    pub fn new(facts: Facts) -> Self {
        let mut tracker = Self::default();
        for (&slot, fact) in &facts.0 {
            for &(source, _) in fact.sources.iter().flatten() {
                tracker.dependents.entry(source).or_default().insert(slot);
            }
            if let Some(holder) = fact.same_as {
                tracker.sharers.entry(holder).or_default().push(slot);
            }
            if fact.is_partial {
                tracker.partial.insert(slot);
            }
        }
        Self { facts, ..tracker }
    }

    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    /// Notes that a slot has a new value. With `advances`, that is the old value plus a step that the plan keeps.
    pub fn write(&mut self, slot: Slot, advances: bool) {
        self.replace(slot, advances, Fact::default());
    }

    /// Notes that a slot is now zero, though its memory is not written.
    pub fn write_zero(&mut self, slot: Slot) {
        self.replace(slot, false, Fact { is_zero: true, ..Fact::default() });
    }

    /// Notes that a slot now has the value that is in the memory of `holder`.
    pub fn share(&mut self, slot: Slot, holder: Slot) {
        self.replace(slot, false, Fact { same_as: Some(holder), ..Fact::default() });
        self.sharers.entry(holder).or_default().push(slot);
    }

    pub fn forget(&mut self, slot: Slot) {
        self.outdate_dependents(slot, false);
        self.facts.0.remove(&slot);
    }

    /// Returns whether a slot is known to be zero. If so, the caller must write the zeros to its memory.
    pub fn take_zero(&mut self, slot: Slot) -> bool {
        self.facts.0.get_mut(&slot).is_some_and(|fact| std::mem::take(&mut fact.is_zero))
    }

    /// Returns the other slot that holds this slot's value, if one does. The caller must then copy the value over.
    pub fn take_holder(&mut self, slot: Slot) -> Option<Slot> {
        self.facts.0.get_mut(&slot)?.same_as.take()
    }

    /// Returns the slots whose values are in the memory of `holder`. The caller must copy the value to each.
    pub fn take_sharers(&mut self, holder: Slot) -> Vec<Slot> {
        let mut sharers = self.sharers.remove(&holder).unwrap_or_default();
        sharers.retain(|slot| {
            self.facts.0.get_mut(slot).is_some_and(|fact| fact.same_as.take_if(|other| *other == holder).is_some())
        });
        sharers
    }

    /// Says whether a slot that has a value waits to be averaged over the ranks.
    pub fn set_partial(&mut self, slot: Slot, is_partial: bool) {
        if let Some(fact) = self.facts.0.get_mut(&slot) {
            fact.is_partial = is_partial;
            if is_partial {
                self.partial.insert(slot);
            }
        }
    }

    /// Returns the slots that wait to be averaged over the ranks, in ascending order. The caller must average them.
    pub fn take_partial(&mut self) -> Vec<Slot> {
        let mut slots: Vec<Slot> = std::mem::take(&mut self.partial).into_iter().collect();
        slots.retain(|slot| self.facts.0.get_mut(slot).is_some_and(|fact| std::mem::take(&mut fact.is_partial)));
        slots
    }

    /// Notes that a slot is up to date with these sources.
    pub fn derive(&mut self, slot: Slot, sources: &[Slot]) {
        for &source in sources {
            self.dependents.entry(source).or_default().insert(slot);
        }
        self.facts.0.entry(slot).or_default().sources = Some(sources.iter().map(|&source| (source, false)).collect());
    }

    pub fn freshness(&self, slot: Slot) -> Freshness {
        let Some(sources) = self.facts.0.get(&slot).and_then(|fact| fact.sources.as_ref()) else {
            return Freshness::Stale;
        };
        let advanced: Vec<Slot> = sources.iter().filter(|(_, advanced)| *advanced).map(|&(source, _)| source).collect();
        if advanced.is_empty() { Freshness::Fresh } else { Freshness::Behind(advanced) }
    }

    /// The facts of the slots that outlast the draft.
    pub fn finish(mut self, outlasts_draft: impl Fn(Slot) -> bool) -> Facts {
        self.facts.0.retain(|&slot, _| outlasts_draft(slot));
        self.facts
    }

    fn replace(&mut self, slot: Slot, advances: bool, fact: Fact) {
        self.outdate_dependents(slot, advances);
        self.facts.0.insert(slot, fact);
    }

    /// Marks what was computed from `changed` as behind by one step, or else as stale.
    fn outdate_dependents(&mut self, changed: Slot, advances: bool) {
        let Some(dependents) = self.dependents.get_mut(&changed) else { return };
        dependents.retain(|dependent| {
            let Some(Fact { sources, .. }) = self.facts.0.get_mut(dependent) else { return false };
            let Some((_, advanced)) = sources.iter_mut().flatten().find(|(source, _)| *source == changed) else {
                return false;
            };
            let can_catch_up = advances && !*advanced;
            if can_catch_up {
                *advanced = true;
            } else {
                *sources = None;
            }
            can_catch_up
        });
    }
}
