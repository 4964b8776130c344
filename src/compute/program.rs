//! What executors run: stages of operations on numbered slots. Nothing here knows a backend.

use std::{any::Any, sync::Arc};

use super::{Convolution, Descent, Draw, Nonlinearity, Transform};

/// A matrix in an arena.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Slot(pub u32);

impl Slot {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Rows {
    /// One for each sample, so that a program serves batches of any size.
    Batch,
    Fixed(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    pub rows: Rows,
    pub columns: usize,
}

impl Shape {
    pub fn batch(columns: usize) -> Self {
        Self { rows: Rows::Batch, columns }
    }

    pub fn fixed([rows, columns]: [usize; 2]) -> Self {
        Self { rows: Rows::Fixed(rows), columns }
    }

    pub fn dims(self, batch: usize) -> [usize; 2] {
        [if let Rows::Fixed(rows) = self.rows { rows } else { batch }, self.columns]
    }
}

/// A constant, perhaps times one of the [`Frame`]'s scalars.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Scalar {
    pub constant: f64,
    pub variable: Option<u32>,
}

/// One side of a product.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Factor {
    pub slot: Slot,
    pub transposed: bool,
}

/// `scale · slot ⊙ gate`
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Term {
    pub scale: Scalar,
    pub slot: Slot,
    pub gate: Option<Slot>,
}

/// What a product is added to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Onto<Row> {
    Zero,
    Itself,
    /// One row, repeated down the output.
    Row(Row),
}

impl<Row> Onto<Row> {
    pub fn row(self) -> Option<Row> {
        if let Self::Row(row) = self { Some(row) } else { None }
    }
}

/// Code that only a backend can run. It holds a [`Function`](super::Function) for each that it knows.
#[derive(Clone, Debug, Default)]
pub(crate) struct Callee(pub Vec<Arc<dyn Any + Send + Sync>>);

/// `scale` times a [bare](Convolution::bare) convolution or one of its two gradients.
#[derive(Clone, Debug)]
pub(crate) struct Convolving {
    pub pass: Pass,
    pub shape: Convolution,
    pub operands: [Slot; 2],
    pub scale: Scalar,
    /// Added to each channel of a result that is an image.
    pub bias: Option<Slot>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Pass {
    /// Of the input and the weights.
    Forward,
    /// Of the error and the weights.
    InputGradient,
    /// Of the input and the error.
    WeightGradient,
}

#[derive(Clone, Debug)]
pub(crate) enum Operation {
    /// `out ← onto + scale · left × right`
    Product {
        out: Slot,
        left: Factor,
        right: Factor,
        scale: Scalar,
        onto: Onto<Slot>,
    },
    /// `out ← Σ terms`, of which `out` may be one.
    Sum {
        out: Slot,
        terms: Vec<Term>,
    },
    /// `value ← f(z)` and `slope ← f′(z)`. `change` gets how far `value` moved.
    Activate {
        z: Slot,
        f: Nonlinearity,
        value: Slot,
        slope: Option<Slot>,
        change: Option<Slot>,
    },
    /// `out ← softmax(logits)`, row by row.
    Softmax {
        out: Slot,
        logits: Slot,
    },
    /// `out ← scale · Σ rows`. If `out` is narrower, each of its values sums a run of columns.
    SumRows {
        out: Slot,
        source: Slot,
        scale: Scalar,
    },
    /// The optimiser update that is number `descent` in the [`Frame`].
    Descend {
        parameter: Slot,
        gradient: Slot,
        moments: Option<[Slot; 2]>,
        descent: u32,
    },
    Convolve {
        out: Slot,
        how: Box<Convolving>,
    },
    Transform {
        how: Box<Transform>,
        inputs: Vec<Slot>,
        outputs: Vec<Slot>,
    },
    /// A result that has no output is dropped.
    Call {
        callee: Callee,
        /// Of the random numbers that it may draw.
        stream: u64,
        inputs: Vec<Slot>,
        outputs: Vec<Option<Slot>>,
    },
    /// Replaces means over this rank's samples by means over all ranks', in one message.
    Average(Vec<Slot>),
}

/// How an operation touches a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// Each value of the output needs the same place of the slot, and no other.
    Read,
    /// It needs other places too.
    Survey,
    Write,
    /// `Read` and `Write`.
    Update,
}

impl Access {
    pub fn reads(self) -> bool {
        self != Self::Write
    }

    pub fn writes(self) -> bool {
        matches!(self, Self::Write | Self::Update)
    }
}

/// The smallest part of its output that an operation can compute on its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Grain {
    /// Any value, from the same place of its inputs.
    Element,
    /// Any rectangle.
    Tile,
    Row,
    /// All that belongs to one sample, in slots of any width.
    Sample,
    Whole,
}

impl Operation {
    /// Shows `see` each slot, which it may replace. Inputs come before outputs.
    pub fn visit(&mut self, mut see: impl FnMut(&mut Slot, Access)) {
        use Access::{Read, Survey, Update, Write};
        match self {
            Self::Product { out, left, right, onto, .. } => {
                see(&mut left.slot, Survey);
                see(&mut right.slot, Survey);
                if let Onto::Row(row) = onto {
                    see(row, Survey);
                }
                see(out, if *onto == Onto::Itself { Update } else { Write });
            }
            Self::Sum { out, terms } => {
                for Term { slot, gate, .. } in terms {
                    [slot].into_iter().chain(gate).for_each(|slot| see(slot, Read));
                }
                see(out, Write);
            }
            Self::Activate { z, value, slope, change, .. } => {
                see(z, Read);
                see(value, if change.is_some() { Update } else { Write });
                slope.iter_mut().chain(change).for_each(|slot| see(slot, Write));
            }
            Self::Softmax { out, logits: source } | Self::SumRows { out, source, .. } => {
                see(source, Survey);
                see(out, Write);
            }
            Self::Descend { parameter, gradient, moments, .. } => {
                see(gradient, Read);
                [parameter].into_iter().chain(moments.iter_mut().flatten()).for_each(|slot| see(slot, Update));
            }
            Self::Convolve { out, how } => {
                how.operands.iter_mut().chain(&mut how.bias).for_each(|slot| see(slot, Survey));
                see(out, Write);
            }
            Self::Transform { inputs, outputs, .. } => {
                inputs.iter_mut().for_each(|slot| see(slot, Survey));
                outputs.iter_mut().for_each(|slot| see(slot, Write));
            }
            Self::Call { inputs, outputs, .. } => {
                inputs.iter_mut().for_each(|slot| see(slot, Survey));
                outputs.iter_mut().flatten().for_each(|slot| see(slot, Write));
            }
            Self::Average(slots) => slots.iter_mut().for_each(|slot| see(slot, Update)),
        }
    }

    /// Each slot that it touches, and how.
    pub fn accesses(&self) -> Vec<(Slot, Access)> {
        let mut accesses = Vec::new();
        self.clone().visit(|slot, access| accesses.push((*slot, access)));
        accesses
    }

    pub fn grain(&self) -> Grain {
        match self {
            Self::Sum { .. } | Self::Activate { .. } | Self::Descend { .. } => Grain::Element,
            Self::Product { .. } | Self::SumRows { .. } => Grain::Tile,
            Self::Softmax { .. } => Grain::Row,
            Self::Transform { .. } => Grain::Sample,
            Self::Convolve { .. } | Self::Call { .. } | Self::Average(_) => Grain::Whole,
        }
    }

    /// The slot whose shape an operation of [`Grain::Element`] has.
    pub fn elementwise_output(&self) -> Option<Slot> {
        match *self {
            Self::Sum { out, .. } | Self::Activate { value: out, .. } | Self::Descend { parameter: out, .. } => {
                Some(out)
            }
            _ => None,
        }
    }

    /// Whether it leaves the executor, for Burn's autodiff or for other ranks.
    pub fn is_foreign(&self) -> bool {
        matches!(self, Self::Call { .. } | Self::Average(_))
    }
}

/// An operation and the elementwise ones that follow it, all of one shape. Any part of the output
/// can be taken through all of them while it is still in the cache.
///
/// A chain of [`Grain::Sample`] mixes transforms and elementwise operations in any order, and has the shape of its widest output.
#[derive(Clone, Debug)]
pub(crate) struct Chain {
    pub operations: Vec<Operation>,
    pub shape: Shape,
    /// Slots that nothing outside the chain reads, so that a part of one may be dropped once it is used.
    pub private: Vec<Slot>,
}

impl Chain {
    pub fn head(&self) -> &Operation {
        &self.operations[0]
    }

    pub fn grain(&self) -> Grain {
        let by_samples = self.operations.iter().any(|operation| operation.grain() == Grain::Sample);
        if by_samples { Grain::Sample } else { self.head().grain() }
    }
}

/// Work that needs no waiting: one meeting of a CPU's threads, or one launch on a GPU.
#[derive(Clone, Debug)]
pub(crate) struct Stage {
    pub chains: Vec<Chain>,
    /// Whether the chains run in order, on each group of samples by itself. Otherwise none depends on another.
    pub by_rows: bool,
}

#[derive(Debug)]
pub(crate) struct Program {
    pub stages: Vec<Stage>,
    /// The slots that it writes, and all that it touches, apart from private ones.
    pub written: Vec<Slot>,
    pub touched: Vec<Slot>,
}

impl Program {
    /// Private slots too, and some more than once.
    pub fn all_written(&self) -> impl Iterator<Item = Slot> {
        let private = self.stages.iter().flat_map(|stage| &stage.chains).flat_map(|chain| &chain.private);
        self.written.iter().chain(private).copied()
    }
}

/// All that may differ between two runs of a program.
#[derive(Clone, Copy)]
pub(crate) struct Frame<'a> {
    /// Of every slot.
    pub shapes: &'a [Shape],
    pub batch: usize,
    pub scalars: &'a [f64],
    pub descents: &'a [Descent],
    pub draw: Draw,
    /// Whether results must stay in an autodiff graph.
    pub tracks: bool,
}

impl<'a> Frame<'a> {
    /// For a program that has no settings, or is only being measured.
    pub fn bare(shapes: &'a [Shape], batch: usize) -> Self {
        Self { shapes, batch, scalars: &[], descents: &[], draw: Draw::default(), tracks: false }
    }

    pub fn dims(&self, slot: Slot) -> [usize; 2] {
        self.shapes[slot.index()].dims(self.batch)
    }

    pub fn size(&self, slot: Slot) -> usize {
        crate::support::error::size_of_shape(&self.dims(slot))
    }

    pub fn value(&self, scalar: Scalar) -> f64 {
        scalar.constant * scalar.variable.map_or(1.0, |index| self.scalars[index as usize])
    }

    /// The length of the sums in a product with this left factor.
    pub fn depth(&self, left: Factor) -> usize {
        self.dims(left.slot)[usize::from(!left.transposed)]
    }
}
