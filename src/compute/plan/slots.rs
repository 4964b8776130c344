//! The names and shapes of slots.

use std::collections::HashMap;

use crate::compute::{Shape, Slot};

/// A symbol of the equations, and its layer or state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Name(pub &'static str, pub usize);

/// The slots of one arena. A named one means one thing for its whole life. The others hold the
/// scratch of whichever plan runs.
#[derive(Clone, Debug, Default)]
pub(crate) struct Slots {
    shapes: Vec<Shape>,
    names: Vec<Option<Name>>,
    /// By shape, and by whether they are private to a chain.
    scratch: HashMap<(Shape, bool), Vec<Slot>>,
}

impl Slots {
    pub fn named(&mut self, name: Name, shape: Shape) -> Slot {
        self.add(Some(name), shape)
    }

    /// Scratch slot number `index` of this kind.
    pub(super) fn scratch(&mut self, kind: (Shape, bool), index: usize) -> Slot {
        while self.scratch.entry(kind).or_default().len() <= index {
            let slot = self.add(None, kind.0);
            self.scratch.entry(kind).or_default().push(slot);
        }
        self.scratch[&kind][index]
    }

    pub fn shapes(&self) -> &[Shape] {
        &self.shapes
    }

    pub(super) fn name(&self, slot: Slot) -> Option<Name> {
        self.names[slot.index()]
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
        slot.index()
            .checked_sub(self.first_temporary)
            .map_or_else(|| self.slots.shapes[slot.index()], |at| self.temporaries[at].1)
    }

    pub fn name(&self, slot: Slot) -> Option<Name> {
        slot.index()
            .checked_sub(self.first_temporary)
            .map_or_else(|| self.slots.name(slot), |at| Some(self.temporaries[at].0))
    }
}
