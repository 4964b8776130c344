//! `pool(a ∗ W) + b`

use super::{Map, Wiring, dense::Dense};
use crate::{
    kernel::{Convolution, Convolving, Operation, Pass, Scalar, Slot},
    pc::plan::Draft,
};

fn operation(shape: &Convolution, at: Wiring, out: Slot, factor: Scalar, pass: Pass) -> Operation {
    Operation::Convolve {
        out,
        how: Box::new(Convolving { pass, shape: *shape, scale: factor * at.scale, switches: at.trace }),
    }
}

impl Map for Convolution {
    fn predict(&self, plan: &mut Draft<'_>, at: Wiring, out: Slot) {
        plan.push(operation(
            self,
            at,
            out,
            Scalar::ONE,
            Pass::Forward { input: at.input, weight: at.weight, bias: at.bias },
        ));
    }

    fn send_back(&self, plan: &mut Draft<'_>, at: Wiring, out: Slot, error: Slot) {
        plan.linear(operation(self, at, out, Scalar::ONE, Pass::InputGradient { error, weight: at.weight }), &[error]);
    }

    fn gradients(
        &self,
        plan: &mut Draft<'_>,
        at: Wiring,
        [weight, bias]: [Option<Slot>; 2],
        factor: Scalar,
        error: Slot,
    ) {
        if let Some(out) = weight {
            plan.linear(operation(self, at, out, factor, Pass::WeightGradient { input: at.input, error }), &[error]);
        }
        Dense.gradients(plan, at, [None, bias], factor, error);
    }

    fn trace_width(&self) -> Option<usize> {
        self.has_switches().then(|| self.widths()[1])
    }
}
