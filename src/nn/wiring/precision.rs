//! Precisions: an error e with the precision π adds `½ (π e² − ln π)` to the energy.

use crate::{
    compute::{
        Slot, Transform,
        plan::{Draft, Name},
    },
    nn::maps::Wanted,
};

/// An error, and its `ln π` if it has one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Weighed {
    pub error: Slot,
    pub log_precision: Option<Slot>,
    /// That of `π e`.
    pub name: Name,
}

impl Weighed {
    /// `π e`
    pub(crate) fn force(self, plan: &mut Draft<'_>) -> Slot {
        let Some(log) = self.log_precision else { return self.error };
        let sources = [self.error, log];
        plan.remember(self.name, plan.shape(self.error), &sources, |plan, out| {
            plan.transform_error(Transform::Precise, self.error, &sources, &[out]);
        })
    }

    /// `∇ ln π = −mean ½ (1 − π e²)`, if that is wanted.
    pub(crate) fn gradient(self, plan: &mut Draft<'_>, wanted: &Wanted) {
        let Some((log, out)) = self.log_precision.zip(wanted.of(self.log_precision)) else { return };
        let slack = plan.temporary(Name("slack", self.name.1), plan.shape(self.error));
        plan.transform(Transform::Slack, &[self.error, log], &[slack]);
        plan.sum_rows(Some(out), wanted.factor, slack);
    }
}
