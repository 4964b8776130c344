//! A plan while rules write it.

use std::{collections::HashMap, sync::Arc};

use indexmap::IndexSet;

use super::{
    facts::{FactTracker, Facts, Freshness},
    layout, listing,
    settings::Setting,
    slots::{Name, Scope, Slots},
    stages,
    sum::Sum,
};
use crate::compute::{
    Access, Factor, Nonlinearity, Onto, Operation, Program, Rows, Scalar, Shape, Slot, Term, Transform,
    verify::Declarations,
};

/// A program, and what it takes to fill its [`Frame`](crate::compute::Frame).
#[derive(Debug)]
pub(crate) struct Plan {
    pub program: Arc<Program>,
    /// The setting that each of the frame's scalars stands for.
    pub settings: Vec<Setting>,
    /// The number of the parameter that each of the frame's descents updates.
    pub updates: Vec<usize>,
    /// How many matrices of normal noise the program draws.
    pub normals: u64,
}

/// A list of operations that leaves out work on values that are known to be zero or still up to date.
pub(crate) struct Draft<'a> {
    scope: Scope<'a>,
    tracker: FactTracker,
    /// Whether other ranks hold the rest of the batch.
    is_distributed: bool,
    /// The operations before the last fence, from each fence to the next.
    fenced: Vec<Vec<Operation>>,
    /// The operations since the last fence.
    operations: Vec<Operation>,
    /// Whether [`recycle`](Self::recycle) has been called.
    recycles: bool,
    settings: IndexSet<Setting>,
    updates: Vec<usize>,
    normals: u64,
    /// The latest temporary of each name that was made by [`remember`](Self::remember).
    remembered: HashMap<Name, Slot>,
}

impl<'a> Draft<'a> {
    /// Starts a plan that will run when these facts hold.
    pub fn new(slots: &'a mut Slots, facts: Facts, is_distributed: bool) -> Self {
        Self {
            scope: Scope::new(slots),
            tracker: FactTracker::new(facts),
            is_distributed,
            fenced: Vec::new(),
            operations: Vec::new(),
            recycles: false,
            settings: IndexSet::new(),
            updates: Vec::new(),
            normals: 0,
            remembered: HashMap::new(),
        }
    }

    /// The verified plan, and the facts that hold once it has run.
    ///
    /// # Panics
    /// If the verifier refuses the plan. Configurations are checked before they are planned, so that is a bug in a rule.
    pub fn finish(mut self) -> (Plan, Facts) {
        self.fence();
        let facts = self.tracker.finish(|slot| !self.scope.is_temporary(slot));
        let mut stages = stages::form(self.fenced, &self.scope, &facts);
        layout::place_temporaries(&mut stages, &mut self.scope, &facts, self.recycles);
        let slots = &*self.scope.slots;
        let declared = Declarations {
            shapes: slots.shapes(),
            is_scratch: &|slot| slots.is_scratch(slot),
            is_overlaid: &|slot| slots.is_overlaid(slot),
            scalars: self.settings.len(),
            descents: self.updates.len(),
        };
        let program = match Program::verify(stages, &declared) {
            Ok(program) => Arc::new(program),
            Err(fault) => panic!("a plan is invalid, which is a bug in backburn: {fault}"),
        };
        let settings = self.settings.into_iter().collect();
        (Plan { program, settings, updates: self.updates, normals: self.normals }, facts)
    }

    /// Each stage of the plan as text, and the facts that hold once it has run.
    pub fn list(mut self) -> (Vec<String>, Facts) {
        self.fence();
        let facts = self.tracker.finish(|slot| !self.scope.is_temporary(slot));
        let stages = stages::form(self.fenced, &self.scope, &facts);
        let settings: Vec<Setting> = self.settings.into_iter().collect();
        (stages.iter().map(|stage| listing::stage(stage, &self.scope, &settings)).collect(), facts)
    }

    /// Keeps every operation so far ahead of all later ones. Without a fence, each runs as late as it can, and its
    /// operands are held until then.
    pub fn fence(&mut self) {
        self.fenced.push(std::mem::take(&mut self.operations));
    }

    /// Ends a plan that should hold little memory. It forgets every slot with a row for each sample but those to `keep`.
    /// Each then gives up its memory after its last use, on the CPU to slots of any shape.
    pub fn recycle(&mut self, keep: &[Slot]) {
        let is_freed = |slot: &Slot| self.shape(*slot).rows == Rows::Batch && !keep.contains(slot);
        for slot in self.facts().slots().filter(is_freed).collect::<Vec<_>>() {
            self.forget(slot);
        }
        self.recycles = true;
    }

    /// A new slot that lasts no longer than the plan.
    pub fn temporary(&mut self, name: Name, shape: Shape) -> Slot {
        self.scope.temporary(name, shape)
    }

    pub fn shape(&self, slot: Slot) -> Shape {
        self.scope.shape(slot)
    }

    /// A scalar that takes this setting's value in each run.
    pub fn setting(&mut self, setting: Setting) -> Scalar {
        let (index, _) = self.settings.insert_full(setting);
        Scalar { constant: 1.0, variable: Some(index as u32) }
    }

    /// The facts that hold after the operations so far.
    pub fn facts(&self) -> &Facts {
        self.tracker.facts()
    }

    pub fn freshness(&self, slot: Slot) -> Freshness {
        self.tracker.freshness(slot)
    }

    /// Notes that a slot is now up to date with these sources.
    pub fn derived(&mut self, slot: Slot, sources: &[Slot]) {
        self.tracker.derive(slot, sources);
    }

    /// Lets `compute` write a slot from its sources, unless none of them has changed since it last did.
    pub fn derive(&mut self, slot: Slot, sources: &[Slot], compute: impl FnOnce(&mut Self)) {
        if self.freshness(slot) != Freshness::Fresh {
            compute(self);
            self.derived(slot, sources);
        }
    }

    /// A temporary that `compute` writes from these sources. The last one of this name is reused if it is still fresh.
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
        self.tracker.write(slot, false);
    }

    /// Says whether a slot is a mean over this rank's samples that must be averaged over all ranks before it is used.
    pub fn mark_batch_mean(&mut self, slot: Slot, is_mean: bool) {
        self.tracker.set_partial(slot, is_mean && self.is_distributed);
    }

    /// Notes that a slot has no value any more.
    pub fn forget(&mut self, slot: Slot) {
        self.copy_to_sharers(slot);
        self.tracker.forget(slot);
    }

    /// Whether a sum is known to be zero.
    pub fn vanishes(&self, sum: &Sum) -> bool {
        sum.0.iter().all(|term| self.term_vanishes(term))
    }

    /// `out ← sum`
    pub fn set(&mut self, out: Slot, sum: impl Into<Sum>) {
        self.sum(out, sum.into(), false);
    }

    /// `out ← source`, where the copy is put off until one of the two changes.
    pub fn share(&mut self, out: Slot, source: Slot) {
        let holder = self.facts().holder(source);
        let memory_holds_value = !self.facts().is_zero(holder) && !self.facts().is_partial(holder);
        if memory_holds_value && holder != out && !self.scope.is_temporary(holder) {
            self.copy_to_sharers(out);
            self.tracker.share(out, holder);
        } else {
            self.set(out, source);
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
        if let Some(out) = out {
            self.linear(Operation::SumRows { out, source, scale }, &[source]);
        }
    }

    pub fn transform(&mut self, how: Transform, inputs: &[Slot], outputs: &[Slot]) {
        self.push(Operation::Transform { how: how.into(), inputs: inputs.into(), outputs: outputs.into() });
    }

    /// A temporary with new standard normal noise, in the shape of `like`.
    pub fn normal(&mut self, name: Name, like: Slot) -> Slot {
        let out = self.temporary(name, self.shape(like));
        self.transform(Transform::Normal(self.normals), &[like], &[out]);
        self.normals += 1;
        out
    }

    /// A transform that is linear in `error`, which is one of its inputs. It is left out if the error is zero.
    pub fn transform_error(&mut self, how: Transform, error: Slot, inputs: &[Slot], outputs: &[Slot]) {
        self.linear(Operation::Transform { how: how.into(), inputs: inputs.into(), outputs: outputs.into() }, &[error]);
    }

    /// `value ← f(z)` and `slope ← f′(z)`. `change` gets the step by which `value` [advances](Self::advance).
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

    /// Appends an operation whose outputs are zero if any of these inputs is. In that case it is left out.
    pub fn linear(&mut self, operation: Operation, inputs: &[Slot]) {
        if inputs.iter().any(|&slot| self.facts().is_zero(slot)) {
            self.record_writes(&operation, FactTracker::write_zero);
        } else {
            self.push(operation);
        }
    }

    /// Appends an operation.
    pub fn push(&mut self, operation: Operation) {
        self.append(operation, None);
    }

    fn term_vanishes(&self, term: &Term) -> bool {
        [term.slot].into_iter().chain(term.gate).any(|slot| self.facts().is_zero(slot))
    }

    fn sum(&mut self, out: Slot, Sum(mut terms): Sum, advances: bool) {
        terms.retain(|term| !self.term_vanishes(term));
        if terms.is_empty() {
            self.copy_to_sharers(out);
            self.tracker.write_zero(out);
        } else if terms != Sum::from(out).0 {
            self.append(Operation::Sum { out, terms }, advances.then_some(out));
        }
    }

    /// Appends an operation, after whatever its operands need to be in memory. `advanced` is an output that moves by
    /// one step.
    fn append(&mut self, mut operation: Operation, advanced: Option<Slot>) {
        // A sum may read its own output. Any other operation needs outputs whose memory no input shares.
        if !matches!(operation, Operation::Sum { .. }) {
            operation.visit(|&slot, access| self.stop_sharing(slot, access));
        }
        operation.visit_mut(|slot, access| {
            if !access.writes() {
                *slot = self.facts().holder(*slot);
            }
        });
        operation.visit(|&slot, access| {
            if access.reads() {
                if self.facts().is_partial(slot) {
                    self.average();
                }
                self.fill_if_zero(slot);
            }
        });
        self.record_writes(&operation, |tracker, slot| tracker.write(slot, advanced == Some(slot)));
        self.operations.push(operation);
    }

    /// Lets `record` note each output of an operation. An output of a fixed size that is computed from a batch counts
    /// as a mean over this rank's samples.
    fn record_writes(&mut self, operation: &Operation, record: impl Fn(&mut FactTracker, Slot)) {
        let mut reads_batch = false;
        operation.visit(|&slot, access| reads_batch |= access.reads() && self.shape(slot).rows == Rows::Batch);
        operation.visit(|&slot, access| {
            if access.writes() {
                self.copy_to_sharers(slot);
                record(&mut self.tracker, slot);
                self.mark_batch_mean(slot, reads_batch && self.shape(slot).rows != Rows::Batch);
            }
        });
    }

    /// Gives an output its memory to itself, with its value in there if the operation reads that too.
    fn stop_sharing(&mut self, slot: Slot, access: Access) {
        if access.writes() {
            self.copy_to_sharers(slot);
        }
        if access == Access::Update
            && let Some(holder) = self.tracker.take_holder(slot)
        {
            self.copy(slot, holder);
        }
    }

    /// Makes the copies that [`share`](Self::share) has put off. It must be called before `holder` changes.
    fn copy_to_sharers(&mut self, holder: Slot) {
        for sharer in self.tracker.take_sharers(holder) {
            self.copy(sharer, holder);
        }
    }

    /// Appends a copy between two slots that have the same value, so no fact changes.
    fn copy(&mut self, out: Slot, source: Slot) {
        self.operations.push(Operation::Sum { out, terms: Sum::from(source).0 });
    }

    /// Writes zeros to the memory of a slot that is only known to be zero.
    fn fill_if_zero(&mut self, slot: Slot) {
        if self.tracker.take_zero(slot) {
            self.operations.push(Operation::Sum { out: slot, terms: Vec::new() });
        }
    }

    /// Averages all means that wait, so that they travel in one message.
    fn average(&mut self) {
        let slots = self.tracker.take_partial();
        for &slot in &slots {
            self.fill_if_zero(slot);
        }
        self.operations.push(Operation::Average(slots));
    }
}
