//! A cache of plans. Each sequence of phases is planned once for each set of facts that it starts from.

use std::{collections::HashMap, sync::Arc};

use super::{Phase, PlanOptions};
use crate::{
    Result,
    compute::{
        Shape,
        plan::{Draft, Facts, Plan, Slots},
    },
    nn::{config::KppcNetworkConfig, wiring::Net},
};

/// The cache is cleared when it has this many entries, so that a schedule which keeps reaching new facts cannot fill
/// the memory.
const MAX_ENTRIES: usize = 4096;

/// The plans that start from one set of facts.
#[derive(Clone, Debug)]
struct CacheEntry {
    facts: Arc<Facts>,
    /// For each sequence of phases, its plan and the index of the entry whose facts hold after it.
    plans: HashMap<Vec<Phase>, (Arc<Plan>, usize)>,
}

/// Turns phases into plans, and tracks the facts: which slots have values, and which of those are zero or up to date.
#[derive(Clone, Debug)]
pub(in crate::pc) struct Planner {
    net: Arc<Net>,
    options: PlanOptions,
    slots: Slots,
    cache: Vec<CacheEntry>,
    /// The index in `cache` of each set of facts.
    indices: HashMap<Arc<Facts>, usize>,
    /// The index in `cache` of the facts that hold now.
    current: usize,
}

impl Planner {
    pub fn new(config: &KppcNetworkConfig) -> Self {
        let mut slots = Slots::default();
        let mut net = Net::new(config, &mut slots);
        let all = vec![true; net.parameters.len()];
        net.freeze(&all);
        let options = PlanOptions { learns: all.clone(), has_moments: all, ..PlanOptions::default() };
        let mut planner =
            Self { net: net.into(), options, slots, cache: Vec::new(), indices: HashMap::new(), current: 0 };
        planner.entry_index(Facts::default());
        planner
    }

    pub fn net(&self) -> &Arc<Net> {
        &self.net
    }

    pub fn shapes(&self) -> &[Shape] {
        self.slots.shapes()
    }

    pub fn facts(&self) -> &Facts {
        &self.cache[self.current].facts
    }

    pub fn options(&self) -> &PlanOptions {
        &self.options
    }

    pub fn set_options(&mut self, options: PlanOptions) {
        if options != self.options {
            if options.learns != self.options.learns {
                Arc::make_mut(&mut self.net).freeze(&options.learns);
            }
            self.options = options;
            self.forget_plans();
        }
    }

    /// Returns the plan for these phases, and moves on to the facts that hold once it has run. After an error the facts
    /// are unchanged.
    pub fn advance(&mut self, phases: &[Phase]) -> Result<Arc<Plan>> {
        if !self.cache[self.current].plans.contains_key(phases) {
            if self.cache.len() >= MAX_ENTRIES {
                self.forget_plans();
            }
            let (plan, facts) = self.draft(phases)?.finish();
            let next = self.entry_index(facts);
            self.cache[self.current].plans.insert(phases.to_vec(), (Arc::new(plan), next));
        }
        let (plan, next) = self.cache[self.current].plans[phases].clone();
        self.current = next;
        Ok(plan)
    }

    /// Like [`advance`](Self::advance), but returns the plan's stages as text.
    pub fn list(&mut self, phases: &[Phase]) -> Result<Vec<String>> {
        let (stages, facts) = self.draft(phases)?.list();
        self.current = self.entry_index(facts);
        Ok(stages)
    }

    fn draft(&mut self, phases: &[Phase]) -> Result<Draft<'_>> {
        let facts = self.facts().clone();
        let mut draft = Draft::new(&mut self.slots, facts, self.options.is_spread);
        for phase in phases {
            phase.append(&mut draft, &self.net, &self.options)?;
        }
        Ok(draft)
    }

    /// The index of the cache entry for these facts, which is added if it is new.
    fn entry_index(&mut self, facts: Facts) -> usize {
        *self.indices.entry(Arc::new(facts)).or_insert_with_key(|facts| {
            self.cache.push(CacheEntry { facts: facts.clone(), plans: HashMap::new() });
            self.cache.len() - 1
        })
    }

    /// Clears the cache, and keeps the present facts.
    pub fn forget_plans(&mut self) {
        let facts = self.facts().clone();
        self.cache.clear();
        self.indices.clear();
        self.current = self.entry_index(facts);
    }
}
