//! What is known about the slots without looking at their values. It decides which work a plan can leave out.

use std::collections::{BTreeMap, HashMap};

use crate::compute::Slot;

/// A fact for each slot that has a value. Equal facts give equal plans, so they are the key of the plans' cache.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Facts(BTreeMap<Slot, Fact>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Fact {
    /// Its memory is then not written, and may hold anything.
    pub is_zero: bool,
    /// A mean over this rank's samples that the other ranks have yet to join.
    pub is_partial: bool,
    /// A slot whose memory holds this one's value too. Its own is then not written.
    pub same_as: Option<Slot>,
    /// What it was computed from, and whether each of those has advanced by one step since. `None` after any other change.
    sources: Option<Vec<(Slot, bool)>>,
}

/// How a slot stands to what it was computed from.
#[derive(Debug, PartialEq)]
pub(crate) enum Freshness {
    Fresh,
    /// These sources have each advanced by one step, and the others have not changed.
    Behind(Vec<Slot>),
    Stale,
}

impl Facts {
    pub fn has(&self, slot: Slot) -> bool {
        self.0.contains_key(&slot)
    }

    pub fn is_zero(&self, slot: Slot) -> bool {
        self.0.get(&slot).is_some_and(|fact| fact.is_zero)
    }

    /// The slot in whose memory its value lies.
    pub fn holder(&self, slot: Slot) -> Slot {
        self.0.get(&slot).and_then(|fact| fact.same_as).unwrap_or(slot)
    }
}

/// Facts while a draft changes them.
pub(super) struct Ledger {
    pub facts: Facts,
    /// For each slot, those that may name it as a source.
    dependents: HashMap<Slot, Vec<Slot>>,
}

impl Ledger {
    pub fn new(facts: Facts) -> Self {
        let mut dependents: HashMap<Slot, Vec<Slot>> = HashMap::new();
        for (&slot, fact) in &facts.0 {
            fact.sources.iter().flatten().for_each(|&(source, _)| dependents.entry(source).or_default().push(slot));
        }
        Self { facts, dependents }
    }

    pub fn fact(&mut self, slot: Slot) -> Option<&mut Fact> {
        self.facts.0.get_mut(&slot)
    }

    /// The slots whose values lie in this one's memory, and from now on do not.
    pub fn evict(&mut self, holder: Slot) -> Vec<Slot> {
        let dependents = self.dependents.get(&holder).into_iter().flatten().copied();
        let mut leaves = |slot: &Slot| self.facts.0.get_mut(slot)?.same_as.take_if(|own| *own == holder);
        dependents.filter(|slot| leaves(slot).is_some()).collect()
    }

    pub fn partial(&self) -> Vec<Slot> {
        self.facts.0.iter().filter(|(_, fact)| fact.is_partial).map(|(&slot, _)| slot).collect()
    }

    /// Notes a new value. With `advances`, it is the old one plus a step that the plan keeps.
    pub fn write(&mut self, slot: Slot, advances: bool) -> &mut Fact {
        self.outdate(slot, advances);
        self.facts.0.entry(slot).and_modify(|fact| *fact = Fact::default()).or_default()
    }

    pub fn forget(&mut self, slot: Slot) {
        self.outdate(slot, false);
        self.facts.0.remove(&slot);
    }

    pub fn derive(&mut self, slot: Slot, sources: &[Slot]) {
        for &source in sources {
            let dependents = self.dependents.entry(source).or_default();
            dependents.extend((!dependents.contains(&slot)).then_some(slot));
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
    pub fn close(mut self, lasts: impl Fn(Slot) -> bool) -> Facts {
        self.facts.0.retain(|&slot, _| lasts(slot));
        self.facts
    }

    fn outdate(&mut self, changed: Slot, advances: bool) {
        for dependent in self.dependents.get(&changed).into_iter().flatten() {
            let Some(Fact { sources, .. }) = self.facts.0.get_mut(dependent) else { continue };
            match sources.iter_mut().flatten().find(|(source, _)| *source == changed) {
                Some((_, advanced)) if advances && !*advanced => *advanced = true,
                Some(_) => *sources = None,
                None => {}
            }
        }
    }
}
