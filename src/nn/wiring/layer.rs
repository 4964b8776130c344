//! A layer as the rules see it: its slots, its prediction and that prediction's derivatives.

use std::ops::Range;

use super::{bidirectional::Reverse, precision::Weighed};
use crate::{
    compute::{
        Shape, Slot,
        plan::{Draft, Name, Sum},
    },
    nn::{
        config::{KppcLayerConfig, Shortcut},
        maps::{Mode, Unit, Wanted},
    },
};

#[derive(Clone, Debug)]
pub(crate) struct Layer {
    pub number: usize,
    pub config: KppcLayerConfig,
    /// As [`KppcLayerConfig::forward_units`] lists them.
    pub units: Vec<Unit>,
    /// `a` of its own input state, and of the skipped one.
    pub input: Slot,
    pub skipped_input: Option<Slot>,
    pub parameters: Range<usize>,
    /// The state that its skip comes from.
    pub skipped: Option<usize>,
    /// μ
    pub prediction: Slot,
    /// `z − μ`, or what stands for it at the output.
    pub gap: Slot,
    /// e. It is the gap itself, unless predictions are fixed.
    pub error: Slot,
    pub log_precision: Option<Slot>,
    pub reverse: Option<Reverse>,
    /// λ
    pub multiplier: Slot,
    /// δ, the error of the readout of the state that the layer predicts.
    pub readout_error: Slot,
    /// μ as a user asks for it, which no rule reads.
    pub preview: Slot,
    /// What diagnostics compare: the gradient of W by direct feedback, and by backprop.
    pub direct_gradient: Slot,
    pub exact_gradient: Slot,
}

impl Layer {
    pub fn weighed(&self) -> Weighed {
        Weighed { error: self.error, log_precision: self.log_precision, name: Name("πe", self.number + 1) }
    }

    /// The units from its input state, and that of its projection.
    fn paths(&self) -> (&[Unit], &[Unit]) {
        self.units.split_at(1 + self.config.rest.len())
    }

    /// `out ← μ`, from the activation of its input state, and `[z, a]` of the skipped one.
    pub fn predict(&self, plan: &mut Draft<'_>, mode: Mode, input: Slot, skipped: Option<[Slot; 2]>, out: Slot) {
        let (own, projection) = self.paths();
        let added = skipped.map(|[z, a]| match self.config.shortcut {
            Shortcut::State => z,
            Shortcut::Activation => a,
            Shortcut::Projection(_) => {
                let projected = plan.temporary(Name("projected", self.number + 1), plan.shape(out));
                Unit::predict_all(projection, plan, mode, a, projected);
                projected
            }
        });
        Unit::predict_all(own, plan, mode, input, out);
        plan.set(out, out + added);
    }

    /// What an error sends to the activation of its input state, with the wanted gradients on the way.
    pub fn send_back(&self, plan: &mut Draft<'_>, error: Slot, wanted: &Wanted) -> Slot {
        let sent = plan.temporary(Name("sent", self.number), Shape::batch(self.config.d_input()));
        Unit::back_all(self.paths().0, plan, self.input, error, wanted, Some(sent));
        sent
    }

    /// What an error sends to the skipped state, which has this slope.
    pub fn send_along_skip(&self, plan: &mut Draft<'_>, error: Slot, slope: Option<Slot>) -> Sum {
        match (&self.config.shortcut, self.skipped_input) {
            (Shortcut::Projection(_), Some(input)) => {
                let sent = plan.temporary(Name("sent by skip", self.number), plan.shape(input));
                Unit::back_all(self.paths().1, plan, input, error, &Wanted::NONE, Some(sent));
                sent.gated(slope)
            }
            (Shortcut::Activation, _) => error.gated(slope),
            _ => error.into(),
        }
    }

    pub fn gradients(&self, plan: &mut Draft<'_>, error: Slot, wanted: &Wanted) {
        let (own, projection) = self.paths();
        Unit::back_all(own, plan, self.input, error, wanted, None);
        self.skipped_input.into_iter().for_each(|input| Unit::back_all(projection, plan, input, error, wanted, None));
        self.weighed().gradient(plan, wanted);
        self.reverse.iter().for_each(|reverse| reverse.gradients(plan, wanted));
    }
}
