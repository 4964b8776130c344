//! A wrapped Burn module, whose derivatives come from autodiff inside the one layer.

use super::{Map, Wiring};
use crate::{
    compute::{
        Callee, Operation, Scalar, Slot,
        plan::{Draft, Name},
    },
    nn::config::WrappedModule,
};

fn call(callee: &Callee, at: Wiring, error: Option<Slot>, outputs: Vec<Option<Slot>>) -> Operation {
    let inputs = error
        .into_iter()
        .chain([at.input, at.weight])
        .chain(at.bias)
        .chain(at.statistics.map(|[running, _]| running))
        .collect();
    Operation::Call { callee: callee.clone(), stream: at.stream, inputs, outputs }
}

impl Map for WrappedModule {
    fn predict(&self, plan: &mut Draft<'_>, at: Wiring, out: Slot) {
        let (passes, next) = (self.passes(), at.statistics.filter(|_| !at.infers).map(|[_, next]| next));
        plan.push(call(if at.infers { &passes.infer } else { &passes.forward }, at, None, vec![Some(out), next]));
        plan.set(out, Scalar::ONE * at.scale * out);
    }

    fn send_back(&self, plan: &mut Draft<'_>, at: Wiring, out: Slot, error: Slot) {
        plan.linear(call(&self.passes().to_input, at, Some(error), vec![Some(out)]), &[error]);
        plan.set(out, Scalar::ONE * at.scale * out);
    }

    fn gradients(&self, plan: &mut Draft<'_>, at: Wiring, outputs: [Option<Slot>; 2], factor: Scalar, error: Slot) {
        if outputs != [None; 2] {
            let scaled = plan.temporary(Name("scaled", at.layer + 1), plan.shape(error));
            plan.set(scaled, factor * at.scale * error);
            plan.linear(call(&self.passes().to_parameters, at, Some(scaled), outputs.into()), &[scaled]);
        }
    }
}
