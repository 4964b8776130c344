//! What a rule can ask of a layer.

use crate::{
    kernel::{Scalar, Slot},
    pc::plan::Draft,
};

/// The slots that one evaluation of a map works on.
#[derive(Clone, Copy, Debug)]
pub(in crate::pc) struct Wiring {
    /// The layer's number, which names its temporaries.
    pub layer: usize,
    /// `a`, at which the derivatives are taken.
    pub input: Slot,
    pub weight: Slot,
    pub bias: Option<Slot>,
    /// `c`
    pub scale: f64,
    /// What a prediction leaves for the derivatives, such as the winners of max pooling.
    pub trace: Option<Slot>,
}

/// Each method appends operations to a plan. They are stated here for a dense layer.
pub(in crate::pc) trait Map {
    /// `out ← c · a W + b`
    fn predict(&self, plan: &mut Draft<'_>, at: Wiring, out: Slot);

    /// `out ← c · e Wᵀ`
    fn send_back(&self, plan: &mut Draft<'_>, at: Wiring, out: Slot, error: Slot);

    /// `weight ← factor · c · aᵀ e` and `bias ← factor · Σ e`, as far as they are asked for.
    fn gradients(&self, plan: &mut Draft<'_>, at: Wiring, outputs: [Option<Slot>; 2], factor: Scalar, error: Slot);

    /// The values that [`Wiring::trace`] holds for each sample.
    fn trace_width(&self) -> Option<usize> {
        None
    }
}
