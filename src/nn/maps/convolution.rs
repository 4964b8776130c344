//! The convolution `a ∗ W + b`. A transposed convolution exchanges its forward and backward passes.

use super::{Map, MapSlots};
use crate::compute::{Convolution, ConvolutionPass, Operation, Scalar, ScaledConvolution, Slot, plan::Draft};

fn operation(
    shape: &Convolution,
    out: Slot,
    pass: ConvolutionPass,
    operands: [Slot; 2],
    scale: Scalar,
    bias: Option<Slot>,
) -> Operation {
    Operation::Convolve { out, how: Box::new(ScaledConvolution { pass, shape: shape.bare(), operands, scale, bias }) }
}

impl Map for Convolution {
    fn predict(&self, plan: &mut Draft<'_>, slots: MapSlots, out: Slot) {
        let pass = if self.transposed { ConvolutionPass::InputGradient } else { ConvolutionPass::Forward };
        plan.push(operation(self, out, pass, [slots.input, slots.weight], Scalar::ONE * slots.scale, slots.bias));
    }

    fn send_back(&self, plan: &mut Draft<'_>, slots: MapSlots, out: Slot, error: Slot) {
        let pass = if self.transposed { ConvolutionPass::Forward } else { ConvolutionPass::InputGradient };
        plan.linear(operation(self, out, pass, [error, slots.weight], Scalar::ONE * slots.scale, None), &[error]);
    }

    fn gradients(
        &self,
        plan: &mut Draft<'_>,
        slots: MapSlots,
        outputs: [Option<Slot>; 2],
        factor: Scalar,
        error: Slot,
    ) {
        let [weight, bias] = outputs;
        plan.sum_rows(bias, factor, error);
        if let Some(out) = weight {
            let operands = if self.transposed { [error, slots.input] } else { [slots.input, error] };
            plan.linear(
                operation(self, out, ConvolutionPass::WeightGradient, operands, factor * slots.scale, None),
                &[error],
            );
        }
    }
}
