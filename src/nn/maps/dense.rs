//! `a W + b`

use super::{Map, Wiring};
use crate::compute::{Onto, Scalar, Slot, plan::Draft};

pub(super) struct Dense;

impl Map for Dense {
    fn predict(&self, plan: &mut Draft<'_>, at: Wiring, out: Slot) {
        plan.product(out, at.bias.map_or(Onto::Zero, Onto::Row), Scalar::ONE * at.scale, at.input, at.weight);
    }

    fn send_back(&self, plan: &mut Draft<'_>, at: Wiring, out: Slot, error: Slot) {
        plan.product(out, Onto::Zero, Scalar::ONE * at.scale, error, at.weight.t());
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
            plan.product(out, Onto::Zero, factor * at.scale, at.input.t(), error);
        }
        plan.sum_rows(bias, factor, error);
    }
}
