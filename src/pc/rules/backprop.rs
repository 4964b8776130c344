//! The exact gradient of `forward`: what an encoder below needs, and what diagnostics compare with.

use super::{Net, Style};
use crate::{
    kernel::{Nonlinearity, Scalar},
    pc::plan::{Draft, Name, Setting, Sum},
};

/// The gradient of the mean output loss by the input, and by each W if gradients are kept. Expects every
/// state to be at its prediction.
pub(super) fn backpropagate(plan: &mut Draft<'_>, net: &Net, style: &Style) {
    let mut parts = vec![Sum::default(); net.depth()];
    parts.push(-plan.setting(Setting::PerSample) * net.output_error());
    for (index, layer) in net.layers.iter().enumerate().rev() {
        let (state, above) = (&net.states[index], plan.temporary(Name("∇z", index + 1), plan.shape(layer.error)));
        plan.set(above, std::mem::take(&mut parts[index + 1]));
        let kept = style.keeps_gradients.then_some(layer.exact_gradient);
        layer.map().gradients(plan, layer.wiring, [kept, None], Scalar::ONE, above);

        let mut temporary = |symbol: &'static str| plan.temporary(Name(symbol, index), plan.shape(state.z));
        let (sent, value, exact_slope) = (temporary("sent"), temporary("a"), temporary("f′"));
        layer.map().send_back(plan, layer.wiring, sent, above);
        // A substitute derivative belongs to the local rules alone.
        let exact = Nonlinearity { derivative: state.f.function, ..state.f };
        plan.activate(state.z, exact, value, [Some(exact_slope), None]);
        let slope = if state.f == exact { state.slope } else { Some(exact_slope) };
        parts[index] = std::mem::take(&mut parts[index]) + sent.gated(slope);
        layer.skipped.into_iter().for_each(|source| parts[source] = std::mem::take(&mut parts[source]) + above);
    }
    plan.set(net.input_gradient, parts.swap_remove(0));
}
