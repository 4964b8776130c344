//! Bidirectional predictive coding (Oliviers, Tang and Bogacz, 2025): a state is also predicted from the one above it.

use std::slice;

use super::precision::WeightedError;
use crate::{
    compute::{
        Slot,
        plan::{Draft, Name},
    },
    nn::maps::{GradientRequest, Mode, Unit},
};

/// A layer's reverse, which predicts the layer's input state from the state above, with weights of its own.
#[derive(Clone, Debug)]
pub(crate) struct Reverse {
    pub layer: usize,
    pub unit: Unit,
    /// The state that the reverse predicts.
    pub below: Slot,
    /// The state that the reverse predicts from.
    pub above: Slot,
    pub parameters: Vec<Slot>,
    /// The reverse's error ε, with its precision.
    pub weighted_error: WeightedError,
}

impl Reverse {
    /// The prediction: `out ← ν = f(z_above) V + c`, with the reverse's weights V and bias c.
    pub(crate) fn predict(&self, plan: &mut Draft<'_>, mode: Mode, out: Slot) {
        Unit::predict_chain(slice::from_ref(&self.unit), plan, mode, self.above, out);
    }

    /// Brings the error `ε = z_below − ν` up to date.
    pub(crate) fn error(&self, plan: &mut Draft<'_>) {
        let error = self.weighted_error.error;
        let sources = [&[self.below, self.above], &self.parameters[..]].concat();
        plan.derive(error, &sources, |plan| {
            self.predict(plan, Mode::Training, error);
            plan.set(error, self.below - error);
        });
    }

    /// Returns the error that the reverse sends to the state above, `f′(z_above) ⊙ π ε Vᵀ`.
    pub(crate) fn send_back(&self, plan: &mut Draft<'_>) -> Slot {
        let error = self.weighted_error.product(plan);
        let sent = plan.temporary(Name("sent up", self.layer), plan.shape(self.above));
        Unit::backward_chain(slice::from_ref(&self.unit), plan, self.above, error, &GradientRequest::NONE, Some(sent));
        sent
    }

    pub(crate) fn gradients(&self, plan: &mut Draft<'_>, wanted: &GradientRequest) {
        let error = self.weighted_error.product(plan);
        Unit::backward_chain(slice::from_ref(&self.unit), plan, self.above, error, wanted, None);
        self.weighted_error.gradient(plan, wanted);
    }
}
