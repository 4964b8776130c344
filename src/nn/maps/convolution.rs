//! `a ∗ W + b`. A transposed convolution is the same with the two sides exchanged.

use super::{Map, Wiring};
use crate::compute::{Convolution, Convolving, Operation, Pass, Scalar, Slot, plan::Draft};

fn operation(
    shape: &Convolution,
    out: Slot,
    pass: Pass,
    operands: [Slot; 2],
    scale: Scalar,
    bias: Option<Slot>,
) -> Operation {
    Operation::Convolve { out, how: Box::new(Convolving { pass, shape: shape.bare(), operands, scale, bias }) }
}

impl Map for Convolution {
    fn predict(&self, plan: &mut Draft<'_>, at: Wiring, out: Slot) {
        let pass = if self.transposed { Pass::InputGradient } else { Pass::Forward };
        plan.push(operation(self, out, pass, [at.input, at.weight], Scalar::ONE * at.scale, at.bias));
    }

    fn send_back(&self, plan: &mut Draft<'_>, at: Wiring, out: Slot, error: Slot) {
        let pass = if self.transposed { Pass::Forward } else { Pass::InputGradient };
        plan.linear(operation(self, out, pass, [error, at.weight], Scalar::ONE * at.scale, None), &[error]);
    }

    fn gradients(
        &self,
        plan: &mut Draft<'_>,
        at: Wiring,
        [weight, bias]: [Option<Slot>; 2],
        factor: Scalar,
        error: Slot,
    ) {
        plan.sum_rows(bias, factor, error);
        if let Some(out) = weight {
            let operands = if self.transposed { [error, at.input] } else { [at.input, error] };
            plan.linear(operation(self, out, Pass::WeightGradient, operands, factor * at.scale, None), &[error]);
        }
    }
}
