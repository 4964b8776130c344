//! The exact gradient of `forward`, for an encoder below the network and for diagnostics.

use super::PlanOptions;
use crate::{
    compute::plan::{Draft, Setting},
    nn::{
        maps::GradientRequest,
        wiring::{Net, backpropagate_error},
    },
};

/// Computes the gradient of the mean output loss with respect to the input, and to each W if gradients are kept. Every
/// state must be at its prediction.
pub(super) fn backpropagate(plan: &mut Draft<'_>, net: &Net, options: &PlanOptions) {
    // The factor comes last, since batch norm averages errors over ranks whose factors may differ.
    let factor = -plan.setting(Setting::PerSample);
    let kept = |layer: usize| options.keeps_gradients.then_some((net.weight(layer), net.layers[layer].exact_gradient));
    let sent =
        backpropagate_error(plan, net, &|layer| GradientRequest { slots: kept(layer).into_iter().collect(), factor });
    plan.set(net.input_gradient, factor * sent);
}
