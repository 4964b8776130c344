//! The checks of the order in which slots are read and written.

use super::operands::Declarations;
use crate::{
    Error, Result,
    compute::{Access, Chain, Granularity, Slot, Stage},
    support::error::check_index,
};

/// Chains are numbered from 1 through the whole program, so that 0 can stand for no chain.
type ChainNumber = u32;

/// How the chains so far have used a slot.
#[derive(Clone, Copy, Default)]
pub(super) struct SlotUse {
    /// The first chain to use the slot, in the last stage that used it.
    first_user: ChainNumber,
    last_writer: ChainNumber,
    /// The last chain that read the slot by [`Access::Gather`].
    last_gatherer: ChainNumber,
    /// The last chain that listed the slot as private.
    owner: ChainNumber,
    /// Whether the slot was read before it was written.
    is_input: bool,
}

impl SlotUse {
    pub fn is_used(&self) -> bool {
        self.first_user > 0
    }

    pub fn is_written(&self) -> bool {
        self.last_writer > 0
    }

    pub fn is_private(&self) -> bool {
        self.owner > 0
    }

    pub fn is_input(&self) -> bool {
        self.is_input
    }
}

/// Follows the uses of all slots through a program, chain by chain.
pub(super) struct Tracker<'a> {
    is_scratch: &'a dyn Fn(Slot) -> bool,
    uses: Vec<SlotUse>,
    /// The chain that was added last.
    chain: ChainNumber,
    /// The first chain of the present stage.
    stage_start: ChainNumber,
    /// Whether the chains of the present stage run at the same time.
    is_concurrent: bool,
}

impl<'a> Tracker<'a> {
    pub fn new(declared: &Declarations<'a>) -> Self {
        let uses = vec![SlotUse::default(); declared.shapes.len()];
        Self { is_scratch: declared.is_scratch, uses, chain: 0, stage_start: 1, is_concurrent: false }
    }

    pub fn start_stage(&mut self, stage: &Stage) {
        self.stage_start = self.chain + 1;
        self.is_concurrent = !stage.by_rows;
    }

    /// Checks and records the next chain, whose operations and grouping have been checked.
    pub fn add_chain(&mut self, chain: &Chain) -> Result<()> {
        self.chain += 1;
        for &slot in &chain.private {
            self.declare_private(slot)?;
        }
        // A block of a chain of samples holds all that its transforms gather. In any other chain it does not.
        let gathers_across_blocks = chain.granularity() != Granularity::Sample;
        for operation in &chain.operations {
            for (slot, access) in operation.accesses() {
                self.add_access(slot, access, gathers_across_blocks)?;
            }
        }
        match chain.private.iter().find(|slot| self.uses[slot.index()].last_writer != self.chain) {
            Some(slot) => Err(Error::other(format!("{slot} is private to a chain that does not write it"))),
            None => Ok(()),
        }
    }

    /// The slots whose use meets a condition, in ascending order.
    pub fn slots(&self, condition: impl Fn(&SlotUse) -> bool) -> Vec<Slot> {
        let numbered = (0..).map(Slot).zip(&self.uses);
        let mut slots: Vec<Slot> = numbered.filter(|(_, usage)| condition(usage)).map(|(slot, _)| slot).collect();
        slots.shrink_to_fit();
        slots
    }

    fn declare_private(&mut self, slot: Slot) -> Result<()> {
        check_index("slot", slot.index(), self.uses.len())?;
        let usage = &mut self.uses[slot.index()];
        let fault = if !(self.is_scratch)(slot) {
            "is private, but must keep its value after the run"
        } else if usage.is_used() && !usage.is_private() {
            "is private, but an earlier chain uses it"
        } else {
            usage.owner = self.chain;
            return Ok(());
        };
        Err(Error::other(format!("{slot} {fault}")))
    }

    fn add_access(&mut self, slot: Slot, access: Access, gathers_across_blocks: bool) -> Result<()> {
        if let Some(fault) = self.fault(slot, access) {
            return Err(Error::other(format!("{slot} {fault}")));
        }
        let usage = &mut self.uses[slot.index()];
        if usage.first_user < self.stage_start {
            usage.first_user = self.chain;
        }
        if access.reads() && !usage.is_written() {
            usage.is_input = true;
        }
        if access == Access::Gather && gathers_across_blocks {
            usage.last_gatherer = self.chain;
        }
        if access.writes() {
            usage.last_writer = self.chain;
        }
        Ok(())
    }

    /// What is wrong with this access by the present chain, if anything is.
    fn fault(&self, slot: Slot, access: Access) -> Option<&'static str> {
        let usage = &self.uses[slot.index()];
        let is_concurrent = |other: ChainNumber| self.is_concurrent && (self.stage_start..self.chain).contains(&other);
        let has_value = if usage.is_private() {
            usage.last_writer == self.chain
        } else {
            usage.is_written() || !(self.is_scratch)(slot)
        };
        if usage.is_private() && usage.owner != self.chain {
            Some("is private to another chain")
        } else if is_concurrent(usage.last_writer) || access.writes() && is_concurrent(usage.first_user) {
            Some("is written by one chain and used by another that runs at the same time")
        } else if access.writes() && usage.last_gatherer == self.chain {
            Some("is written block by block while other blocks of the chain may still read it")
        } else if access.reads() && !has_value {
            Some("is scratch, and is read before it is written")
        } else {
            None
        }
    }
}
