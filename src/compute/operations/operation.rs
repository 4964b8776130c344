//! The operations of a program, and how each uses its slots.

use std::{any::Any, sync::Arc};

use super::{activation::Nonlinearity, convolution::Convolution, slot::Slot, transform::Transform};

/// A constant, perhaps times one of the [`Frame`](super::Frame)'s scalars.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Scalar {
    pub constant: f64,
    pub variable: Option<u32>,
}

/// One side of a matrix product.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Factor {
    pub slot: Slot,
    pub transposed: bool,
}

/// One term of a sum: `scale · slot ⊙ gate`.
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
    /// The output's present value.
    Itself,
    /// One row, such as a bias, repeated down the output.
    Row(Row),
}

impl<Row> Onto<Row> {
    pub fn row(self) -> Option<Row> {
        if let Self::Row(row) = self { Some(row) } else { None }
    }
}

/// Code on tensors, such as a user's module. It holds a [`Function`](crate::compute::Function) for each backend that
/// it can run on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Callee(pub Vec<Arc<dyn Any + Send + Sync>>);

/// `scale` times a [bare](Convolution::bare) convolution or one of its two gradients.
#[derive(Clone, Debug)]
pub(crate) struct ScaledConvolution {
    pub pass: ConvolutionPass,
    pub shape: Convolution,
    pub operands: [Slot; 2],
    pub scale: Scalar,
    /// A row with one value for each channel, which is added to a result that is an image.
    pub bias: Option<Slot>,
}

/// What a convolution computes. Images have a row for each sample, and the weights are `[patch, channels]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ConvolutionPass {
    /// The output, from the input and the weights.
    Forward,
    /// The input's gradient, from the output's error and the weights.
    InputGradient,
    /// The weights' gradient, from the input and the output's error.
    WeightGradient,
}

#[derive(Clone, Debug)]
pub(crate) enum Operation {
    /// `out ← onto + scale · left × right`
    Product { out: Slot, left: Factor, right: Factor, scale: Scalar, onto: Onto<Slot> },
    /// `out ← Σ terms`. The terms may read `out`.
    Sum { out: Slot, terms: Vec<Term> },
    /// `value ← f(z)` and `slope ← f′(z)`. `change` gets the new `value` minus the old one, and needs `slope`.
    Activate { z: Slot, f: Nonlinearity, value: Slot, slope: Option<Slot>, change: Option<Slot> },
    /// `out ← softmax(logits)`, row by row.
    Softmax { out: Slot, logits: Slot },
    /// `out ← scale · Σ rows`. If `out` is narrower than `source`, each of its values sums a run of columns.
    SumRows { out: Slot, source: Slot, scale: Scalar },
    /// The optimiser update that is number `descent` in the [`Frame`](super::Frame).
    Descend { parameter: Slot, gradient: Slot, moments: Option<[Slot; 2]>, descent: u32 },
    /// A convolution or one of its gradients.
    Convolve { out: Slot, how: Box<ScaledConvolution> },
    /// An operation on each sample by itself. [`Transform`] lists the inputs and the outputs.
    Transform { how: Box<Transform>, inputs: Vec<Slot>, outputs: Vec<Slot> },
    /// Runs code on tensors. A result whose output is `None` is dropped. `stream` selects the code's random numbers.
    Call { callee: Callee, stream: u64, inputs: Vec<Slot>, outputs: Vec<Option<Slot>> },
    /// Replaces means over this rank's samples by means over all ranks' samples, in one message.
    Average(Vec<Slot>),
}

/// How an operation uses a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// Each value of the output needs only the value at the same position in the slot.
    Read,
    /// A value of the output needs values at other positions in the slot too.
    Gather,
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

/// The smallest part of its output that an operation can compute without the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Granularity {
    /// Any value, from the same position in the inputs.
    Element,
    /// Any rectangle.
    Tile,
    Row,
    /// All that belongs to one sample, in slots of any width.
    Sample,
    Whole,
}

/// Calls `$visit(slot, access)` for each slot of an operation, inputs first. It is a macro so that one list of the
/// slots serves both shared and mutable references.
macro_rules! visit_slots {
    ($operation:expr, $visit:ident $(, $mutable:tt)?) => {{
        use Access::{Gather, Read, Update, Write};
        match $operation {
            Operation::Product { out, left, right, onto, .. } => {
                let output_access = if *onto == Onto::Itself { Update } else { Write };
                $visit(&$($mutable)? left.slot, Gather);
                $visit(&$($mutable)? right.slot, Gather);
                if let Onto::Row(row) = onto {
                    $visit(row, Gather);
                }
                $visit(out, output_access);
            }
            Operation::Sum { out, terms } => {
                for Term { slot, gate, .. } in terms {
                    $visit(slot, Read);
                    if let Some(gate) = gate {
                        $visit(gate, Read);
                    }
                }
                $visit(out, Write);
            }
            Operation::Activate { z, value, slope, change, .. } => {
                $visit(z, Read);
                $visit(value, if change.is_some() { Update } else { Write });
                for slot in [slope, change].into_iter().flatten() {
                    $visit(slot, Write);
                }
            }
            Operation::Softmax { out, logits: source } | Operation::SumRows { out, source, .. } => {
                $visit(source, Gather);
                $visit(out, Write);
            }
            Operation::Descend { parameter, gradient, moments, .. } => {
                $visit(gradient, Read);
                $visit(parameter, Update);
                if let Some([first, second]) = moments {
                    $visit(first, Update);
                    $visit(second, Update);
                }
            }
            Operation::Convolve { out, how } => {
                let ScaledConvolution { operands, bias, .. } = &$($mutable)? **how;
                for slot in IntoIterator::into_iter(operands).chain(bias) {
                    $visit(slot, Gather);
                }
                $visit(out, Write);
            }
            Operation::Transform { inputs, outputs, .. } => {
                for slot in inputs {
                    $visit(slot, Gather);
                }
                for slot in outputs {
                    $visit(slot, Write);
                }
            }
            Operation::Call { inputs, outputs, .. } => {
                for slot in inputs {
                    $visit(slot, Gather);
                }
                for slot in IntoIterator::into_iter(outputs).flatten() {
                    $visit(slot, Write);
                }
            }
            Operation::Average(slots) => {
                for slot in slots {
                    $visit(slot, Update);
                }
            }
        }
    }};
}

impl Operation {
    /// Calls `visit` with each slot and how it is used. Inputs come before outputs.
    pub fn visit(&self, mut visit: impl FnMut(&Slot, Access)) {
        visit_slots!(self, visit)
    }

    /// Like [`visit`](Self::visit), but the slots can be replaced.
    pub fn visit_mut(&mut self, mut visit: impl FnMut(&mut Slot, Access)) {
        visit_slots!(self, visit, mut)
    }

    /// Each slot and how it is used, in the order of [`visit`](Self::visit).
    pub fn accesses(&self) -> Vec<(Slot, Access)> {
        let mut accesses = Vec::new();
        self.visit(|&slot, access| accesses.push((slot, access)));
        accesses
    }

    /// The last slot that the operation writes. Its shape counts as the shape of the operation.
    pub fn last_output(&self) -> Option<Slot> {
        let mut last = None;
        self.visit(|&slot, access| {
            if access.writes() {
                last = Some(slot);
            }
        });
        last
    }

    pub fn granularity(&self) -> Granularity {
        match self {
            Self::Sum { .. } | Self::Activate { .. } | Self::Descend { .. } => Granularity::Element,
            Self::Product { .. } | Self::SumRows { .. } => Granularity::Tile,
            Self::Softmax { .. } => Granularity::Row,
            Self::Transform { .. } => Granularity::Sample,
            Self::Convolve { .. } | Self::Call { .. } | Self::Average(_) => Granularity::Whole,
        }
    }

    /// The main output of an operation of [`Granularity::Element`]. Other operations give `None`.
    pub fn elementwise_output(&self) -> Option<Slot> {
        match *self {
            Self::Sum { out, .. } | Self::Activate { value: out, .. } | Self::Descend { parameter: out, .. } => {
                Some(out)
            }
            _ => None,
        }
    }

    /// Whether the operation runs outside the executor: in Burn's autodiff, or together with other ranks.
    pub fn is_external(&self) -> bool {
        matches!(self, Self::Call { .. } | Self::Average(_))
    }
}
