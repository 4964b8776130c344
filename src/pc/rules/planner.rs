//! Plans for sequences of phases, each made once.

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

/// A schedule that keeps finding new facts starts afresh after so many.
const MOST_SITUATIONS: usize = 4096;

/// Some facts, and for each sequence of phases that has started from them, its plan and where it leads.
#[derive(Clone, Debug)]
struct Situation {
    facts: Arc<Facts>,
    plans: HashMap<Vec<Phase>, (Arc<Plan>, usize)>,
}

#[derive(Clone, Debug)]
pub(in crate::pc) struct Planner {
    net: Arc<Net>,
    options: PlanOptions,
    slots: Slots,
    situations: Vec<Situation>,
    numbers: HashMap<Arc<Facts>, usize>,
    now: usize,
}

impl Planner {
    pub fn new(config: &KppcNetworkConfig) -> Self {
        let mut slots = Slots::default();
        let mut net = Net::new(config, &mut slots);
        let all = vec![true; net.parameters.len()];
        net.freeze(&all);
        let options = PlanOptions { learns: all.clone(), has_moments: all, ..PlanOptions::default() };
        let mut planner =
            Self { net: net.into(), options, slots, situations: Vec::new(), numbers: HashMap::new(), now: 0 };
        planner.number(Facts::default());
        planner
    }

    pub fn net(&self) -> &Arc<Net> {
        &self.net
    }

    pub fn shapes(&self) -> &[Shape] {
        self.slots.shapes()
    }

    pub fn facts(&self) -> &Facts {
        &self.situations[self.now].facts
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

    /// The plan for these phases. The facts are then those that hold once it has run. After an error they are as they were.
    pub fn advance(&mut self, phases: &[Phase]) -> Result<Arc<Plan>> {
        if !self.situations[self.now].plans.contains_key(phases) {
            if self.situations.len() >= MOST_SITUATIONS {
                self.forget_plans();
            }
            let (plan, facts) = self.draft(phases)?.finish();
            let next = self.number(facts);
            self.situations[self.now].plans.insert(phases.to_vec(), (Arc::new(plan), next));
        }
        let (plan, next) = self.situations[self.now].plans[phases].clone();
        self.now = next;
        Ok(plan)
    }

    /// [`advance`](Self::advance), with the plan's stages as text.
    pub fn list(&mut self, phases: &[Phase]) -> Result<Vec<String>> {
        let (stages, facts) = self.draft(phases)?.list();
        self.now = self.number(facts);
        Ok(stages)
    }

    fn draft(&mut self, phases: &[Phase]) -> Result<Draft<'_>> {
        let facts = self.facts().clone();
        let mut draft = Draft::new(&mut self.slots, facts, self.options.is_spread);
        phases.iter().try_for_each(|phase| phase.append(&mut draft, &self.net, &self.options))?;
        Ok(draft)
    }

    fn number(&mut self, facts: Facts) -> usize {
        *self.numbers.entry(Arc::new(facts)).or_insert_with_key(|facts| {
            self.situations.push(Situation { facts: facts.clone(), plans: HashMap::new() });
            self.situations.len() - 1
        })
    }

    pub fn forget_plans(&mut self) {
        let facts = self.facts().clone();
        self.situations.clear();
        self.numbers.clear();
        self.now = self.number(facts);
    }
}
