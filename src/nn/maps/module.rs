//! A wrapped Burn module as a map. Its derivatives come from autodiff on that module alone.

use super::{Map, MapSlots};
use crate::{
    compute::{
        Callee, Operation, Scalar, Slot,
        plan::{Draft, Name},
    },
    nn::config::WrappedModule,
};

fn call(callee: &Callee, slots: MapSlots, error: Option<Slot>, outputs: Vec<Option<Slot>>) -> Operation {
    let inputs = error
        .into_iter()
        .chain([slots.input, slots.weight])
        .chain(slots.bias)
        .chain(slots.statistics.map(|[running, _]| running))
        .collect();
    Operation::Call { callee: callee.clone(), stream: slots.stream, inputs, outputs }
}

impl Map for WrappedModule {
    fn predict(&self, plan: &mut Draft<'_>, slots: MapSlots, out: Slot) {
        let functions = self.functions();
        let callee = if slots.infers { &functions.infer } else { &functions.forward };
        let next_statistics = slots.statistics.filter(|_| !slots.infers).map(|[_, next]| next);
        plan.push(call(callee, slots, None, vec![Some(out), next_statistics]));
        plan.set(out, Scalar::ONE * slots.scale * out);
    }

    fn send_back(&self, plan: &mut Draft<'_>, slots: MapSlots, out: Slot, error: Slot) {
        plan.linear(call(&self.functions().to_input, slots, Some(error), vec![Some(out)]), &[error]);
        plan.set(out, Scalar::ONE * slots.scale * out);
    }

    fn gradients(
        &self,
        plan: &mut Draft<'_>,
        slots: MapSlots,
        outputs: [Option<Slot>; 2],
        factor: Scalar,
        error: Slot,
    ) {
        if outputs != [None; 2] {
            let scaled = plan.temporary(Name("scaled", slots.layer + 1), plan.shape(error));
            plan.set(scaled, factor * slots.scale * error);
            plan.linear(call(&self.functions().to_parameters, slots, Some(scaled), outputs.into()), &[scaled]);
        }
    }
}
