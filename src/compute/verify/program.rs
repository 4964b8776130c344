//! Stages that have passed the verifier.

use std::{
    ops::Deref,
    sync::atomic::{AtomicU64, Ordering},
};

use super::{
    grouping,
    hazards::{SlotUse, Tracker},
    lifetimes::{self, Lifetime},
    operands::{self, Declarations},
};
use crate::{
    Error, Result,
    compute::{Chain, Frame, Operation, Shape, Slot, Stage},
    support::error::{check_index, check_shape},
};

static NEXT_ID: AtomicU64 = AtomicU64::new(0);

/// Verified stages: the only thing that an executor runs. Its [`Schedule`] can be read through `Deref`, but not changed.
#[derive(Debug)]
pub(crate) struct Program {
    id: u64,
    schedule: Schedule,
    /// The slots that are private to chains, in ascending order.
    private: Vec<Slot>,
    /// The slots that are read before they are written, and so must hold a value when a run starts.
    inputs: Vec<Slot>,
    /// The shapes that were verified: those of the `touched` slots, and then those of the `private` ones.
    shapes: Vec<Shape>,
    /// How many scalars a frame must have.
    scalars: usize,
    /// The number of each descent that is used, and whether its operation has moments.
    descents: Vec<(u32, bool)>,
}

/// The readable part of a [`Program`].
#[derive(Debug)]
pub(crate) struct Schedule {
    pub stages: Vec<Stage>,
    /// The slots that the stages write, apart from private ones, in ascending order.
    pub written: Vec<Slot>,
    /// The slots that the stages read or write, apart from private ones, in ascending order.
    pub touched: Vec<Slot>,
    /// The lifetimes of the slots that may share memory with one another, by ascending slot.
    pub overlaid: Vec<Lifetime>,
}

impl Deref for Program {
    type Target = Schedule;

    fn deref(&self) -> &Schedule {
        &self.schedule
    }
}

impl Program {
    /// Verifies stages. The error names the first fault, and the stage and the chain that have it.
    pub(in crate::compute) fn verify(stages: Vec<Stage>, declared: &Declarations<'_>) -> Result<Self> {
        let mut tracker = Tracker::new(declared);
        let mut descents = Vec::new();
        for (stage_number, stage) in stages.iter().enumerate() {
            tracker.start_stage(stage);
            for (chain_number, chain) in stage.chains.iter().enumerate() {
                let outcome = (chain.operations.iter().try_for_each(|operation| operands::check(operation, declared)))
                    .and_then(|()| grouping::check(chain, stage.by_rows, declared.shapes))
                    .and_then(|()| tracker.add_chain(chain));
                outcome
                    .map_err(|fault| Error::other(format!("stage {stage_number}, chain {chain_number}: {fault}")))?;
                for operation in &chain.operations {
                    if let Operation::Descend { descent, moments, .. } = *operation {
                        descents.push((descent, moments.is_some()));
                    }
                }
            }
        }
        let touched = tracker.slots(|usage| usage.is_used() && !usage.is_private());
        let written = tracker.slots(|usage| usage.is_written() && !usage.is_private());
        let private = tracker.slots(SlotUse::is_private);
        let overlaid = lifetimes::find(&stages, declared)?;
        Ok(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            inputs: tracker.slots(SlotUse::is_input),
            shapes: touched.iter().chain(&private).map(|slot| declared.shapes[slot.index()]).collect(),
            private,
            scalars: declared.scalars,
            descents,
            schedule: Schedule { stages, written, touched, overlaid },
        })
    }

    /// A number that no other program has, under which an executor can keep what it has worked out for this one.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Those of these slots that are not overlaid.
    pub fn without_overlaid(&self, slots: &[Slot]) -> impl Iterator<Item = Slot> {
        slots.iter().copied().filter(|slot| self.overlaid.binary_search_by_key(slot, |lifetime| lifetime.slot).is_err())
    }

    /// The chains of all stages, in an order in which they can run one after another.
    pub fn chains(&self) -> impl Iterator<Item = &Chain> {
        self.stages.iter().flat_map(|stage| &stage.chains)
    }

    /// The slots that the program writes, private ones included.
    pub fn all_written(&self) -> impl Iterator<Item = Slot> {
        self.written.iter().chain(&self.private).copied()
    }

    /// Checks that a run matches what was verified. `held` has the `[rows, columns]` of each slot that has a value.
    pub(in crate::compute) fn check_run(&self, frame: &Frame<'_>, held: &[Option<[usize; 2]>]) -> Result<()> {
        for (slot, verified) in self.touched.iter().chain(&self.private).zip(&self.shapes) {
            let found = frame.shapes.get(slot.index());
            if found != Some(verified) {
                let found = found.map_or("missing".into(), Shape::to_string);
                let requirement = format!("{verified}, as it was when the program was verified");
                return Err(Error::invalid(format!("the frame's shape of {slot}"), found, requirement));
            }
        }
        for &slot in &self.inputs {
            let expected = frame.dims(slot);
            match held.get(slot.index()) {
                Some(Some(found)) if *found == expected => {}
                Some(Some(found)) => check_shape(format_args!("the value of {slot}"), &expected, found)?,
                _ => return Err(Error::other(format!("the program reads {slot}, which has no value"))),
            }
        }
        if frame.scalars.len() < self.scalars {
            let requirement = format!("at least {}", self.scalars);
            return Err(Error::invalid("the number of the frame's scalars", frame.scalars.len(), requirement));
        }
        for &(number, has_moments) in &self.descents {
            check_index("descent", number as usize, frame.descents.len())?;
            if frame.descents[number as usize].adam.is_some() != has_moments {
                let [found, planned] = if has_moments { ["SGD", "Adam"] } else { ["Adam", "SGD"] };
                let requirement = format!("{planned}, as it was when the program was planned");
                return Err(Error::invalid(format!("the optimiser of descent {number}"), found, requirement));
            }
        }
        Ok(())
    }
}
