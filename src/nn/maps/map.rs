//! What a unit can ask of its weights.

use crate::compute::{Scalar, Slot, plan::Draft};

/// The slots that one evaluation of a map works on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wiring {
    /// The layer's number, which names its temporaries.
    pub layer: usize,
    /// Of the unit's random numbers.
    pub stream: u64,
    /// `a`, at which the derivatives are taken.
    pub input: Slot,
    pub weight: Slot,
    pub bias: Option<Slot>,
    /// `c`
    pub scale: f64,
    /// A map's own running statistics, and where a prediction leaves their next values.
    pub statistics: Option<[Slot; 2]>,
    /// Whether to predict as in inference.
    pub infers: bool,
}

/// Each method appends operations to a plan. They are stated here for a dense layer.
pub(super) trait Map {
    /// `out ← c · a W + b`
    fn predict(&self, plan: &mut Draft<'_>, at: Wiring, out: Slot);

    /// `out ← c · e Wᵀ`
    fn send_back(&self, plan: &mut Draft<'_>, at: Wiring, out: Slot, error: Slot);

    /// `weight ← factor · c · aᵀ e` and `bias ← factor · Σ e`, as far as they are asked for.
    fn gradients(&self, plan: &mut Draft<'_>, at: Wiring, outputs: [Option<Slot>; 2], factor: Scalar, error: Slot);
}
