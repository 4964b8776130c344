//! The exact gradient of `forward`: what an encoder below needs, and what diagnostics compare with.

use super::PlanOptions;
use crate::{
    compute::plan::{Draft, Setting},
    nn::{
        maps::Wanted,
        wiring::{Net, send_down},
    },
};

/// The gradient of the mean output loss by the input, and by each W if gradients are kept. Expects every
/// state to be at its prediction.
pub(super) fn backpropagate(plan: &mut Draft<'_>, net: &Net, options: &PlanOptions) {
    // The factor comes last, since batch norm averages errors over ranks whose factors may differ.
    let factor = -plan.setting(Setting::PerSample);
    let kept = |layer: usize| options.keeps_gradients.then_some((net.weight(layer), net.layers[layer].exact_gradient));
    let sent = send_down(plan, net, &|layer| Wanted { slots: kept(layer).into_iter().collect(), factor });
    plan.set(net.input_gradient, factor * sent);
}
