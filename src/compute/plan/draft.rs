//! A plan while rules write it.

use std::{collections::HashMap, sync::Arc};

use super::{Facts, Freshness, Name, Setting, Slots, Sum, facts::Ledger, layout, listing, slots::Scope, stages};
use crate::compute::{Factor, Nonlinearity, Onto, Operation, Program, Rows, Scalar, Shape, Slot, Term, Transform};

/// A program, and what it takes to fill its [`Frame`](crate::compute::Frame).
#[derive(Debug)]
pub(crate) struct Plan {
    pub program: Arc<Program>,
    /// What each scalar is.
    pub settings: Vec<Setting>,
    /// The number of the parameter that each descent updates.
    pub updates: Vec<usize>,
    /// The number of its normal draws.
    pub normals: u64,
}

pub(crate) struct Draft<'a> {
    scope: Scope<'a>,
    ledger: Ledger,
    /// Whether other ranks hold the rest of the batch.
    is_spread: bool,
    operations: Vec<Operation>,
    settings: Vec<Setting>,
    updates: Vec<usize>,
    normals: u64,
    remembered: HashMap<Name, Slot>,
}

impl<'a> Draft<'a> {
    pub fn new(slots: &'a mut Slots, facts: Facts, is_spread: bool) -> Self {
        let (scope, ledger) = (Scope::new(slots), Ledger::new(facts));
        Self {
            scope,
            ledger,
            is_spread,
            operations: Vec::new(),
            settings: Vec::new(),
            updates: Vec::new(),
            normals: 0,
            remembered: HashMap::new(),
        }
    }

    /// The plan, and the facts that hold once it has run.
    pub fn finish(mut self) -> (Plan, Facts) {
        let facts = self.ledger.close(|slot| !self.scope.is_temporary(slot));
        let stages = stages::form(self.operations, &self.scope, &facts);
        let program = Arc::new(layout::place(stages, &mut self.scope));
        (Plan { program, settings: self.settings, updates: self.updates, normals: self.normals }, facts)
    }

    /// Each stage as text, and the facts.
    pub fn list(self) -> (Vec<String>, Facts) {
        let facts = self.ledger.close(|slot| !self.scope.is_temporary(slot));
        let stages = stages::form(self.operations, &self.scope, &facts);
        (stages.iter().map(|stage| listing::stage(stage, &self.scope, &self.settings)).collect(), facts)
    }

    /// A new slot that lasts no longer than the plan.
    pub fn temporary(&mut self, name: Name, shape: Shape) -> Slot {
        self.scope.temporary(name, shape)
    }

    pub fn shape(&self, slot: Slot) -> Shape {
        self.scope.shape(slot)
    }

    pub fn setting(&mut self, setting: Setting) -> Scalar {
        let index = self.settings.iter().position(|&known| known == setting).unwrap_or_else(|| {
            self.settings.push(setting);
            self.settings.len() - 1
        });
        Scalar { constant: 1.0, variable: Some(index as u32) }
    }

    pub fn facts(&self) -> &Facts {
        &self.ledger.facts
    }

    pub fn freshness(&self, slot: Slot) -> Freshness {
        self.ledger.freshness(slot)
    }

    /// Notes that a slot now holds what its sources give.
    pub fn derived(&mut self, slot: Slot, sources: &[Slot]) {
        self.ledger.derive(slot, sources);
    }

    /// Lets `compute` write a slot from its sources, unless none of them has changed since it last did.
    pub fn derive(&mut self, slot: Slot, sources: &[Slot], compute: impl FnOnce(&mut Self)) {
        if self.freshness(slot) != Freshness::Fresh {
            compute(self);
            self.derived(slot, sources);
        }
    }

    /// A temporary that `compute` writes from these sources: the last one of its name, if that is still fresh.
    pub fn remember(
        &mut self,
        name: Name,
        shape: Shape,
        sources: &[Slot],
        compute: impl FnOnce(&mut Self, Slot),
    ) -> Slot {
        let known = self.remembered.get(&name).copied().filter(|&slot| self.freshness(slot) == Freshness::Fresh);
        let slot = known.unwrap_or_else(|| self.temporary(name, shape));
        self.derive(slot, sources, |draft| compute(draft, slot));
        self.remembered.insert(name, slot);
        slot
    }

    /// Notes that a slot is given a value from outside, before the plan runs.
    pub fn given(&mut self, slot: Slot) {
        self.ledger.write(slot, false);
    }

    /// Says whether a slot is a mean over this rank's samples that must be averaged before it is used.
    pub fn mark_batch_mean(&mut self, slot: Slot, is_mean: bool) {
        self.ledger.fact(slot).into_iter().for_each(|fact| fact.is_partial = is_mean && self.is_spread);
    }

    pub fn forget(&mut self, slot: Slot) {
        self.evict(slot);
        self.ledger.forget(slot);
    }

    /// Whether a sum is known to be zero.
    pub fn vanishes(&self, sum: &Sum) -> bool {
        sum.0.iter().all(|term| self.term_vanishes(term))
    }

    /// `out ← sum`
    pub fn set(&mut self, out: Slot, sum: impl Into<Sum>) {
        self.sum(out, sum.into(), false);
    }

    /// `out ← source`, with no copy until `source` changes. `out` must then be [derived](Self::derived) from it.
    pub fn share(&mut self, out: Slot, source: Slot) {
        match self.facts().is_zero(source) {
            true => self.set(out, source),
            false => self.ledger.write(out, false).same_as = Some(source),
        }
    }

    /// `out ← out + step`. What was derived from `out` is then [behind](Freshness::Behind), and can catch up from `step`.
    pub fn advance(&mut self, out: Slot, step: Slot) {
        self.sum(out, out + step, true);
    }

    /// `out ← onto + scale · left × right`
    pub fn product(
        &mut self,
        out: Slot,
        onto: Onto<Slot>,
        scale: Scalar,
        left: impl Into<Factor>,
        right: impl Into<Factor>,
    ) {
        let onto = if onto == Onto::Itself && self.facts().is_zero(out) { Onto::Zero } else { onto };
        let (left, right) = (left.into(), right.into());
        let product = Operation::Product { out, left, right, scale, onto };
        match onto {
            Onto::Zero => self.linear(product, &[left.slot, right.slot]),
            Onto::Itself if self.facts().is_zero(left.slot) || self.facts().is_zero(right.slot) => {}
            _ => self.push(product),
        }
    }

    /// `out ← scale · Σ rows`, if there is an output.
    pub fn sum_rows(&mut self, out: Option<Slot>, scale: Scalar, source: Slot) {
        out.into_iter().for_each(|out| self.linear(Operation::SumRows { out, source, scale }, &[source]));
    }

    pub fn transform(&mut self, how: Transform, inputs: &[Slot], outputs: &[Slot]) {
        self.push(Operation::Transform { how: how.into(), inputs: inputs.into(), outputs: outputs.into() });
    }

    /// A temporary of new normal numbers, in the shape of `like`.
    pub fn normal(&mut self, name: Name, like: Slot) -> Slot {
        let out = self.temporary(name, self.shape(like));
        self.transform(Transform::Normal(self.normals), &[like], &[out]);
        self.normals += 1;
        out
    }

    /// A transform that is linear in the one of its inputs that is an error.
    pub fn transform_error(&mut self, how: Transform, error: Slot, inputs: &[Slot], outputs: &[Slot]) {
        self.linear(Operation::Transform { how: how.into(), inputs: inputs.into(), outputs: outputs.into() }, &[error]);
    }

    /// `value ← f(z)` and `slope ← f′(z)`. With `change`, `value` advances by that.
    pub fn activate(&mut self, z: Slot, f: Nonlinearity, value: Slot, [slope, change]: [Option<Slot>; 2]) {
        self.append(Operation::Activate { z, f, value, slope, change }, change.map(|_| value));
    }

    /// `f(z)` and `f′(z)`, as temporaries with this number in their names.
    pub fn activated(&mut self, z: Slot, f: Nonlinearity, number: usize) -> [Slot; 2] {
        let [value, slope] = ["a", "f′"].map(|symbol| self.temporary(Name(symbol, number), self.shape(z)));
        self.activate(z, f, value, [Some(slope), None]);
        [value, slope]
    }

    /// One update of parameter number `number` by its optimiser.
    pub fn descend(&mut self, number: usize, parameter: Slot, gradient: Slot, moments: Option<[Slot; 2]>) {
        self.push(Operation::Descend { parameter, gradient, moments, descent: self.updates.len() as u32 });
        self.updates.push(number);
    }

    /// An operation whose outputs are zero if any of these inputs is.
    pub fn linear(&mut self, operation: Operation, inputs: &[Slot]) {
        if inputs.iter().any(|&slot| self.facts().is_zero(slot)) {
            self.note_writes(&operation, None, true);
        } else {
            self.push(operation);
        }
    }

    pub fn push(&mut self, operation: Operation) {
        self.append(operation, None);
    }

    fn term_vanishes(&self, term: &Term) -> bool {
        [term.slot].into_iter().chain(term.gate).any(|slot| self.facts().is_zero(slot))
    }

    fn sum(&mut self, out: Slot, Sum(mut terms): Sum, advances: bool) {
        terms.retain(|term| !self.term_vanishes(term));
        if terms.is_empty() {
            self.evict(out);
            self.ledger.write(out, false).is_zero = true;
        } else if terms != Sum::from(out).0 {
            self.append(Operation::Sum { out, terms }, advances.then_some(out));
        }
    }

    /// To come before a slot changes.
    fn evict(&mut self, holder: Slot) {
        let copy = |out: Slot| Operation::Sum { out, terms: Sum::from(holder).0 };
        self.operations.extend(self.ledger.evict(holder).into_iter().map(copy));
    }

    fn append(&mut self, mut operation: Operation, advanced: Option<Slot>) {
        operation.visit(|slot, access| *slot = if access.writes() { *slot } else { self.facts().holder(*slot) });
        for (slot, _) in operation.accesses().into_iter().filter(|(_, access)| access.reads()) {
            if self.ledger.fact(slot).is_some_and(|fact| fact.is_partial) {
                self.average();
            }
            self.fill_if_zero(slot);
        }
        self.note_writes(&operation, advanced, false);
        self.operations.push(operation);
    }

    /// Whatever turns a batch into something of a fixed size is a mean over this rank's samples.
    fn note_writes(&mut self, operation: &Operation, advanced: Option<Slot>, is_zero: bool) {
        let accesses = operation.accesses();
        let from_batch = accesses.iter().any(|&(slot, access)| access.reads() && self.shape(slot).rows == Rows::Batch);
        for (slot, _) in accesses.into_iter().filter(|(_, access)| access.writes()) {
            self.evict(slot);
            self.ledger.write(slot, advanced == Some(slot)).is_zero = is_zero;
            self.mark_batch_mean(slot, from_batch && self.shape(slot).rows != Rows::Batch);
        }
    }

    fn fill_if_zero(&mut self, slot: Slot) {
        if self.ledger.fact(slot).is_some_and(|fact| std::mem::take(&mut fact.is_zero)) {
            self.operations.push(Operation::Sum { out: slot, terms: Vec::new() });
        }
    }

    /// All means that wait go in one message.
    fn average(&mut self) {
        let slots = self.ledger.partial();
        for &slot in &slots {
            self.fill_if_zero(slot);
            self.mark_batch_mean(slot, false);
        }
        self.operations.push(Operation::Average(slots));
    }
}
