//! Nudging: a target that lies only part of the way from the prediction.

use super::energy;
use crate::{
    compute::plan::{Draft, Setting},
    nn::wiring::Net,
};

/// Moves the target by `y ← y + (β − 1) e_L`, unless it is nudged already.
pub(super) fn nudge(plan: &mut Draft<'_>, net: &Net) {
    if !plan.facts().has(net.true_target) {
        let (y, error) = (net.target(), net.output_error());
        let beta = plan.setting(Setting::Nudge);
        plan.set(net.true_target, y);
        plan.set(y, y - error + beta * error);
        energy::replaced(plan, net, net.depth());
    }
}

/// Restores the target from before the nudge, if there was one.
pub(super) fn undo(plan: &mut Draft<'_>, net: &Net) {
    if plan.facts().has(net.true_target) {
        plan.set(net.target(), net.true_target);
        plan.forget(net.true_target);
        energy::replaced(plan, net, net.depth());
    }
}
