//! The interface that dense maps, convolutions and wrapped modules share.

use crate::compute::{Scalar, Slot, plan::Draft};

/// The slots that one evaluation of a map works on.
#[derive(Clone, Copy, Debug)]
pub(super) struct MapSlots {
    /// The index of the layer, for the names of temporaries.
    pub layer: usize,
    /// The unit's stream of random numbers.
    pub stream: u64,
    /// The input activation `a`, at which the derivatives are also taken.
    pub input: Slot,
    pub weight: Slot,
    pub bias: Option<Slot>,
    /// The fixed factor `c` on the map's output.
    pub scale: f64,
    /// A wrapped module's running statistics, and the slot that receives their next values.
    pub statistics: Option<[Slot; 2]>,
    /// Whether to predict in inference mode.
    pub infers: bool,
}

/// A map with weights. Each method appends operations to a plan. The formulas are those of a dense map.
pub(super) trait Map {
    /// The forward pass: `out ← c · a W + b`.
    fn predict(&self, plan: &mut Draft<'_>, slots: MapSlots, out: Slot);

    /// Sends an error back to the input: `out ← c · e Wᵀ`.
    fn send_back(&self, plan: &mut Draft<'_>, slots: MapSlots, out: Slot, error: Slot);

    /// Writes `factor · c · aᵀ e` for W and `factor · Σ e` for b, into those of the `outputs` that are given.
    fn gradients(&self, plan: &mut Draft<'_>, slots: MapSlots, outputs: [Option<Slot>; 2], factor: Scalar, error: Slot);
}
