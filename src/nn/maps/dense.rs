//! The dense map `a W + b`.

use super::{Map, MapSlots};
use crate::compute::{Onto, Scalar, Slot, plan::Draft};

pub(super) struct Dense;

impl Map for Dense {
    fn predict(&self, plan: &mut Draft<'_>, slots: MapSlots, out: Slot) {
        plan.product(
            out,
            slots.bias.map_or(Onto::Zero, Onto::Row),
            Scalar::ONE * slots.scale,
            slots.input,
            slots.weight,
        );
    }

    fn send_back(&self, plan: &mut Draft<'_>, slots: MapSlots, out: Slot, error: Slot) {
        plan.product(out, Onto::Zero, Scalar::ONE * slots.scale, error, slots.weight.t());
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
        if let Some(out) = weight {
            plan.product(out, Onto::Zero, factor * slots.scale, slots.input.t(), error);
        }
        plan.sum_rows(bias, factor, error);
    }
}
