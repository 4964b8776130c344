//! The configuration of a whole network.

use super::{DirectFeedback, KppcLayerConfig, Objective, Output, OwnLoss, PrecisionConfig, ReverseConfig, UnitConfig};
use crate::{Activation, support::config::config};

/// An estimate of the bytes that a layer's configuration and plans take in training, however narrow the layer is.
pub(crate) const LAYER_BYTES: u64 = 64_000;

config! {
    /// Configuration of a [`KppcNetwork`](crate::pc::KppcNetwork).
    #[derive(Debug, PartialEq)]
    pub struct KppcNetworkConfig {
        /// The layers, from the input up.
        pub layers: Vec<KppcLayerConfig>,
    } defaults {
        /// The direct-feedback rule.
        pub direct: DirectFeedback = DirectFeedback::Primed,
        /// The output loss.
        pub output: Output = Output::CrossEntropy,
        /// A factor on each class's term of the loss. An empty list weights all classes alike. Under `Sigmoid`, the
        /// factor applies to the term of a label that is present.
        pub class_weights: Vec<f64> = Vec::new(),
        /// The share of each target that is spread evenly over the classes, or over a label's two values.
        pub label_smoothing: f64 = 0.0,
        /// A loss of your own, which replaces that of `output`. Targets are still checked as `output` requires.
        pub loss: Option<OwnLoss> = None,
        /// The seed of the initial parameters, which are the same on every backend.
        pub seed: u64 = 0,
        /// A network or a batch that needs more bytes than this, or than [the machine has](crate::memory_limit), is
        /// refused before it is allocated.
        ///
        /// On a GPU, a limit that is set takes the place of the machine's.
        pub memory_limit: u64 = u64::MAX,
    }
}

impl KppcNetworkConfig {
    /// Dense layers between states of these widths, input first, with GELU on the hidden states.
    pub fn from_sizes(sizes: &[usize]) -> Self {
        let layers = sizes.windows(2).map(|pair| KppcLayerConfig::new(pair[0], pair[1]));
        Self::new(layers.collect()).with_activation(Activation::Gelu)
    }

    /// Sets the activation of every hidden state, for the layer above it and for a reverse that reads it, and the
    /// activations inside blocks. The activation of the input does not change.
    pub fn with_activation(mut self, activation: Activation) -> Self {
        let depth = self.layers.len();
        for (index, layer) in self.layers.iter_mut().enumerate() {
            if index > 0 {
                layer.unit.activation = activation;
            }
            for unit in &mut layer.rest {
                unit.activation = activation;
            }
            if let Some(reverse) = &mut layer.reverse
                && index + 1 < depth
            {
                reverse.unit.activation = activation;
            }
        }
        self
    }

    /// Prepares the network for bidirectional predictive coding, and turns direct feedback off.
    ///
    /// Every layer gets a dense [`reverse`](KppcLayerConfig::reverse), which reads the activation of the state above.
    /// Its errors have this `weight` in the energy.
    pub fn bidirectional(mut self, weight: f64) -> Self {
        let above: Vec<Activation> = self.layers.iter().skip(1).map(|layer| layer.unit.activation).collect();
        for (layer, activation) in self.layers.iter_mut().zip(above.into_iter().chain([Activation::Linear])) {
            let unit = UnitConfig::new(layer.d_output(), layer.d_input()).with_activation(activation);
            layer.reverse = Some(ReverseConfig { unit, precision: Some(PrecisionConfig::new(vec![weight])) });
        }
        self.with_direct(DirectFeedback::None)
    }

    /// The widths of the states: the input's, the hidden ones and the target's.
    pub fn sizes(&self) -> Vec<usize> {
        let input = self.layers.first().map(|layer| layer.d_input());
        input.into_iter().chain(self.layers.iter().map(|layer| layer.d_output())).collect()
    }

    /// The multiplications by a weight in the forward pass of one sample. A wrapped module counts each weight once.
    pub fn multiply_adds(&self) -> u64 {
        let units = self.layers.iter().flat_map(KppcLayerConfig::forward_units);
        units.map(UnitConfig::multiply_adds).fold(0, u64::saturating_add)
    }

    pub(crate) fn objective(&self) -> Objective {
        Objective {
            output: self.output,
            class_weights: self.class_weights.clone(),
            label_smoothing: self.label_smoothing,
            custom_loss: self.loss.clone(),
        }
    }

    /// Whether a step calls Burn's autodiff. Such a step must run outside the thread pool, where autodiff can deadlock.
    pub(crate) fn uses_autodiff(&self) -> bool {
        self.loss.is_some() || self.layers.iter().any(KppcLayerConfig::wraps_module)
    }

    /// The most bytes that training may hold.
    pub(crate) fn allowed_memory(&self) -> u64 {
        self.memory_limit.min(crate::memory_limit())
    }

    pub(crate) fn d_input(&self) -> usize {
        self.layers.first().map_or(0, KppcLayerConfig::d_input)
    }

    pub(crate) fn d_target(&self) -> usize {
        self.layers.last().map_or(0, |layer| layer.d_output())
    }

    /// The shape of a layer's Ψ, if it has one.
    pub(crate) fn feedback_shape(&self, layer: usize) -> Option<[usize; 2]> {
        if self.direct == DirectFeedback::None || layer + 1 >= self.layers.len() {
            return None;
        }
        if self.direct == DirectFeedback::Primed && !self.layers[layer].has_plain_end() {
            return None;
        }
        let grid = self.layers[layer].readout_grid().filter(|_| self.direct == DirectFeedback::Primed);
        Some([self.d_target(), grid.map_or(self.layers[layer].d_output(), |grid| grid.width())])
    }
}
