//! A layer as the rules see it: its slots, its prediction and that prediction's derivatives.

use std::ops::Range;

use super::{bidirectional::Reverse, precision::WeightedError};
use crate::{
    compute::{
        Shape, Slot,
        plan::{Draft, Name, Sum},
    },
    nn::{
        config::{KppcLayerConfig, Shortcut},
        maps::{GradientRequest, Mode, Unit},
    },
};

#[derive(Clone, Debug)]
pub(crate) struct Layer {
    pub number: usize,
    pub config: KppcLayerConfig,
    /// The units, in the order of [`KppcLayerConfig::forward_units`].
    pub units: Vec<Unit>,
    /// The units of the readout network of the state that the layer predicts, if it has one.
    pub readout: Vec<Unit>,
    /// The layers between the cuts on either side of this one.
    pub segment: Range<usize>,
    /// The activation `a` of the input state.
    pub input: Slot,
    /// The activation of the state that the skip comes from.
    pub skipped_input: Option<Slot>,
    /// The layer's range in the network's list of parameters.
    pub parameters: Range<usize>,
    /// The index of the state that the skip comes from.
    pub skipped: Option<usize>,
    /// The prediction μ.
    pub prediction: Slot,
    /// The difference `z − μ`, or the negative gradient of the loss in the last layer.
    pub raw_error: Slot,
    /// The error e. Under the primed rule it is `raw_error` plus the state's offset, and else the same slot.
    pub error: Slot,
    pub log_precision: Option<Slot>,
    pub reverse: Option<Reverse>,
    /// The Lagrange multiplier λ.
    pub multiplier: Slot,
    /// The error δ of the primed rule's readout of the state that the layer predicts.
    pub readout_error: Slot,
    /// A prediction that a user has asked for. No rule reads it.
    pub preview: Slot,
    /// The gradient of W by direct feedback, kept for diagnostics.
    pub direct_gradient: Slot,
    /// The gradient of W by backprop, kept for diagnostics.
    pub exact_gradient: Slot,
}

impl Layer {
    pub fn weighted_error(&self) -> WeightedError {
        WeightedError { error: self.error, log_precision: self.log_precision, name: Name("πe", self.number + 1) }
    }

    /// The units of the main path, and the unit of the skip's projection if there is one.
    fn paths(&self) -> (&[Unit], &[Unit]) {
        self.units.split_at(1 + self.config.rest.len())
    }

    /// Writes the prediction μ to `out`. `input` is the input state's activation, and `skipped` is `[z, a]` of the
    /// skipped state.
    pub fn predict(&self, plan: &mut Draft<'_>, mode: Mode, input: Slot, skipped: Option<[Slot; 2]>, out: Slot) {
        let (main_path, projection) = self.paths();
        let added = skipped.map(|[z, a]| match self.config.shortcut {
            Shortcut::State => z,
            Shortcut::Activation => a,
            Shortcut::Projection(_) => {
                let projected = plan.temporary(Name("projected", self.number + 1), plan.shape(out));
                Unit::predict_chain(projection, plan, mode, a, projected);
                projected
            }
        });
        Unit::predict_chain(main_path, plan, mode, input, out);
        plan.set(out, out + added);
    }

    /// Backpropagates an error to the activation of the input state, and computes the wanted gradients on the way.
    pub fn send_back(&self, plan: &mut Draft<'_>, error: Slot, wanted: &GradientRequest) -> Slot {
        let sent = plan.temporary(Name("sent", self.number), Shape::batch(self.config.d_input()));
        Unit::backward_chain(self.paths().0, plan, self.input, error, wanted, Some(sent));
        sent
    }

    /// Backpropagates an error along the skip, and computes the wanted gradients of its projection. `slope` is `f′` of
    /// the skipped state.
    pub fn send_along_skip(
        &self,
        plan: &mut Draft<'_>,
        error: Slot,
        slope: Option<Slot>,
        wanted: &GradientRequest,
    ) -> Sum {
        match (&self.config.shortcut, self.skipped_input) {
            (Shortcut::Projection(_), Some(input)) => {
                let sent = plan.temporary(Name("sent by skip", self.number), plan.shape(input));
                Unit::backward_chain(self.paths().1, plan, input, error, wanted, Some(sent));
                sent.gated(slope)
            }
            (Shortcut::Activation, _) => error.gated(slope),
            _ => error.into(),
        }
    }

    /// Computes the wanted gradients of all the layer's parameters, from this error at its output.
    pub fn gradients(&self, plan: &mut Draft<'_>, error: Slot, wanted: &GradientRequest) {
        let (main_path, projection) = self.paths();
        Unit::backward_chain(main_path, plan, self.input, error, wanted, None);
        if let Some(input) = self.skipped_input {
            Unit::backward_chain(projection, plan, input, error, wanted, None);
        }
        self.weighted_error().gradient(plan, wanted);
        if let Some(reverse) = &self.reverse {
            reverse.gradients(plan, wanted);
        }
    }
}
