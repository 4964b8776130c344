//! Bidirectional predictive coding (Oliviers, Tang and Bogacz, 2025): a state is also predicted from the one above it.

use std::slice;

use super::precision::Weighed;
use crate::{
    compute::{
        Slot,
        plan::{Draft, Name},
    },
    nn::maps::{Mode, Unit, Wanted},
};

/// A layer's way back, with weights of its own.
#[derive(Clone, Debug)]
pub(crate) struct Reverse {
    pub layer: usize,
    pub unit: Unit,
    /// `z` of the layer's input state, which it predicts, and of the state above, which it predicts from.
    pub below: Slot,
    pub above: Slot,
    pub parameters: Vec<Slot>,
    /// ε
    pub weighed: Weighed,
}

impl Reverse {
    /// `out ← ν = f(z_above) V + c`
    pub(crate) fn predict(&self, plan: &mut Draft<'_>, mode: Mode, out: Slot) {
        Unit::predict_all(slice::from_ref(&self.unit), plan, mode, self.above, out);
    }

    /// `ε = z_below − ν`
    pub(crate) fn error(&self, plan: &mut Draft<'_>) {
        let (error, sources) = (self.weighed.error, [&[self.below, self.above], &self.parameters[..]].concat());
        plan.derive(error, &sources, |plan| {
            self.predict(plan, Mode::Training, error);
            plan.set(error, self.below - error);
        });
    }

    /// `f′(z_above) ⊙ π ε Vᵀ`
    pub(crate) fn send_back(&self, plan: &mut Draft<'_>) -> Slot {
        let (force, sent) =
            (self.weighed.force(plan), plan.temporary(Name("sent up", self.layer), plan.shape(self.above)));
        Unit::back_all(slice::from_ref(&self.unit), plan, self.above, force, &Wanted::NONE, Some(sent));
        sent
    }

    pub(crate) fn gradients(&self, plan: &mut Draft<'_>, wanted: &Wanted) {
        let force = self.weighed.force(plan);
        Unit::back_all(slice::from_ref(&self.unit), plan, self.above, force, wanted, None);
        self.weighed.gradient(plan, wanted);
    }
}
