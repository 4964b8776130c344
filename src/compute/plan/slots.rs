//! The names and shapes of slots.

use std::collections::{HashMap, HashSet};

use crate::compute::{Shape, Slot};

/// A symbol of the equations, and the number of its layer or state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Name(pub &'static str, pub usize);

/// What scratch slots must have in common to be used for one another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ScratchKind {
    pub shape: Shape,
    pub storage: Storage,
}

/// What memory the CPU executor gives a scratch slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Storage {
    /// A buffer of its own.
    Own,
    /// None, as only one chain at a time uses the slot.
    Private,
    /// A place in one block, which slots of other shapes use before the slot's first stage and after its last.
    Overlaid,
}

/// The slots of one arena. A named slot means one thing for its whole life. The others are scratch, which holds the
/// temporaries of whichever plan runs.
#[derive(Clone, Debug, Default)]
pub(crate) struct Slots {
    shapes: Vec<Shape>,
    names: Vec<Option<Name>>,
    scratch: HashMap<ScratchKind, Vec<Slot>>,
    overlaid: HashSet<Slot>,
}

impl Slots {
    /// Adds a named slot.
    pub fn named(&mut self, name: Name, shape: Shape) -> Slot {
        self.add(Some(name), shape)
    }

    /// The shape of every slot, by its number.
    pub fn shapes(&self) -> &[Shape] {
        &self.shapes
    }

    pub(in crate::compute) fn is_scratch(&self, slot: Slot) -> bool {
        self.names[slot.index()].is_none()
    }

    pub(super) fn is_overlaid(&self, slot: Slot) -> bool {
        self.overlaid.contains(&slot)
    }

    /// Scratch slot number `index` of this kind, which is added if it is new.
    pub(super) fn scratch(&mut self, kind: ScratchKind, index: usize) -> Slot {
        while self.scratch.entry(kind).or_default().len() <= index {
            let slot = self.add(None, kind.shape);
            self.scratch.entry(kind).or_default().push(slot);
            if kind.storage == Storage::Overlaid {
                self.overlaid.insert(slot);
            }
        }
        self.scratch[&kind][index]
    }

    fn add(&mut self, name: Option<Name>, shape: Shape) -> Slot {
        self.shapes.push(shape);
        self.names.push(name);
        Slot(self.shapes.len() as u32 - 1)
    }
}

/// An arena's slots, followed by the temporaries of one draft.
pub(super) struct Scope<'a> {
    pub slots: &'a mut Slots,
    first_temporary: usize,
    temporaries: Vec<(Name, Shape)>,
}

impl<'a> Scope<'a> {
    pub fn new(slots: &'a mut Slots) -> Self {
        Self { first_temporary: slots.shapes.len(), slots, temporaries: Vec::new() }
    }

    pub fn temporary(&mut self, name: Name, shape: Shape) -> Slot {
        self.temporaries.push((name, shape));
        Slot((self.first_temporary + self.temporaries.len() - 1) as u32)
    }

    pub fn is_temporary(&self, slot: Slot) -> bool {
        slot.index() >= self.first_temporary
    }

    pub fn shape(&self, slot: Slot) -> Shape {
        match slot.index().checked_sub(self.first_temporary) {
            Some(index) => self.temporaries[index].1,
            None => self.slots.shapes[slot.index()],
        }
    }

    pub fn name(&self, slot: Slot) -> Option<Name> {
        match slot.index().checked_sub(self.first_temporary) {
            Some(index) => Some(self.temporaries[index].0),
            None => self.slots.names[slot.index()],
        }
    }
}
