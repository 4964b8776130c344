//! Precisions: an error e with the precision π adds `½ (π e² − ln π)` to the energy.

use crate::{
    compute::{
        Slot, Transform,
        plan::{Draft, Name},
    },
    nn::maps::GradientRequest,
};

/// An error e, with its log-precision `ln π` if it has one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WeightedError {
    pub error: Slot,
    pub log_precision: Option<Slot>,
    /// The name of the temporary that holds `π e`.
    pub name: Name,
}

impl WeightedError {
    /// Returns `π e`, or `e` itself if there is no precision.
    pub(crate) fn product(self, plan: &mut Draft<'_>) -> Slot {
        let Some(log) = self.log_precision else { return self.error };
        let sources = [self.error, log];
        plan.remember(self.name, plan.shape(self.error), &sources, |plan, out| {
            plan.transform_error(Transform::Precise, self.error, &sources, &[out]);
        })
    }

    /// Computes `∇ ln π = −mean ½ (1 − π e²)`, if that gradient is wanted.
    pub(crate) fn gradient(self, plan: &mut Draft<'_>, wanted: &GradientRequest) {
        let Some((log, out)) = self.log_precision.zip(wanted.slot_for(self.log_precision)) else { return };
        let slack = plan.temporary(Name("slack", self.name.1), plan.shape(self.error));
        plan.transform(Transform::Slack, &[self.error, log], &[slack]);
        plan.sum_rows(Some(out), wanted.factor, slack);
    }
}
